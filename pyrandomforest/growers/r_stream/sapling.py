"""A tree while it grows, and what regression and classification both do to one."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest.arrays import Floats, Ints, Words
from pyrandomforest.growers.plan import Batch, Plan
from pyrandomforest.growers.r_stream.contest import OLD_RELEASE
from pyrandomforest.kernel import inlined
from pyrandomforest.trees.format import LEAF, NODE, Nodes, Trees


class Sapling(NamedTuple):
    """Room for the largest tree allowed. Each node owns a stretch of the bag's rows."""

    nodes: Nodes
    value: Floats
    weight: Ints
    gain: Floats
    level_sets: Words
    start: Ints
    stop: Ints


def new_sapling(plan: Plan, release: str) -> Sapling:
    splits = int(plan.sampsize.sum())
    if release == OLD_RELEASE:
        splits //= max(1, plan.nodesize if plan.classes else plan.nodesize - 4)
    if plan.maxnodes is not None:
        splits = min(splits, plan.maxnodes - 1)
    size = 2 * splits + 1
    return Sapling(
        np.empty(size, NODE),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size),
        np.empty(splits * ((int(plan.levels.max()) + 63) // 64), np.uint64),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )


def harvest(sapling: Sapling, size: int, words: int, inbag: Ints, x: Floats) -> Batch:
    """Copy out a finished tree, which has this many nodes and words of level sets."""
    trees = Trees(
        np.array((0, size), np.int64),
        # NumPy copies records field by field, which is many times slower than copying their bytes.
        np.frombuffer(bytearray(sapling.nodes[:size].view(np.uint8)), NODE),
        sapling.value[:size].copy(),
        sapling.weight[:size].copy(),
        np.array((0, words), np.int64),
        sapling.level_sets[:words].copy(),
    )
    return Batch(trees, sapling.gain[:size].copy(), inbag[None], x)


@inlined
def add_leaf(sapling: Sapling, node: int, start: int, stop: int) -> None:
    leaf = sapling.nodes[node]
    leaf["threshold"], leaf["column"], leaf["left"] = 0.0, LEAF, 0
    sapling.value[node] = sapling.gain[node] = 0.0
    sapling.start[node], sapling.stop[node] = start, stop


@inlined
def add_split(
    sapling: Sapling, node: int, column: int, threshold: float, left: int, left_size: int
) -> None:
    """Turn a leaf into a split, whose children share its stretch."""
    split = sapling.nodes[node]
    split["threshold"], split["column"], split["left"] = threshold, column, left
    middle = sapling.start[node] + left_size
    add_leaf(sapling, left, int64(sapling.start[node]), middle)
    add_leaf(sapling, left + 1, middle, int64(sapling.stop[node]))


@inlined
def add_level_set(level_sets: Words, words: int, keys: Floats, threshold: float) -> int:
    """Append the set of the levels with a key below the threshold. Return the words now used."""
    for level in range(len(keys)):
        if level % 64 == 0:
            level_sets[words] = 0
            words += 1
        level_sets[words - 1] |= uint64(keys[level] < threshold) << uint64(level % 64)
    return words


@inlined
def partition(rows: Ints, values: Floats, threshold: float, spare: Ints) -> int:
    """Move the rows whose value is at most the threshold to the front, and count them.

    `values` goes by position in `rows`. Both sides keep their order.
    """
    left = 0
    for i in range(len(rows)):
        rows[uint64(left)] = spare[uint64(i - left)] = rows[i]
        left += values[i] <= threshold
    for i in range(len(rows) - left):
        rows[uint64(left + i)] = spare[i]
    return left
