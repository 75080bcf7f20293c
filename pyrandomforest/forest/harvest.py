"""The work on fresh trees that needs no other tree, and so can run wherever they grew."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.growers.plan import Batch, Grower, Plan
from pyrandomforest.trees.effects import fall_in_accuracy, rise_in_error
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.permutation import Shuffled, shuffle_columns
from pyrandomforest.trees.routing import complete_rows, find_leaves


class Effects(NamedTuple):
    """One tree's permutation figures."""

    tree: int
    """Its place in its batch."""
    columns: Ints
    figures: Floats
    shuffled: Shuffled | None
    """Kept only for local importance."""


class Harvest(NamedTuple):
    """Some consecutive trees with their own results. The tables are trees by rows."""

    trees: Trees
    gain: Floats
    inbag: Ints | None
    out_of_bag: Bools
    leaves: Ints
    test_leaves: Ints | None
    effects: list[Effects]


@dataclass(frozen=True)
class Job:
    """What to grow, and what to find out about each tree."""

    plan: Plan
    xtest: Floats | None
    keep_inbag: bool
    route_inbag: bool
    repeats: int
    """The shuffles of each column; 0 for no permutation importance."""
    local: bool

    def route(self, batch: Batch) -> Harvest:
        """Find the leaves, leaving the effects empty."""
        trees, levels, out_of_bag = batch.trees, self.plan.levels, batch.inbag == 0
        wanted = np.ones((1, out_of_bag.shape[1]), np.bool_) if self.route_inbag else out_of_bag
        leaves = find_leaves(trees, batch.x, levels, wanted)
        test_leaves = None
        if self.xtest is not None:
            test_leaves = find_leaves(trees, self.xtest, levels, complete_rows(self.xtest))
        inbag = batch.inbag if self.keep_inbag else None
        return Harvest(trees, batch.gain, inbag, out_of_bag, leaves, test_leaves, [])

    def shuffle(self, grower: Grower, numbers: range, x: Floats, harvest: Harvest) -> None:
        """Fill in the effects of the trees that have out-of-bag rows."""
        trees, plan = harvest.trees, self.plan
        for tree, number in enumerate(numbers if self.repeats else ()):

            def shuffles(columns: int, rows: int, number: int = number) -> Ints:
                return grower.shuffles(number, columns, self.repeats, rows)

            out_of_bag, leaves = harvest.out_of_bag[tree], harvest.leaves[tree]
            shuffled = shuffle_columns(trees, tree, x, plan.levels, out_of_bag, leaves, shuffles)
            if len(shuffled.rows) == 0:
                continue
            value = trees.value[trees.starts[tree] :]
            if plan.classes:
                figures = fall_in_accuracy(value, plan.y, plan.classes, shuffled)
            else:
                figures = rise_in_error(value, plan.y, shuffled)
            kept = shuffled if self.local else None
            harvest.effects.append(Effects(tree, shuffled.columns, figures, kept))

    def run(self, grower: Grower, numbers: range) -> Harvest:
        """Grow some trees and find all their results."""
        batch = grower.grow(numbers)
        harvest = self.route(batch)
        self.shuffle(grower, numbers, batch.x, harvest)
        return harvest
