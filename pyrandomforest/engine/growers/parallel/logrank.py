"""The log-rank rule, for survival. A sample's `y` serves only to put large factors in order."""

from typing import NamedTuple

import numpy as np
from numba import int64

from pyrandomforest._util.arrays import Floats, Words
from pyrandomforest._util.intrinsics import count_ones
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.factors import FactorWorkspace, list_levels
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    greater,
    load,
    narrow_numbers,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import rank_of
from pyrandomforest.engine.growers.parallel.risk_sets import (
    RESIDUAL,
    RiskSets,
    expected_events,
    make_risk_sets,
    score_cuts,
    score_sides,
    tabulate,
    write_steps,
)
from pyrandomforest.engine.growers.parallel.samples import (
    BLOCK,
    INDEX_BITS,
    Node,
    Samples,
    Statistics,
    sort_keys,
)
from pyrandomforest.engine.growers.parallel.sampling import below, random_bits
from pyrandomforest.engine.growers.parallel.split_rule import (
    BestSplits,
    best_of_lanes,
    consider,
    start_search,
)
from pyrandomforest.engine.growers.parallel.workspace import NO_SPLIT
from pyrandomforest.engine.growers.params import TreeParams

_EXCESS, _EXPECTED, _RANK = range(3)
_LEAST_SCORE = 1e-12


class LogRank(NamedTuple):
    """The log-rank split rule. Its statistics cannot be summed in bins, so it prunes no node."""

    sets: RiskSets
    keys: Rows
    scores: Rows
    """The scores of a scan, or the sides of the samples under a random set of levels."""

    @staticmethod
    def suits(data: TrainingArrays, params: TreeParams) -> bool:
        return data.timeline is not None

    @staticmethod
    def make(data: TrainingArrays, params: TreeParams) -> "LogRank":
        size = min(len(data.y), int(params.sampsize.sum()))
        rows = (rows_of_lanes(size + BLOCK, kind, NARROW) for kind in (np.int64, np.float64))
        return LogRank(make_risk_sets(data, params, size), *rows)

    @staticmethod
    def own_totals() -> tuple[float]:
        return (0.0,)

    @property
    def n_slots(self) -> int:
        return 0

    def node_statistics(self, samples: Samples, nodesize: int, stats: Statistics) -> Node:
        n_draws, min_bucket = 0, self.sets.min_bucket
        for index in range(len(samples)):
            n_draws += samples[index].draws
        is_large = n_draws > max(nodesize, 2 * min_bucket - 1)
        searchable = is_large and tabulate(self.sets, samples) > 0
        return Node(samples, stats, 0.0, n_draws, min_bucket, searchable, 0.0, 0, 1.0, (0.0,))

    def leaf_value(self, node: Node, stream: Words) -> float:
        return 0.0  # `fill_risks` works it out from the steps.

    def write_leaf_vectors(self, samples: Samples, vectors: Floats, place: int) -> int:
        tabulate(self.sets, samples)
        return write_steps(self.sets, vectors, place)

    def scan(
        self, node: Node, keys: Rows, count: int, left: Rows, splits: BestSplits
    ) -> BestSplits:
        score_cuts(self.sets, keys, count, self.scores)
        for position in range(count - 1):
            score = _engine_score(load(self.scores, position))
            splits = consider(splits, score, load(keys, position + 1) >> INDEX_BITS)
        return splits

    def score_thresholds(self, node: Node, values: Rows, thresholds: Lanes, left: Rows) -> Lanes:
        return _engine_score(score_sides(self.sets, len(node.samples), values, thresholds))

    def search_factor(
        self, node: Node, column: int, best_score: float, factors: FactorWorkspace, stream: Words
    ) -> tuple[float, int]:
        """Cut the levels in the order of their observed over their expected events."""
        samples, ranks, totals = node.samples, factors.ranks, factors.totals
        present, numbers = 0, narrow_numbers()
        for index in range(len(samples)):
            code = rank_of(ranks, column, samples[index].row)
            if not present >> code & 1:
                present, totals[code, _EXCESS], totals[code, _EXPECTED] = present | 1 << code, 0, 0
            totals[code, _EXCESS] += self.sets.counts[index, RESIDUAL]
            totals[code, _EXPECTED] += expected_events(self.sets, samples, index)
        if count_ones(present) < 2:
            return NO_SPLIT, 0
        count, splits = list_levels(present, factors), start_search(numbers, stream, False)
        if factors.num_random_splits:
            for _ in range(factors.num_random_splits):
                left = int64(random_bits(stream)) & ~present
                drawn = below(stream, (1 << count) - 2)
                for place in range(count):
                    left |= (1 + drawn >> place & 1) << factors.codes[place]
                for index in range(len(samples)):
                    code = rank_of(ranks, column, samples[index].row)
                    store(self.scores, index, left >> code & 1)
                score = self.score_thresholds(node, self.scores, spread(0.5, numbers), self.scores)
                splits = consider(splits, score, spread(left, numbers))
            score, _, left = best_of_lanes(splits, numbers, 1)
            return score, left
        for place in range(count):
            own, rank = _relative_excess(totals, factors.codes[place]), 0
            for other in range(count):
                theirs = _relative_excess(totals, factors.codes[other])
                rank += (theirs < own) | ((theirs == own) & (other < place))
            totals[factors.codes[place], _RANK] = rank
        for index in range(len(samples)):
            rank = int(totals[rank_of(ranks, column, samples[index].row), _RANK])
            store(self.keys, index, rank << INDEX_BITS | index)
        sort_keys(self.keys, len(samples))
        splits = self.scan(node, self.keys, len(samples), self.scores, splits)
        score, _, cut = best_of_lanes(splits, numbers, 1)
        left, middle = 0, 0.0
        for code in factors.codes[:count]:
            left |= (totals[code, _RANK] < cut) << code
            middle += _relative_excess(totals, code) * (cut - 1 <= totals[code, _RANK] <= cut)
        return score, left | ~present if middle > 0 else left  # An absent level has no excess.


@inlined
def _engine_score(score: Lanes) -> Lanes:
    """Put a score on this engine's scale, where even a split that gains nothing beats none."""
    return where(score < 0.0, NO_SPLIT, greater(score, _LEAST_SCORE))


@inlined
def _relative_excess(totals: Floats, code: int) -> float:
    return totals[code, _EXCESS] / max(totals[code, _EXPECTED], 1e-300)
