"""The left levels of factor splits, as tables of booleans."""

import numpy as np

from pyrandomforest.arrays import Bools, Longs, Words
from pyrandomforest.trees.format import Trees


def _places(trees: Trees, splits: Longs, levels: int) -> Longs:
    tree = np.searchsorted(trees.starts, splits, side="right") - 1
    first = trees.set_starts[tree] + trees.nodes["threshold"][splits].astype(np.int64)
    return first[:, None] + np.arange(-(-levels // 64))


def pack_sets(goes_left: Bools) -> Words:
    """Turn a table of splits by levels into one of splits by words."""
    padded = np.pad(goes_left, ((0, 0), (0, -goes_left.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")


def read_sets(trees: Trees, splits: Longs, levels: int) -> Bools:
    """Say which levels go left at these nodes, which all split on a factor of so many levels."""
    words = trees.level_sets[_places(trees, splits, levels)].astype("<u8")
    return np.unpackbits(words.view(np.uint8), axis=1, count=levels, bitorder="little") > 0


def write_sets(trees: Trees, splits: Longs, goes_left: Bools) -> None:
    """Set which levels go left at these nodes."""
    trees.level_sets[_places(trees, splits, goes_left.shape[1])] = pack_sets(goes_left)
