"""How R picks the best split or class, and the random draws that it makes to break ties.

In `choose_best`, each score that equals or beats the best so far costs one draw. One that beats it
wins whatever it draws. One that equals it wins if it draws below 1 / t, where the count t goes up
by one with each draw and starts again with each higher score.
"""

from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.references import by_reference
from pyrandomforest.rbase.generator import State, skip, uniform
from pyrandomforest.rbase.random import Stream

OLD_RELEASE = "4.6-12"
NO_WINNER = -1


class TieRule(NamedTuple):
    drawn: bool
    """If not, the first of equal scores wins, and nothing draws."""
    start: int
    """The count t before any draw."""
    single: bool
    """Whether 1 / t is rounded to a 32-bit float."""


def regression_rule(release: str) -> TieRule:
    return TieRule(release != OLD_RELEASE, 1, False)


def class_rule(release: str, single: bool) -> TieRule:
    return TieRule(True, 0 if release == OLD_RELEASE else 1, single)


@inlined
def choose_best(state: State, rule: TieRule, scores: Floats, best: float) -> tuple[int, float]:
    """Return the index of the score that replaces `best`, or `NO_WINNER`, and the best score."""
    # Only ties with the final best can matter, so the draws before it are merely counted.
    winner, draws, idle_draws = NO_WINNER, 0, 0
    for candidate in range(len(scores)):
        score = scores[candidate]
        draws += score >= best
        ahead = score > best
        winner = candidate if ahead else winner
        idle_draws = draws if ahead else idle_draws
        best = score if ahead else best
    if rule.drawn:
        skip(state, idle_draws)
        candidate, count = winner, rule.start + (winner != NO_WINNER)
        while draws > idle_draws:
            candidate += 1
            if scores[candidate] == best:
                draws, count = draws - 1, count + 1
                if uniform(state) < (np.float32(1 / count) if rule.single else 1 / count):
                    winner = candidate
    return winner, best


def draw_winners(stream: Stream, votes: Ints, cutoff: Floats) -> Ints:
    """Pick each row's class by its share of the votes over the cutoff.

    `votes` is `(n_rows, n_classes)`. A row without votes gets -1 and makes no draw.
    """
    winners = np.empty(len(votes), np.int32)
    rule = class_rule(stream.release, single=False)
    _draw_winners(stream.state, by_reference(rule), votes, cutoff, np.empty(len(cutoff)), winners)
    return winners


@inlined
def draw_row_winners(
    state: State, rule: TieRule, votes: Ints, cutoff: Floats, scores: Floats, winners: Ints
) -> None:
    """Do the work of `draw_winners`. `scores`, `(n_classes,)`, is scratch space."""
    for row in range(len(votes)):
        total = 0
        for label in range(len(scores)):
            total += votes[row, label]
        winners[row] = NO_WINNER
        if total > 0:
            for label in range(len(scores)):
                scores[label] = votes[row, label] / total / cutoff[label]
            winners[row] = choose_best(state, rule, scores, 0.0)[0]


@kernel
def _draw_winners(*arguments: Any) -> None:
    """Call `draw_row_winners` from Python. A kernel that a piece calls is slower to compile."""
    draw_row_winners(*arguments)


def draw_largest(stream: Stream, scores: Floats) -> Ints:
    """Pick each row's largest entry as R's `max.col` does, taking near ties for ties.

    `scores` is `(n_rows, n_classes)`. A row that holds a NaN gets -1 and makes no draw.
    """
    scores = np.require(scores, np.float64, ["C", "W"])
    complete = ~np.isnan(scores).any(axis=1)
    largest = np.abs(scores).max(axis=1, initial=0, where=np.isfinite(scores))
    winners = np.full(len(scores), NO_WINNER, np.int32)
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
