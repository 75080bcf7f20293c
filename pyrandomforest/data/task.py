"""The kind of problem that a forest learns.

Growers import this, so it imports nothing of ours: a change to that would recompile their kernels.
"""

from enum import StrEnum


class Task(StrEnum):
    """What a forest learns. An unsupervised forest classifies rows as real or synthetic."""

    REGRESSION = "regression"
    CLASSIFICATION = "classification"
    UNSUPERVISED = "unsupervised"
    SURVIVAL = "survival"

    @property
    def classifies(self) -> bool:
        return self not in (Task.REGRESSION, Task.SURVIVAL)
