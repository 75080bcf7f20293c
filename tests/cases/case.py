"""A piece of R beside its translation, and what it means for the two to agree."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyrandomforest import runif, set_seed


@dataclass(frozen=True)
class Case:
    """Each side is seeded, gets `inputs` by name, and gives named results.

    `r` ends in a named list and `python` returns a dict. A result is numbers or labels; a table
    is read column by column, and NULL or None leaves it out. `inputs` are DataFrames, Series,
    arrays, lists or single values, and reach R with their exact doubles and their levels.
    """

    name: str
    r: str
    python: Callable[..., dict]
    inputs: dict = field(default_factory=dict)
    seed: int = 1
    sample_kind: str = "Rejection"
    # A relative tolerance by result, only where R's figure comes from a library that cannot be
    # matched, such as LAPACK. The case says which.
    close: dict = field(default_factory=dict)


def flat(value):
    """Return a result as a vector of doubles, or as a list of labels with None for missing."""
    array = np.asarray(value).ravel(order="F")
    categorical = isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)
    if categorical or any(isinstance(item, str) for item in array):
        labels = np.asarray(value, dtype=object).ravel(order="F")
        return [None if pd.isna(label) else str(label) for label in labels]
    return np.where(pd.isna(array), np.nan, array).astype(float)


def in_python(case):
    set_seed(case.seed, sample_kind=case.sample_kind)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        results = {**case.python(**case.inputs), "next_runif": runif(1)}
    return {name: flat(value) for name, value in results.items() if value is not None}


def assert_agrees(case, expected, last_digits=0.0):
    """Hold the Python side to what R gave: every bit, and the generator's next draw.

    If R ran on another C library, `last_digits` is the share of a result's size that may differ.
    """
    assert not isinstance(expected, str), f"R stopped with: {expected}\n{case.r}"
    found = in_python(case)
    assert sorted(found) == sorted(expected), case.r
    for name, value in expected.items():
        where = f"{name} in\n{case.r}"
        assert len(found[name]) == len(value), where
        if isinstance(value, list):
            assert list(found[name]) == value, where
        elif name in case.close:
            np.testing.assert_allclose(found[name], value, case.close[name], err_msg=where)
        elif last_digits:
            size = np.abs(value[np.isfinite(value)]).max(initial=0)
            np.testing.assert_allclose(found[name], value, 0, last_digits * size, err_msg=where)
        else:
            np.testing.assert_array_equal(found[name], value, err_msg=where)
