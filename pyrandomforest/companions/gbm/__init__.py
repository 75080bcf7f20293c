"""R's package gbm: boosted trees for a number or for two classes."""

# Importing these two registers `plot` and `summary` for a gbm.
from pyrandomforest.companions.gbm import drawing, influence  # noqa: F401
from pyrandomforest.companions.gbm.call import gbm
from pyrandomforest.companions.gbm.model import Gbm
from pyrandomforest.companions.gbm.performance import gbm_perf

__all__ = ["Gbm", "gbm", "gbm_perf"]
