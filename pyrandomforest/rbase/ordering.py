"""Sums, sorts and groups in R's order, on which its last digits and its draws depend."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import routine


def in_order_sum(values: Floats) -> float:
    """Add from first to last, which NumPy's `sum` does not."""
    return float(np.cumsum(values)[-1])


def sums_by(groups: np.ndarray, values: Floats, count: int = 0) -> Floats:
    """Add up each group's values, from first to last."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


@routine
def shell_sort(keys: Floats, items: Longs, count: int) -> None:
    """Sort the first `count` keys, moving the items with them. Ties fall in R's order."""
    stride = 1
    while stride <= count // 9:
        stride = 3 * stride + 1
    while stride > 0:
        for first in range(stride, count):
            key, item, place = keys[first], items[first], first
            while place >= stride and keys[place - stride] > key:
                keys[place], items[place] = keys[place - stride], items[place - stride]
                place -= stride
            keys[place], items[place] = key, item
        stride //= 3


def rows_by_code(codes: np.ndarray) -> list[Longs]:
    """Return the rows of each stratum that has any, by ascending code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
