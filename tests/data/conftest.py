import json

import numpy as np
import pandas as pd
import pytest

from pyrandomforest.data import Schema, formula_or_table, read_training


@pytest.fixture
def read():
    """Read training data, and check on the way that its schema survives JSON."""

    def read(x, y=None, data=None, scope=None, **kwargs):
        given = formula_or_table("read", x, y, None, data)
        training = read_training(*given, scope=scope or {}, **kwargs)
        state = json.dumps(training.schema.to_json(), allow_nan=False)
        assert Schema.from_json(json.loads(state)) == training.schema
        return training

    return read


@pytest.fixture
def df():
    return pd.DataFrame(
        {
            "y": [1.5, 2.5, 9.0, 4.0, 7.0, 6.5],
            "a": [1.0, 8.0, 3.0, 6.0, 10.0, 2.0],
            "b": [2.0, 4.0, 1.0, 8.0, 5.0, 7.0],
            "c": np.arange(6.0),
        }
    )
