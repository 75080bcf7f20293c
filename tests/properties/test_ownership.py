"""A result owns its values: changing its input, or a field that it handed out, leaves it as is."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.api.types import is_float_dtype, is_integer_dtype

from pyrandomforest.caret import Train
from pyrandomforest.storage.state import Stored
from tests.properties.cases import MODELS, case, numbers
from tests.properties.observations import assert_same, fields, observe, predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def _other_values(values):
    is_number = is_float_dtype(values.dtype) or is_integer_dtype(values.dtype)
    return values[::-1] + 1 if is_number else values[::-1].copy()


def overwrite(value):
    """Write into every part of a value that lets itself be written into."""
    if isinstance(value, pd.DataFrame):
        for place in range(value.shape[1]):
            value.iloc[:, place] = _other_values(value.iloc[:, place].values)
    elif isinstance(value, pd.Series):
        value.iloc[:] = _other_values(value.values)
    elif isinstance(value, np.ndarray | pd.Categorical) and np.asarray(value).flags.writeable:
        value[:] = _other_values(value)
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            overwrite(part)
        if not isinstance(value, tuple):
            value.clear()


def everything(result, new):
    """A model's file also shows what no field does, such as the weights that `grow` will use."""
    seen, model = observe(result, new), getattr(result, "forest_", result)
    return seen | {"file": pickle.dumps(model) if isinstance(model, Stored) else None}


@numbers()
def test_a_result_does_not_change_with_its_input(number):
    # The expected values come from a twin, so that the result is first read after the change.
    twin, call = case(number), case(number)
    expected, result = everything(twin.run(), twin.new), call.run()
    overwrite(call.arguments)
    assert_same(everything(result, call.new), expected)


@numbers(MODELS)
def test_writing_into_its_fields_does_not_change_a_model(number):
    call = case(number)
    model = call.run()
    expected = everything(model, call.new)
    if isinstance(model, Train):  # As in R, its tables are plain data, which nothing else reads.
        before = predictions(model, call.new)
        overwrite(fields(model))
        assert_same(predictions(model, call.new), before)
        return
    # An estimator's own attributes are plain variables, as everywhere in scikit-learn.
    overwrite(fields(getattr(model, "forest_", model)))
    assert_same(everything(model, call.new), expected)
