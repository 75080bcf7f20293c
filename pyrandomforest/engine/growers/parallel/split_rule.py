"""What a split rule must provide, and what rules share: tie-breaking and class shares.

A split rule is the score of a split, with the workspace that it needs. Each is one class, such as
`Variance` or `Gini`, that has the methods of `SplitRule` and is listed in `rule_table`.
"""

import inspect
import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numba import int64, uint32
from numba.extending import overload_method

from pyrandomforest._util.arrays import Floats, Words
from pyrandomforest._util.kernel import INLINED, Function, inlined, routine
from pyrandomforest._util.references import ReferenceType
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.lanes import (
    Lanes,
    Rows,
    as_floats,
    greater,
    greatest_of,
    in_lane,
    least_of,
    spread,
    where,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    Node,
    Samples,
    Statistics,
)
from pyrandomforest.engine.growers.parallel.sampling import random_bits
from pyrandomforest.engine.growers.parallel.workspace import NO_SPLIT
from pyrandomforest.engine.growers.params import TreeParams

if TYPE_CHECKING:
    from pyrandomforest.engine.growers.parallel.factors import FactorWorkspace

TIE = 2.0**-40
"""Figures closer than this, relative to their size, are tied."""

BestSplits = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, int]
"""Each lane's best score and the candidate that has it; then the noise, its first and second
differences, and its shift. A random quadratic is as good as independent draws, and far cheaper.

Every score is multiplied by a random factor within 1e-12 of 1. That gives each tied split the same
chance, also where rounding has left equal scores a little apart, and costs no branch.

In R's classification, a numeric column that ties with the best so far replaces it half the time,
and a factor never does. Halving a factor's noise gives it R's chance against any number of tied
columns. Without that, its Gini importance would be up to a quarter above R's.
"""

_BITS_OF_ONE = 0x3FF << 52
_MIN_SEPARATION = 1e-24
_MIN_BALANCE = 1e-10


@inlined
def start_search(numbers: Lanes, stream: Words, half_noise: bool) -> BestSplits:
    """Return the state before any split has been considered. `numbers` are the lanes' own."""
    seed = (numbers * 2 + 1) * 0x2545F4914F6CDD1D * (int64(random_bits(stream)) | 1)
    noise = (seed ^ seed >> 29) * 0x5851F42D4C957F2D
    step, acceleration = noise << 21 ^ seed >> 11, noise << 42 ^ seed << 7
    return spread(NO_SPLIT, numbers), spread(0, numbers), noise, step, acceleration, 52 + half_noise


@inlined
def score_of(separation: Lanes, left: Lanes, weight: float) -> Lanes:
    """Return a split's score: its separation over the product of the two sides' weights."""
    # Under extreme class weights a side can be lighter than the rounding error of the whole.
    balance = greater(left * (weight - left), _MIN_BALANCE * weight * weight)
    return greater(separation, _MIN_SEPARATION) / balance


@inlined
def within_limits(score: Lanes, least: Lanes, most: Lanes, node: Node) -> Lanes:
    """Cancel a score unless both sides can have `min_bucket` draws.

    The left side has from `least` to `most` draws, which rounding may have moved a little.
    """
    if node.min_bucket == 1:
        return score
    fewest = node.min_bucket - 0.5
    return where((most > fewest) & (least < node.n_node_samples - fewest), score, NO_SPLIT)


@inlined
def consider(splits: BestSplits, score: Lanes, candidate: Lanes) -> BestSplits:
    """Consider one more candidate in each lane, and keep the better."""
    best, chosen, noise, step, acceleration, shift = splits
    score = score * as_floats(noise >> shift | _BITS_OF_ONE)
    chosen = where(score > best, candidate, chosen)
    return greater(score, best), chosen, noise + step, step + acceleration, acceleration, shift


@inlined
def consider_split(splits: BestSplits, score: Lanes, key: Lanes, following: Lanes) -> BestSplits:
    """Consider a split between two neighbouring keys. Equal values cannot be split."""
    differs = (following > (key | INDEX_MASK)) & (following < PADDING)
    return consider(splits, where(differs, score, NO_SPLIT), following >> INDEX_BITS)


@inlined
def best_of_lanes(splits: BestSplits, numbers: Lanes, n_lanes: int) -> tuple[float, int, int]:
    """Return the best score of the first `n_lanes` lanes, its lane and its candidate."""
    scores = where(numbers < n_lanes, splits[0], NO_SPLIT)
    best = greatest_of(scores)
    lane = least_of(where(scores < best, n_lanes, numbers))
    return best, lane, in_lane(splits[1], lane)


def _kernel_method(method: Function) -> Function:
    """Let kernels call the method of this name on any rule. Only that rule's is compiled."""

    def choose(rule: Any, *_: Any) -> Any:
        return getattr(rule.instance_class, method.__name__, None)

    choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    overload_method(ReferenceType, method.__name__, jit_options=INLINED, strict=False)(choose)
    return method


class SplitRule(Protocol):
    """A NamedTuple of a rule's settings and one thread's working arrays, passed by reference."""

    @staticmethod
    def suits(data: TrainingArrays, params: TreeParams) -> bool:
        """Say whether this is the rule for a fit."""

    @staticmethod
    def make(data: TrainingArrays, params: TreeParams) -> "SplitRule":
        """Create the rule for one thread."""

    @staticmethod
    def own_totals() -> tuple:
        """Return any value of the type that it puts in `Node.own`."""

    @property
    def n_slots(self) -> int:
        """The most rows in a bin of its histograms, or 0 if it is no `HistogramRule`."""

    @_kernel_method
    def node_statistics(self, samples: Samples, nodesize: int, stats: Statistics) -> Node:
        """Return a node's totals. If it is searchable, also write its samples' statistics."""

    @_kernel_method
    def leaf_value(self, node: Node, stream: Words) -> float:
        """Return the prediction of the node last given to `node_statistics`. Ties are drawn."""

    @_kernel_method
    def write_leaf_vectors(self, samples: Samples, vectors: Floats, place: int) -> int:
        """Write any vectors that a leaf needs, from `vectors[place]` on, and count them."""

    @_kernel_method
    def scan(
        self, node: Node, keys: Rows, count: int, left: Rows, splits: BestSplits
    ) -> BestSplits:
        """Consider every split point among the first `count` sorted keys, `(n_keys, n_lanes)`.

        `left`, `(n_slots, n_lanes)`, is room for the totals of the left side.
        """

    @_kernel_method
    def score_thresholds(self, node: Node, values: Rows, thresholds: Lanes, left: Rows) -> Lanes:
        """Score the splits that send left the samples whose `values` are at most a threshold."""

    @_kernel_method
    def search_factor(
        self, node: Node, column: int, best_score: float, factors: "FactorWorkspace", stream: Words
    ) -> tuple[float, int]:
        """Return a factor's best score and, if that beats `best_score`, the codes that go left."""


class HistogramRule(SplitRule, Protocol):
    """A rule whose statistics can be summed in bins.

    That lets a large node be pruned and small factors be searched side by side. Under any other
    rule, every node is sorted whole.

    A histogram, `sums`, is `((n_bins + 1) * node.slots, n_lanes)`: a row for each slot of each bin.
    """

    @_kernel_method
    def add_to_bin(self, own: tuple[float, float], sums: Rows, place: int, lane: int) -> None:
        """Add a sample's statistics to a bin. `place` is its slot's row times the row's width."""

    @_kernel_method
    def copy_bin(self, node: Node, sums: Rows, row: int, lane: int) -> None:
        """Copy the bin that starts at this row from the lane before."""

    @_kernel_method
    def accumulate(self, node: Node, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
        """Make the sums of the bin that starts at this row cumulative.

        Return the score of a split just after the bin, and an upper bound for any split inside it.
        """

    @_kernel_method
    def write_terms(
        self, node: Node, sums: Rows, row: int, terms: Rows
    ) -> tuple[Lanes, Lanes, int]:
        """Write the terms of the bin that starts at this row, from the same row of `terms` on.

        A split's separation is the sum of the squares of its left side's terms. Return the bin's
        weight, its draws if there is a `min_bucket`, and the number of terms.
        """

    @_kernel_method
    def write_remainder(self, node: Node, keys: Rows, lane: int, count: int, index: int) -> int:
        """Write at `index` the node's totals less those of a lane's keys. Return the next index."""

    @_kernel_method
    def merge_bins(
        self, node: Node, sums: Rows, rows: tuple[int, int], lane: int, index: int
    ) -> int:
        """Write the totals of the bins between two rows at `index`. Return the next free index."""


_MIN_CLASS_WEIGHT = 1e-30
"""Keeps a weight's fourth power from underflowing."""


def draw_weights(data: TrainingArrays, params: TreeParams) -> Floats:
    """Return the weight of one draw of each class: its prior over its share of the rows."""
    if not len(params.classwt) or not data.n_classes:
        return np.ones(max(data.n_classes, 2))
    priors = params.classwt / params.classwt.max()
    shares = np.bincount(data.y.astype(np.intp)) / len(data.y)
    return np.maximum(priors / math.fsum(priors) / shares, _MIN_CLASS_WEIGHT)


def counts_apart(data: TrainingArrays, params: TreeParams) -> bool:
    """Say whether `min_bucket` needs the draws counted apart from the classes' weights."""
    return params.min_bucket > 1 and data.n_classes > 0 and len(params.classwt) > 0


@routine
def write_shares(samples: Samples, weights: Any, vectors: Floats, place: int) -> bool:
    """Write a leaf's class shares, and return True, unless it holds a single class."""
    total, is_mixed = 0.0, False
    for i in range(len(samples)):
        total += samples[i].draws * weights[uint32(samples[i].y)]
        is_mixed |= samples[i].y != samples[0].y
    if is_mixed:
        for label in range(vectors.shape[1]):
            vectors[place, label] = 0.0
        for i in range(len(samples)):
            vectors[place, uint32(samples[i].y)] += samples[i].draws
        for label in range(vectors.shape[1]):
            vectors[place, label] = vectors[place, label] * weights[label] / total
    return is_mixed
