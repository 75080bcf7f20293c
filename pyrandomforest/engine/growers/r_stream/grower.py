"""The `Grower` that draws from R's stream.

R draws for a tree's bag, its splits, the ties in the votes and the shuffles, and only then for the
next tree. One kernel does all that for a batch of trees, since Python would cost a small tree more
than its growth.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, none

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.references import ClosureType, by_reference, closure
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.base import GrownTrees, TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.bags import Bagger, Strata, draw_evenly, shuffle_rows
from pyrandomforest.engine.growers.r_stream.classification import ClassTrees
from pyrandomforest.engine.growers.r_stream.regression import regression_step
from pyrandomforest.engine.growers.r_stream.tree_builder import (
    NEW_TREE,
    Progress,
    TreeBuilder,
    append_tree,
    new_builder,
)
from pyrandomforest.engine.growers.r_stream.votes import VotedRows, make_vote_workspace, vote
from pyrandomforest.rbase.generator import State
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.format import Trees, empty_trees, take

_VALUES_PER_STEP = 1 << 22
"""A kernel returns once it has searched so many values, since Ctrl-C is heard only then."""

_FOLLOW_UP = ClosureType(none, int32[:, ::1], int32[:, ::1], int64, int64)
"""`follow_up(inbag, out, first, place)` makes draws that follow the growth of a batch's tree.

`first` is the place of the batch in the forest, and `place` that of the tree in the batch.
"""
_MAX_FOLLOW_UPS = 3


class _Work(NamedTuple):
    """What is done for each tree."""

    pools: Strata
    tree: TreeBuilder
    step: Any
    follow_ups: tuple[Any, ...]
    """The test rows' votes, the training rows' votes and the shuffles, of which a fit has some."""
    n_follow_ups: int


class StreamGrower:
    """Grows R's trees in stream order. A numeric `y` must be centred.

    `voters` are the training rows and then any test rows, or in regression neither. The trees'
    numbers are their places in the forest.
    """

    def __init__(
        self,
        data: TrainingArrays,
        params: TreeParams,
        stream: Stream,
        voters: Sequence[VotedRows],
        n_permutations: int,
    ) -> None:
        self._data, self._state, self._n_permutations = data, stream.state, n_permutations
        self._bagger = Bagger(data, params, stream)
        self._builder = builder = new_builder(data, params, stream.release)
        tree = by_reference(builder)
        if data.n_classes:
            self._trees = ClassTrees(data, params, stream, tree, self._bagger.drawn)
            step = self._trees.step
        else:
            step = regression_step(data, params, stream, tree, self._bagger.drawn)
        self._n_voters, follow_ups = [len(own.votes) for own in voters], []
        for own in reversed(voters):  # R draws for the test rows first.
            votes = make_vote_workspace(own, self._trees.x, builder, data.n_levels, stream)
            follow_ups.append(closure(_FOLLOW_UP, vote, stream.state, votes))
        if n_permutations:
            scratch = np.empty(len(data.x) + 1, np.bool_), np.zeros(1, np.int64)
            bound = stream.state, tree, n_permutations, *scratch
            follow_ups.append(closure(_FOLLOW_UP, shuffle_rows, *bound))
        unused = [closure(_FOLLOW_UP, None)] * (_MAX_FOLLOW_UPS - len(follow_ups))
        work = _Work(self._bagger.pools, tree, step, (*follow_ups, *unused), len(follow_ups))
        self._work = by_reference(work)

    def grow(self, numbers: range) -> GrownTrees:
        x, n_trees, n_nodes = self._data.x, len(numbers), len(self._builder.nodes)
        inbag = np.zeros((n_trees, len(self._data.y)), np.int32)
        trees = empty_trees(n_trees, n_trees * n_nodes, n_trees * len(self._builder.level_sets))
        decrease = np.empty(len(trees.nodes))
        leaves = [np.empty((n_trees, n_rows), np.int32) for n_rows in self._n_voters]
        # This is room for the worst case. Pages that are never written take no memory.
        most_shuffles = min(len(x), n_nodes // 2) * self._n_permutations
        self._orders = np.empty((1, most_shuffles * inbag.size), np.int32)
        outputs = (*reversed(leaves), *[self._orders] * (_MAX_FOLLOW_UPS - len(leaves)))
        batch = self._state, self._work, trees, decrease, outputs, numbers.start
        is_unsupervised, place, progress = self._data.task is Task.UNSUPERVISED, 0, NEW_TREE
        for stop in range(1, n_trees + 1) if is_unsupervised else [n_trees]:
            if is_unsupervised:
                x = self._trees.renew_synthetic_rows()
            while place < stop:
                if progress == NEW_TREE:
                    self._bagger.draw_by_weight()
                place, progress = _grow_trees(
                    *batch, inbag[:stop], place, progress, _VALUES_PER_STEP
                )
        return GrownTrees(take(trees, 0, n_trees), decrease[: trees.starts[-1]], inbag, x, *leaves)

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        """Hand over the shuffles that were drawn among the last batch's trees."""
        return vars(self).pop("_orders")[0, : n_used @ n_oob * n_permutations]


@kernel
def _grow_trees(
    state: State,
    work: _Work,
    trees: Trees,
    impurity_decrease: Floats,
    outputs: tuple[Ints, ...],
    first: int,
    inbag: Ints,
    place: int,
    progress: Progress,
    n_values: int,
) -> tuple[int, Progress]:
    """Carry on from the tree in `place` for about `n_values` values, and say how far that got."""
    while place < len(inbag) and n_values > 0:
        if progress[0] == 0:
            draw_evenly(state, work.pools)
        progress, n_values = work.step(inbag[place], progress, n_values)
        if progress[0] == progress[1]:
            append_tree(work.tree, progress, place, trees, impurity_decrease)
            for follow_up in range(work.n_follow_ups):
                work.follow_ups[follow_up](inbag, outputs[follow_up], first, place)
            place, progress = place + 1, NEW_TREE
        if not len(work.pools.rows):  # Python draws a weighted bag.
            break
    return place, progress
