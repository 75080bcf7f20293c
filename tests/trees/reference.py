"""Slow, obvious versions of what the kernels in `trees/` work out."""

import numpy as np
import pandas as pd

from pyrandomforest.trees.format import LEAF


def leaf_of(trees, tree, row, levels):
    nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    at = 0
    while nodes[at]["column"] != LEAF:
        threshold, column, left = nodes[at].item()
        if np.isnan(row[column]):
            goes_left = trees.missing_go_to_left[trees.starts[tree] + at]
        elif levels[column]:
            word, bit = divmod(int(row[column]) - 1, 64)
            goes_left = (
                int(trees.level_sets[trees.set_starts[tree] + int(threshold) + word]) >> bit & 1
            )
        else:
            goes_left = row[column] <= threshold
        at = left if goes_left else left + 1
    return at


def leaves_of(trees, x, levels):
    """Trees by rows."""
    return np.array([[leaf_of(trees, t, row, levels) for row in x.T] for t in range(trees.n_trees)])


def values_of(trees, leaves):
    return trees.value[trees.starts[:-1, None] + leaves]


def mixed_table(rows, seed, classes=0, n_levels=30):
    """Numbers with ties, a small factor and a large one, and a response `y`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.integers(0, 6, rows),
            "g": pd.Categorical(rng.permutation(rows) % 4),
            "h": pd.Categorical(rng.permutation(rows) % n_levels),
        }
    )
    signal = table.a + table.b / 2 + (table.g == 1) + rng.normal(size=rows)
    table["y"] = pd.qcut(signal, classes, labels=list("uvwxyz"[:classes])) if classes else signal
    if classes:
        table["y"] = table.y.cat.as_unordered()
    return table


def with_missing(table, seed, share=0.2):
    """Blank a share of the cells, but none of the response `y`."""
    blank = np.random.default_rng(seed).random(table.shape) < share
    return table.mask(blank & (table.columns != "y"))
