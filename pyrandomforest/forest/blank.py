"""A forest of no trees, with an empty place for each result that is wanted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.importances import Permutations
from pyrandomforest.forest.scores import NO_CORRECTION, Means, Rows, Scores, Votes
from pyrandomforest.memory import require_memory
from pyrandomforest.trees.proximity import require_proximity_memory
from pyrandomforest.trees.store import TreeStore


class Wanted(NamedTuple):
    trees: bool
    inbag: bool
    permutations: bool
    local: bool
    proximity: bool
    line: bool

    @classmethod
    def like(cls, fitted: Fitted) -> "Wanted":
        return cls(*(getattr(fitted, part) is not None for part in cls._fields))


def blank(model: Fitted, rows: Rows, test: Rows | None, wanted: Wanted, ntree: int) -> Fitted:
    """Take the schema and settings of `model`. `ntree` is how many trees are to come."""
    assert rows.y is not None
    width, real, tested = len(model.purity), len(rows.index), 0 if test is None else len(test)
    require_memory(
        20 * (len(rows) + tested) * model.classes,
        f"The votes of {real + tested:,} rows for {model.classes:,} classes",
        "Use fewer classes. If the response is a quantity, make it numeric.",
    )
    if wanted.proximity:
        require_proximity_memory(real + tested, real + tested, ntree)

    def scores(of: Rows) -> Scores:
        return Votes.of(of, model.cutoff) if model.classes else Means.of(of, model.center)

    permutations = None
    if wanted.permutations:
        variance = 1.0 if model.classes else float(np.var(rows.y))
        permutations = Permutations.of(width, model.classes, variance)
    test_proximity = wanted.proximity and test is not None
    return replace(
        model,
        ntree=0,
        runs=(),
        purity=np.zeros(width),
        trees=TreeStore(0).finish() if wanted.trees else None,
        oob=scores(rows),
        test=None if test is None else scores(test),
        masks=np.empty((0, -(-len(rows) // 8)), np.uint8),
        inbag=np.empty((0, len(rows)), np.int32) if wanted.inbag else None,
        permutations=permutations,
        local=np.zeros((width, len(rows))) if wanted.local else None,
        proximity=np.zeros((real, real)) if wanted.proximity else None,
        test_proximity=np.zeros((tested, tested + real)) if test_proximity else None,
        line=np.array(NO_CORRECTION) if wanted.line else None,
    )
