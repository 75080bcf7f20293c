"""The results of a forest, each built up as its trees arrive."""

from pyrandomforest.engine.accumulators.errors import OutOfBag, OutOfBagShares, TestErrors
from pyrandomforest.engine.accumulators.importance import (
    ImpurityDecrease,
    LocalImportance,
    PermutationImportance,
)
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.forest import Accumulator

ACCUMULATORS: tuple[type[Accumulator], ...] = (
    *(KeptTrees, InBag, OutOfBag, TestErrors, OutOfBagShares, TrainingLeaves),
    *(ImpurityDecrease, PermutationImportance, LocalImportance, Proximity),
)
"""Every result that a forest can keep, in the order of their visits. One may read an earlier."""
