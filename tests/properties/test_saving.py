"""Whatever saves, loads and predicts the same."""

import pickle

import numpy as np
import pytest

from pyrandomforest import load, save
from tests.properties.cases import MODELS, case, numbers
from tests.properties.observations import assert_same, observe, predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@numbers(MODELS)
def test_a_saved_or_pickled_model_comes_back_the_same(number, tmp_path):
    call = case(number)
    model = call.run()
    # Store it first, since a prediction may work out something that a file should already hold.
    save(model, tmp_path / "whole.npz")
    pickled = pickle.dumps(model)
    if call.new is not None:  # A file without the rows is only for predicting.
        save(model, tmp_path / "small.npz", keep_rows=False)
        small = load(tmp_path / "small.npz")
        assert_same(
            predictions(small, call.new, needing_rows=False),
            predictions(model, call.new, needing_rows=False),
        )

    expected = observe(model, call.new)
    if "weights" in expected and np.array_equal(expected["weights"], call.rows.b):
        expected["weights"] *= np.nan  # A file never holds a predictor.
    assert_same(observe(load(tmp_path / "whole.npz"), call.new), expected)
    assert_same(observe(pickle.loads(pickled), call.new), expected)
