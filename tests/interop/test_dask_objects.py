"""Dask turns columns of Python objects into text, and they must predict as they did before."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import predict, randomForest

STEPS = np.arange(40)
COLUMNS = {
    "dates": pd.date_range("2020-01-01", periods=40).date,
    "booleans": (STEPS >= 20).astype(object),
    "numbers": (STEPS / 7).astype(object),
    "durations": pd.to_timedelta(STEPS * 5, "h").to_pytimedelta(),
}


@pytest.mark.parametrize("formula", ["y ~ v", "y ~ as.numeric(v)"])
@pytest.mark.parametrize("name", COLUMNS)
def test_columns_of_objects_predict_as_in_pandas(name, formula):
    table = pd.DataFrame({"y": STEPS * 1.5, "v": pd.Series(COLUMNS[name], dtype=object)})
    forest = randomForest(formula, table, ntree=30, random_state=1)
    table.loc[3, "v"] = None
    lazy = predict(forest, dd.from_pandas(table, npartitions=2))
    assert_array_equal(lazy.compute(scheduler="sync"), predict(forest, table))
