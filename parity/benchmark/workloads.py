"""The tables that the benchmark fits."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from parity.r import SHARED, run_r
from pyrandomforest import factor, load_dataset, na_roughfix


class Workload(NamedTuple):
    x: pd.DataFrame
    y: pd.Series
    ntree: int

    @property
    def classifies(self):
        return isinstance(self.y.dtype, pd.CategoricalDtype)

    def head(self, rows, ntree):
        y = self.y[:rows]
        return Workload(self.x[:rows], factor(y) if self.classifies else y, ntree)


def _split(data, response, ntree):
    return Workload(data.drop(columns=response), data[response], ntree)


def _frame(values):
    return pd.DataFrame(values).add_prefix("x")


def california(ntree=100):
    return _split(
        pd.read_csv(SHARED / "data" / "California-Housing.txt"), "MedianHouseValue", ntree
    )


def letters():
    text = run_r(
        'data(LetterRecognition, package = "mlbench"); write.csv(LetterRecognition, row.names = F)'
    )
    return _split(pd.read_csv(io.StringIO(text), dtype={"lettr": "category"}), "lettr", 100)


def friedman(rows=100_000, ntree=20):
    rng = np.random.default_rng(1)
    x = rng.random((20, rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return Workload(_frame(x.T), pd.Series(y + rng.normal(size=rows)), ntree)


def two_classes(rows, columns, ntree):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(columns, rows))
    signal = x[0] + x[1] * x[2] + np.abs(x[3]) - x[4] / 2 + rng.normal(size=rows)
    return Workload(_frame(x.T), factor(pd.Series(signal > np.median(signal))), ntree)


def ten_classes():
    rng = np.random.default_rng(3)
    y = rng.integers(10, size=50_000)
    x = rng.normal(size=(10, 20))[y] * 0.6 + rng.normal(size=(len(y), 20))
    return Workload(_frame(x), factor(pd.Series(y)), 20)


def non_voters():
    data = pd.read_csv(SHARED / "data" / "nonvoters_data.csv").drop(columns=["RespId", "weight"])
    answers = {name: factor(data[name]) for name in data if name != "ppage"}
    return _split(na_roughfix(data.assign(**answers)), "voter_category", 100)


WORKLOADS = {
    "Boston": lambda: _split(load_dataset("Boston"), "medv", 500),
    "California": california,
    "letters": letters,
    "Friedman": friedman,
    "two classes": lambda: two_classes(100_000, 28, 20),
    "wide": lambda: two_classes(500, 10_000, 500),
    "non-voters": non_voters,
    "ten classes": ten_classes,
}
