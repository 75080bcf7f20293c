"""The tables that the benchmark fits."""

import io
import math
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

    @property
    def mtry(self):
        """R's default."""
        width = self.x.shape[1]
        return math.isqrt(width) if self.classifies else max(1, width // 3)

    @property
    def numeric_y(self):
        """The response, with classes as their codes."""
        return (self.y.cat.codes if self.classifies else self.y).to_numpy()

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


def tall_integers():
    """Sixteen columns of 2 to 20 values each, and five classes, of which one holds 90% of rows."""
    rng = np.random.default_rng(4)
    sizes = np.array([2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 10, 12, 15, 18, 20])
    x = rng.integers(sizes[:, None], size=(len(sizes), 300_000))
    u = x / (sizes[:, None] - 1)
    risk = u[0] * u[15] + u[3] + 2 * u[7] * u[12] + np.abs(2 * u[10] - 1)
    risk += rng.normal(scale=0.2, size=len(risk))
    kind = 1 + x[1] + 2 * (u[13] + rng.normal(scale=0.1, size=len(risk)) > 0.7)
    y = np.where(risk > np.quantile(risk, 0.9), kind, 0)
    return Workload(_frame(x.T), factor(pd.Series(y)), 20)


def mostly_zeros(rows=200_000):
    """A hundred columns that are 98% zero, of which 30 speak for one class and 30 for the other."""
    rng = np.random.default_rng(5)
    x = np.zeros((100, rows))
    filled = rng.random(x.shape) < 0.02
    x[filled] = rng.exponential(size=filled.sum())
    signal = x[:30].sum(axis=0) - x[30:60].sum(axis=0) + rng.normal(scale=0.3, size=rows)
    return Workload(_frame(x.T), factor(pd.Series(signal > 0)), 10)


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
    "tall integers": tall_integers,
    "mostly zeros": mostly_zeros,
}
