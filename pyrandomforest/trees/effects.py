"""Turning one tree's shuffled leaves into importance figures, in R's order of operations."""

import numpy as np
from numba import uint32

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.kernel import inlined, kernel
from pyrandomforest.trees.permutation import Shuffled


@inlined
def _square(value: float) -> float:
    return value * value


@kernel
def rise_in_error(value: Floats, y: Floats, shuffled: Shuffled) -> Floats:
    """Return the rise in mean squared error for each used column."""
    columns, rows, before, after = shuffled
    truth = np.empty(len(rows))
    unshuffled = 0.0
    for i in range(len(rows)):
        truth[i] = y[rows[i]]
        unshuffled += _square(value[before[i]] - truth[i])
    rises = np.empty((len(columns), 1))
    for place in range(len(columns)):
        total = 0.0
        for repeat in range(after.shape[1]):
            for i in range(len(rows)):
                total += _square(value[uint32(after[place, repeat, i])] - truth[i])
        rises[place, 0] = (total / after.shape[1] - unshuffled) / len(rows)
    return rises


@kernel
def fall_in_accuracy(value: Floats, y: Floats, classes: int, shuffled: Shuffled) -> Floats:
    """Return the fall in the share of right answers for each used column: by class, then all."""
    columns, rows, before, after = shuffled
    counts, right = np.zeros(classes + 1), np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        counts[int(y[rows[i]])] += 1
        right[i] = value[before[i]] == y[rows[i]]
    counts[classes] = len(rows)
    moved = np.empty(len(rows) + 1, np.uint32)
    falls = np.zeros((len(columns), classes + 1))
    for place in range(len(columns)):
        for repeat in range(after.shape[1]):
            leaves, count, total = after[place, repeat], 0, 0
            for i in range(len(rows)):
                moved[uint32(count)] = i
                count += leaves[i] != before[i]
            for i in moved[:count]:
                truth = y[uint32(rows[i])]
                lost = right[i] - (value[uint32(leaves[i])] == truth)
                falls[place, uint32(truth)] += lost
                total += lost
            falls[place, classes] += total
        for group in range(classes + 1):
            falls[place, group] /= max(1.0, counts[group] * after.shape[1])
    return falls


@kernel
def add_effects(columns: Ints, effects: Floats, unit: float, sums: Floats, squares: Floats) -> None:
    """Add one tree's figures to the forest's."""
    for place in range(len(columns)):
        for group in range(effects.shape[1]):
            sums[columns[place], group] += effects[place, group]
            squares[columns[place], group] += _square(effects[place, group] / unit)


@kernel
def add_local_effects(
    value: Floats, y: Floats, classifies: bool, shuffled: Shuffled, local: Floats
) -> None:
    """Add what each shuffle cost each row."""
    columns, rows, before, after = shuffled
    for place in range(len(columns)):
        for repeat in range(after.shape[1]):
            for i in range(len(rows)):
                truth, old, new = y[rows[i]], value[before[i]], value[after[place, repeat, i]]
                if not classifies:
                    cost = _square(new - truth) - _square(old - truth)
                elif new == old:
                    cost = 0.0
                else:
                    cost = -1.0 if new == truth else 1.0
                local[columns[place], rows[i]] += cost / after.shape[1]
