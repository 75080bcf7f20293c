"""The pieces of ranger's search that score by the log-rank statistic."""

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import (
    Rows,
    greater,
    greatest_of,
    in_lane,
    load,
    narrow_numbers,
    pick,
    put,
    spread,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks
from pyrandomforest.engine.growers.parallel.risk_sets import (
    NO_SCORE,
    RiskSets,
    score_cuts,
    score_sides,
    tabulate,
    write_steps,
)
from pyrandomforest.engine.growers.parallel.samples import INDEX_MASK, Samples
from pyrandomforest.engine.growers.r_stream.sorting import Sorter
from pyrandomforest.engine.growers.ranger_stream.search import Node, sort_columns

_MARGIN = 1e-6
"""Far more than the rounding error of `score_cuts`."""


@piece
def tabulate_node(sets: RiskSets, samples: Samples) -> float:
    return tabulate(sets, samples)


@piece
def write_leaf(sets: RiskSets, steps: Floats, first: int) -> int:
    return write_steps(sets, steps, first)


@piece
def score_marked(sets: RiskSets, goes_right: Bools, values: Rows, count: int) -> float:
    """Score the split that `goes_right` marks."""
    for index in range(count):
        store(values, index, 1.0 * goes_right[index])
    return in_lane(score_sides(sets, count, values, spread(0.5, narrow_numbers())), 0)


@piece
def best_logrank_cuts(
    sets: RiskSets,
    ranks: Ranks,
    rank_bits: Ints,
    columns: Rows,
    keys: Rows,
    sorter: Sorter,
    estimates: Rows,
    positions: Rows,
    scores: Rows,
    cuts: Rows,
    node: Node,
    n_lanes: int,
) -> None:
    """Do what `best_cuts` does. Only the cuts that may be the best of all get ranger's sums."""
    count, numbers = len(node.samples), narrow_numbers()
    sort_columns(ranks, rank_bits, columns, keys, sorter, node.samples, n_lanes)
    score_cuts(sets, keys, count, estimates)
    top = best = spread(NO_SCORE, numbers)
    chosen = spread(0, numbers)
    for position in range(count):
        put(positions, load(keys, position) & INDEX_MASK, spread(1.0 * position, numbers))
        top = greater(top, load(estimates, position)) if position < count - 1 else top
    least = max(greatest_of(top) * (1 - _MARGIN) - _MARGIN, -_MARGIN)
    for position in range(count - 1):
        if greatest_of(load(estimates, position)) > least:
            score = score_sides(sets, count, positions, spread(1.0 * position, numbers))
            leads = (load(estimates, position) > least) & (score > best)
            best, chosen = where(leads, score, best), where(leads, position, chosen)
    store(scores, 0, best)
    store(cuts, 0, pick(keys, chosen) & INDEX_MASK)
    store(cuts, 1, pick(keys, chosen + 1) & INDEX_MASK)
