"""Sums of the leaves' values, votes or class shares, and their errors, in R's order."""

from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.kernel import allocating_kernel, inlined, kernel, routine
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF, vector_number


@kernel
def sum_values(trees: Trees, leaves: Ints, totals: Floats) -> None:
    """Add each tree's prediction to `totals`, `(n_rows,)`, or NaN where a row reached no leaf."""
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(leaves.shape[1]):
            leaf = leaves[tree, row]
            totals[row] += np.nan if leaf == NO_LEAF else trees.value[uint64(start + leaf)]


@kernel
def sum_scored(trees: Trees, leaves: Ints, scored: Bools, origin: int, totals: Floats) -> None:
    """Add the predictions that `scored` marks to a block of rows, which starts at `origin`."""
    for tree in range(len(leaves)):
        value, own = trees.value[trees.starts[tree] :], leaves[tree, origin:]
        for row in range(len(totals)):
            totals[row] += value[uint64(max(own[row], 0))] * scored[tree, uint64(origin + row)]


@routine
def _fit_line(means: Floats, times: Ints, y: Floats, line: Floats) -> None:
    """Set `line` to the intercept and slope of `y` on `means`, or to no correction if flat."""
    count = mean_x = mean_y = 0.0
    first, varies = 0.0, False
    for row in range(len(y)):
        if times[row] > 0:
            first = means[row] if count == 0 else first
            varies |= means[row] != first
            count += 1
            mean_x += means[row]
            mean_y += y[row]
    mean_x /= count
    mean_y /= count
    spread = product = 0.0
    for row in range(len(y)):
        if times[row] > 0:
            spread += (means[row] - mean_x) * (means[row] - mean_x)
            product += (means[row] - mean_x) * (y[row] - mean_y)
    varies &= spread > 0
    line[1] = product / spread if varies else 1.0
    line[0] = mean_y - line[1] * mean_x if varies else 0.0


@routine
def _sum_squared_errors(
    means: Floats, times: Ints, y: Floats, refit: bool, line: Floats, loss: Floats
) -> None:
    """Set `loss`, `(2, 1)`, to the sum and the count of the corrected means' squared errors.

    `line` is the correction, which `refit` works out here.
    """
    if refit:
        _fit_line(means, times, y, line)
    total, count = 0.0, 0
    for row in range(len(y)):
        residual = y[row] - (line[0] + line[1] * means[row])
        total += residual * residual if times[row] > 0 else 0.0
        count += times[row] > 0
    loss[0, 0], loss[1, 0] = total, count


@kernel
def squared_errors(*arguments: Any) -> None:
    """Call `_sum_squared_errors` from Python."""
    _sum_squared_errors(*arguments)


@kernel
def update_means(
    trees: Trees,
    leaves: Ints,
    scored: Bools,
    origin: int,
    shift: float,
    means: Floats,
    times: Ints,
    y: Floats,
    refit: bool,
    lines: Floats,
    losses: Floats,
) -> None:
    """Add each tree to the running means of a block of rows, and note the loss after it.

    `leaves` and `scored` are `(n_trees, n_rows)`, and the block starts at their row `origin`.
    `shift` is added to the trees' values. `lines`, `(n_trees, 2)`, has the bias correction after
    each tree, which `refit` works out here.
    """
    for tree in range(len(leaves)):
        value = trees.value[trees.starts[tree] :]
        own, counted = leaves[tree, origin:], scored[tree, origin:]
        for row in range(len(means)):
            # Every row is worked out, since the processor cannot guess which ones count.
            prediction = value[uint64(max(own[row], 0))] + shift
            mean = (times[row] * means[row] + prediction) / (times[row] + 1)
            means[row] = mean if counted[row] else means[row]
            times[row] += counted[row]
        _sum_squared_errors(means, times, y, refit, lines[tree], losses[tree])


NO_CLASS = -1
"""The winner of a row that has no votes."""


@inlined
def _leader(votes: Ints, row: int, cutoff: Floats, leader: int, rival: int) -> int:
    """Return the class with more votes for its cutoff, or the first if they tie."""
    if leader == NO_CLASS:
        return rival
    lead = votes[row, leader] / cutoff[leader]
    challenge = votes[row, rival] / cutoff[rival]
    return rival if challenge > lead or (challenge == lead and rival < leader) else leader


@allocating_kernel
def first_winners(votes: Ints, cutoff: Floats) -> Ints:
    """Return each row's class, with ties going to the first."""
    winners = np.empty(len(votes), np.int32)
    for row in range(len(votes)):
        leader = int64(NO_CLASS)
        for rival in range(len(cutoff)):
            if votes[row, rival] > 0:
                leader = _leader(votes, row, cutoff, leader, rival)
        winners[row] = leader
    return winners


@kernel
def count_votes(trees: Trees, leaves: Ints, votes: Ints) -> None:
    """Add each tree's vote to `votes`, `(n_rows, n_classes)`, where a row reached a leaf."""
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(leaves.shape[1]):
            if leaves[tree, row] != NO_LEAF:
                votes[row, int(trees.value[start + leaves[tree, row]])] += 1


@kernel
def sum_shares(trees: Trees, leaves: Ints, totals: Floats) -> None:
    """Add each leaf's class shares to `totals`, `(n_rows, n_classes)`, where a row reached one."""
    for tree in range(len(leaves)):
        vectors = trees.leaf_vectors[trees.vector_starts[tree] :]
        for row in range(leaves.shape[1]):
            if leaves[tree, row] == NO_LEAF:
                continue
            leaf = trees.starts[tree] + leaves[tree, row]
            number = vector_number(trees.nodes[leaf])
            if number:
                for label in range(totals.shape[1]):
                    totals[row, label] += vectors[number - 1, label]
            else:
                totals[row, int(trees.value[leaf])] += 1


@routine
def tally_errors(winners: Ints, y: Floats, loss: Floats) -> None:
    """Count the wrong winners and all the winners in `loss`, `(2, 1 + n_classes)`.

    The first column is for all rows, and the others for the rows of each true class.
    """
    for group in range(loss.shape[1]):
        loss[0, group] = loss[1, group] = 0.0
    for row in range(len(y)):
        has_winner, group = winners[row] != NO_CLASS, 1 + uint32(y[row])
        loss[0, group] += has_winner & (winners[row] != y[row])
        loss[1, group] += has_winner
    for group in range(1, loss.shape[1]):
        loss[0, 0] += loss[0, group]
        loss[1, 0] += loss[1, group]


@kernel
def count_errors(*arguments: Any) -> None:
    """Call `tally_errors` from Python."""
    tally_errors(*arguments)


@kernel
def update_votes(
    trees: Trees,
    leaves: Ints,
    scored: Bools,
    origin: int,
    cutoff: Floats,
    votes: Ints,
    times: Ints,
    winners: Ints,
    y: Floats,
    rows: Ints,
    last: Floats,
    losses: Floats,
) -> None:
    """Add each tree's votes to a block of rows, and count the errors after it.

    `leaves` and `scored` are `(n_trees, n_rows)`, and the block starts at their row `origin`.
    `rows` is scratch space, one longer than the block. `last` is the block's loss so far.
    """
    for tree in range(len(leaves)):
        value, loss = trees.value[trees.starts[tree] :], losses[tree]
        own, counted, count = leaves[tree, origin:], scored[tree, origin:], 0
        for row in range(len(votes)):
            rows[uint32(count)] = row
            count += counted[row]
        for group in range(loss.shape[1]):
            loss[0, group], loss[1, group] = last[0, group], last[1, group]
        for i in range(count):
            row = uint32(rows[i])
            vote = int64(uint32(value[uint32(own[row])]))
            votes[row, vote] += 1
            times[row] += 1
            before = int64(winners[row])
            winners[row] = after = _leader(votes, row, cutoff, before, vote)
            if after != before and len(y):  # Few winners change, so only the change is counted.
                wrong = int64(after != y[row]) - int64((before != NO_CLASS) & (before != y[row]))
                for group in (0, 1 + int64(y[row])):
                    loss[0, group] += wrong
                    loss[1, group] += before == NO_CLASS
        last = loss
