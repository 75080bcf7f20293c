"""Builders of `Trees`: `assemble` checks arrays from outside, and `TreeStore` collects batches."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.resources import require_memory
from pyrandomforest.storage.state import require
from pyrandomforest.trees.format import GROUPS, IS_LAST, LEAF, NODE, STEP_FIELDS, Trees, empty_trees


def sums_before(counts: Longs, starts: Longs) -> tuple[Longs, Longs]:
    """Return the sum of the counts before each node within its tree, and before each tree."""
    before = np.concatenate([[0], np.cumsum(counts)])
    return before[:-1] - np.repeat(before[starts[:-1]], np.diff(starts)), before[starts]


def set_words(column: Ints, n_levels: Ints) -> Longs:
    """Return how many words of `level_sets` each node has."""
    return np.append((n_levels.astype(np.int64) + 63) // 64, 0)[column]


def assemble(
    starts: Longs,
    column: Ints,
    threshold: Floats,
    value: Floats,
    n_node_samples: Ints,
    level_sets: Words,
    n_levels: Ints,
    n_classes: int,
    missing_go_to_left: Bools | None = None,
    leaf_vectors: Floats | None = None,
) -> Trees:
    """Build trees from their nodes in breadth-first order, or raise ValueError.

    Children, and the places of level sets and leaf vectors, follow from that order. They are worked
    out here and never read from outside, so they cannot form a loop or point out of range. A leaf
    has a vector, or without classes a run of steps, if its threshold is not 0.
    """
    count = len(column)
    require(
        len(threshold) == len(value) == len(n_node_samples) == count, "node arrays differ in length"
    )
    require(len(starts) > 1 and starts[0] == 0 and starts[-1] == count, "trees and nodes disagree")
    require((starts[1:] > starts[:-1]).all(), "a tree has no nodes")
    require(((column >= LEAF) & (column < len(n_levels))).all(), "a split is on an unknown column")
    require(not np.isnan(threshold).any(), "a threshold is missing")
    require(
        np.isfinite(value).all() and (n_node_samples >= 0).all(), "a node has an impossible value"
    )
    if n_classes:
        is_class = (value >= 0) & (value < n_classes) & (value == np.floor(value))
        require(is_class.all(), "a leaf has an unknown class")

    splits = column != LEAF
    sizes = np.diff(starts)
    splits_before, tree_splits = sums_before(splits.astype(np.int64), starts)
    place = np.arange(count) - np.repeat(starts[:-1], sizes)
    require((sizes == 2 * np.diff(tree_splits) + 1).all(), "a split lacks its children")
    require((place <= 2 * splits_before).all(), "a node has no parent")
    words = set_words(column, n_levels)
    words_before, set_starts = sums_before(words, starts)
    require(set_starts[-1] == len(level_sets), "factor splits and level sets disagree")

    nodes = np.empty(count, NODE)
    nodes["column"] = column
    nodes["left"] = np.where(splits, 2 * splits_before + 1, 0)
    nodes["threshold"] = np.where(words > 0, words_before, np.where(splits, threshold, 0.0))
    trees = empty_trees(len(sizes))._replace(
        starts=starts,
        nodes=nodes,
        value=value,
        n_node_samples=n_node_samples,
        set_starts=set_starts,
        level_sets=level_sets,
    )
    if missing_go_to_left is not None:
        require(len(missing_go_to_left) == count, "node arrays differ in length")
        trees = trees._replace(missing_go_to_left=missing_go_to_left)
    if leaf_vectors is not None:
        has_vector = ~splits & (threshold != 0)
        counts, shape = has_vector.astype(np.int64), leaf_vectors.shape
        require(shape[1] == (n_classes or STEP_FIELDS), "leaves and vectors disagree")
        if n_classes:
            require((leaf_vectors <= 1).all(), "a share is out of range")
        else:
            ends = np.flatnonzero(leaf_vectors[:, IS_LAST])
            require(len(ends) == counts.sum(), "leaves and vectors disagree")
            counts[has_vector] = np.diff(ends, prepend=-1)
        vectors_before, vector_starts = sums_before(counts, starts)
        require(shape[0] == vector_starts[-1], "leaves and vectors disagree")
        nodes["threshold"][has_vector] = vectors_before[has_vector] + 1
        trees = trees._replace(vector_starts=vector_starts, leaf_vectors=leaf_vectors)
    return trees


class TreeStore:
    """Collects a known number of trees as they grow, without ever holding them twice.

    Places are given out in tree order, and any number of threads can then copy side by side.
    """

    def __init__(self, n_trees: int, remedy: str) -> None:
        """`remedy` ends the error that is raised if the trees would not fit in memory."""
        self._arrays, self._remedy = empty_trees(n_trees)._asdict(), remedy
        self._n_trees, self._n_placed, self._n_copying = n_trees, 0, 0
        self._changed = threading.Condition()

    def place(self, trees: Trees, shift: float = 0.0) -> Callable[[], None]:
        """Find room for the next trees. Return a function that copies them, with `shift` added.

        That function must be called, since the store cannot grow while a copy is pending.
        """
        first, self._n_placed = self._n_placed, self._n_placed + trees.n_trees
        places = {}
        for starts, names in GROUPS.items():
            bounds = self._arrays[starts][first : self._n_placed + 1]
            bounds[1:] = getattr(trees, starts)[1:] + bounds[0]
            for name in names:
                if len(own := getattr(trees, name)) or own.shape[1:] > self._arrays[name].shape[1:]:
                    places[name] = slice(int(bounds[0]), int(bounds[-1]))
        kept = self._arrays
        if any(at.stop > len(kept[name]) or not at.stop for name, at in places.items()):
            self._enlarge(trees, places)
        with self._changed:
            self._n_copying += 1
        return functools.partial(self._copy, trees, places, shift)

    def _enlarge(self, like: Trees, places: dict[str, slice]) -> None:
        """Make room for all the trees, supposing that the rest are the size of those so far."""
        growth = 1.02 * self._n_trees / self._n_placed
        shapes = {
            name: (int(growth * at.stop), *getattr(like, name).shape[1:])
            for name, at in places.items()
        }
        require_memory(
            sum(np.prod(shape) * self._arrays[name].itemsize for name, shape in shapes.items()),
            f"A forest of {self._n_trees:,} such trees",
            self._remedy,
        )
        with self._changed:
            self._changed.wait_for(lambda: not self._n_copying)
            for name, shape in shapes.items():
                if not len(self._arrays[name]):  # Unlike a resize, this touches no page.
                    self._arrays[name] = np.empty(shape, self._arrays[name].dtype)
                elif shape[0] > len(self._arrays[name]):
                    self._arrays[name].resize(shape, refcheck=False)  # No view outlives a copy.

    def _copy(self, trees: Trees, places: dict[str, slice], shift: float) -> None:
        try:
            for name, at in places.items():
                source, target = getattr(trees, name), self._arrays[name][at]
                if name == "value":
                    np.add(source, shift, out=target)
                elif name == "nodes":  # NumPy copies records field by field, which is slow.
                    target.view(np.uint64)[:] = source.view(np.uint64)
                else:
                    target[:] = source
        finally:
            with self._changed:
                self._n_copying -= 1
                self._changed.notify_all()

    def finish(self) -> Trees:
        """Return the trees, and give back the room that they did not need."""
        for starts, names in GROUPS.items():
            for array in (self._arrays[name] for name in names if len(self._arrays[name])):
                array.resize((self._arrays[starts][-1], *array.shape[1:]), refcheck=False)
        return Trees(**self._arrays)
