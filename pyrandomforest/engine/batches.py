"""The work on a batch of trees that needs no other tree, and so runs wherever they grow."""

from dataclasses import dataclass

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.threads import stop_if_abandoned
from pyrandomforest.engine.clusters import out_of_bag
from pyrandomforest.engine.growers.base import Grower, GrownTrees, TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.hazards import fill_risks
from pyrandomforest.trees.importance import (
    Permuted,
    draw_permutations,
    permutation_importance,
    reroute,
)
from pyrandomforest.trees.routing import find_leaves, routable_rows


@dataclass
class BatchResult:
    """Some consecutive trees with their own results. Tables are `(n_trees, n_rows)`."""

    first: int
    """The place of the first tree in the forest."""
    trees: Trees
    offset: float
    """What was subtracted from the response, and so must be added to the trees' values."""
    impurity_decrease: Floats
    inbag: Ints | None
    oob_mask: Bools
    leaves: Ints
    """It has no columns if nothing needs them."""
    test_leaves: Ints | None
    is_voted: bool
    """Whether the grower has already added the trees' votes."""
    permuted: Permuted | None = None
    importance: Floats | None = None
    """The permutation figures for each of `permuted.columns`."""

    @property
    def places(self) -> slice:
        """Where the trees are in the forest."""
        return slice(self.first, self.first + len(self.leaves))


@dataclass
class BatchTask:
    """What to grow, and what to find out about each tree. The accumulators set the flags."""

    data: TrainingArrays
    params: TreeParams
    offset: float
    follows_ranger: bool = False
    n_blocks: int = 1
    """The number of blocks of rows that threads add to side by side."""
    renumbering: int = 0
    """A tree's place in the forest, less the number that seeds it."""
    xtest: Floats | None = None
    keep_inbag: bool = False
    route_oob: bool = False
    route_inbag: bool = False
    n_permutations: int = 0
    keep_permuted_leaves: bool = False

    @property
    def n_rows(self) -> int:
        """The training rows and the test rows together."""
        return len(self.data.y) + (0 if self.xtest is None else self.xtest.shape[1])

    def new_grower(self, seed: int, n_jobs: int) -> Grower:
        """Return a grower whose trees depend only on the seed and their numbers."""
        if self.follows_ranger:
            from pyrandomforest.engine.growers.ranger_stream.grower import RangerGrower

            return RangerGrower(self.data, self.params, seed, n_jobs)
        from pyrandomforest.engine.growers.parallel.grower import ParallelGrower

        return ParallelGrower(self.data, self.params, seed, n_jobs)

    def route(self, numbers: range, grown: GrownTrees) -> BatchResult:
        """Find the leaves of the out-of-bag rows, and of any others that are wanted."""
        stop_if_abandoned()
        trees, n_levels = grown.trees, self.data.n_levels
        oob_mask = out_of_bag(grown.inbag, self.data.clusters)
        leaves, test_leaves = grown.leaves, grown.test_leaves
        if not (self.route_oob or self.route_inbag or self.n_permutations):
            leaves = np.empty((len(numbers), 0), np.int32)
        elif leaves is None:
            wanted = np.ones((1, oob_mask.shape[1]), np.bool_) if self.route_inbag else oob_mask
            leaves = find_leaves(trees, grown.x, n_levels, wanted)
        if self.xtest is not None and test_leaves is None:
            test_leaves = find_leaves(trees, self.xtest, n_levels, routable_rows(trees, self.xtest))
        return BatchResult(
            first=numbers.start + self.renumbering,
            trees=trees,
            offset=self.offset,
            impurity_decrease=grown.impurity_decrease,
            inbag=grown.inbag if self.keep_inbag else None,
            oob_mask=oob_mask,
            leaves=leaves,
            test_leaves=test_leaves,
            is_voted=grown.leaves is not None,
        )

    def permute(self, grower: Grower, numbers: range, grown: GrownTrees) -> Permuted | None:
        """Draw the permutations, if importance is wanted."""
        if not self.n_permutations:
            return None
        return draw_permutations(
            grown.trees,
            out_of_bag(grown.inbag, self.data.clusters),
            len(grown.x),
            self.n_permutations,
            lambda *sizes: grower.permute(numbers, *sizes),
        )

    def measure(self, batch: BatchResult, x: Floats, permuted: Permuted | None) -> BatchResult:
        """Work out what the permutations cost. This draws nothing."""
        if permuted is not None:
            stop_if_abandoned()
            data, oob = self.data, (batch.oob_mask, batch.leaves, permuted)
            reroute(batch.trees, x, data.n_levels, *oob)
            batch.importance = permutation_importance(batch.trees, data.y, data.n_classes, *oob)
            if not self.keep_permuted_leaves:
                permuted = permuted._replace(leaves=np.empty(0, np.int32))
            batch.permuted = permuted
        return batch

    def run(self, grower: Grower, numbers: range) -> BatchResult:
        """Grow some trees and find all their results."""
        grown = grower.grow(numbers)
        if self.data.timeline is not None:
            fill_risks(grown.trees, len(self.params.time_points))
        batch = self.route(numbers, grown)
        return self.measure(batch, grown.x, self.permute(grower, numbers, grown))
