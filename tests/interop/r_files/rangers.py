"""A ranger forest of every kind, for writing to R's files."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

from pyrandomforest import na_roughfix, ranger

WIDTHS = {"g": 4, "g52": 52, "g53": 53, "g300": 300}
KINDS = {
    "regression": (
        "y",
        {"importance": "permutation", "local_importance": True, "keep_inbag": True},
    ),
    "ignore": ("y", {"respect_unordered_factors": "ignore", "importance": "impurity"}),
    "order": ("y", {"respect_unordered_factors": "order"}),
    "extratrees": ("y", {"splitrule": "extratrees"}),
    "filled": ("y", {"na_action": na_roughfix}),
    "filled, ignore": ("y", {"na_action": na_roughfix, "respect_unordered_factors": "ignore"}),
    "complete rows": ("y", {"na_action": "na.omit"}),
    "stumps": ("y", {"min_node_size": 10_000}),
    "quantiles": ("y", {"quantreg": True}),
    "classes": ("k", {"class_weights": [1, 2, 1]}),
    "probability": ("k", {"probability": True, "keep_inbag": True}),
    "numbers": ("number", {"classification": True}),
    "number shares": ("number", {"probability": True}),
    "logical": ("high", {}),
}


def table(seed, count):
    """Return rows with gaps in every column. Each factor has a level that seed 1 leaves unused."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"a b": rng.normal(size=count), "flag": rng.random(count) > 0.5})
    for name, width in WIDTHS.items():
        codes = rng.integers(seed == 1, width, size=count)
        x[name] = pd.Categorical.from_codes(codes, [f"é{k}" for k in range(width)][::-1])
    x["size"] = pd.Categorical.from_codes(rng.integers(3, size=count), list("SML"), ordered=True)
    x["day"] = pd.to_datetime(18_262 + rng.integers(20, size=count), unit="D")
    x["when"] = pd.to_datetime(1.6e9 + 1301 * rng.integers(20, size=count), unit="s", utc=True)
    y = x["a b"] + sum(np.sin(x[name].cat.codes.astype(float)) for name in WIDTHS)
    x = x.mask((rng.random(x.shape) < 0.05) & (x.columns != "flag"))
    k = pd.qcut(y, 3, labels=["low", "mid", "high"]).cat.as_unordered()
    return x, {
        "y": y,
        "k": k,
        "number": k.map({"low": 7, "mid": -1, "high": 3}).astype(float),
        "high": y > 0,
    }


@cache
def fitted(kind, count=200, num_trees=5):
    (x, responses), (response, arguments) = table(1, count), KINDS[kind]
    with warnings.catch_warnings(action="ignore"):
        arguments = {"respect_unordered_factors": "partition", "mtry": 4, **arguments}
        return ranger(x=x, y=responses[response], num_trees=num_trees, seed=1, **arguments)
