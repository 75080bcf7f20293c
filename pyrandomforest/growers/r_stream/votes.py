"""R's two ways to pick a row's class, each of which draws to break ties."""

import numpy as np

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.growers.r_stream.contest import NOBODY, TieRule, class_rule, contest
from pyrandomforest.kernel import kernel
from pyrandomforest.random.generator import Stream
from pyrandomforest.random.twister import State, uniform


def draw_winners(stream: Stream, votes: Ints, cutoff: Floats) -> Ints:
    """Pick each row's class by its share of the votes over the cutoff.

    A row without votes gets -1 and makes no draw.
    """
    winners = np.empty(len(votes), np.int32)
    rule = class_rule(stream.release, single=False)
    _vote(stream.state, rule, votes, cutoff, np.empty(len(cutoff)), winners)
    return winners


@kernel
def _vote(
    state: State, rule: TieRule, votes: Ints, cutoff: Floats, scores: Floats, winners: Ints
) -> None:
    for row in range(len(votes)):
        total = 0
        for label in range(len(scores)):
            total += votes[row, label]
        winners[row] = NOBODY
        if total > 0:
            for label in range(len(scores)):
                scores[label] = votes[row, label] / total / cutoff[label]
            winners[row] = contest(state, rule, scores, 0.0)[0]


def draw_largest(stream: Stream, scores: Floats) -> Ints:
    """Pick each row's largest entry as R's `max.col` does, taking near ties for ties.

    A row that holds a NaN gets -1 and makes no draw.
    """
    scores = np.require(scores, np.float64, ["C", "W"])
    complete = ~np.isnan(scores).any(axis=1)
    largest = np.abs(scores).max(axis=1, initial=0, where=np.isfinite(scores))
    winners = np.full(len(scores), NOBODY, np.int32)
    _walk_rows(stream.state, scores, np.flatnonzero(complete), 1e-5 * largest, winners)
    return winners


@kernel
def _walk_rows(
    state: State, scores: Floats, rows: np.ndarray, tolerance: Floats, winners: Ints
) -> None:
    for row in rows:
        winners[row], best, count = 0, scores[row, 0], 1
        for column in range(1, scores.shape[1]):
            score = scores[row, column]
            if score > best + tolerance[row]:
                winners[row], best, count = column, score, 1
            elif score >= best - tolerance[row]:
                count += 1
                if count * uniform(state) < 1:
                    winners[row] = column
