"""How R picks the best of some scores, and the draws that this takes.

Each entrant that equals or beats the best so far costs one draw. One that beats it takes the lead
whatever it draws. One that equals it takes the lead if it draws below 1 / t, where the count t goes
up by one with each draw and starts again with each new best.
"""

from typing import NamedTuple

import numpy as np

from pyrandomforest.arrays import Floats
from pyrandomforest.kernel import inlined
from pyrandomforest.random.twister import State, skip, uniform

OLD_RELEASE = "4.6-12"
NOBODY = -1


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
def contest(state: State, rule: TieRule, scores: Floats, best: float) -> tuple[int, float]:
    """Return the last entrant to take the lead, if any does, and the best score."""
    # Only ties with the final best can matter, so the draws before it are merely counted.
    leader, draws, idle_draws = NOBODY, 0, 0
    for entrant in range(len(scores)):
        score = scores[entrant]
        draws += score >= best
        ahead = score > best
        leader = entrant if ahead else leader
        idle_draws = draws if ahead else idle_draws
        best = score if ahead else best
    if rule.drawn:
        skip(state, idle_draws)
        entrant, count = leader, rule.start + (leader != NOBODY)
        while draws > idle_draws:
            entrant += 1
            if scores[entrant] == best:
                draws, count = draws - 1, count + 1
                if uniform(state) < (np.float32(1 / count) if rule.single else 1 / count):
                    leader = entrant
    return leader, best
