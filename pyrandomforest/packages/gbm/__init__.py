"""R's package gbm: boosted trees for a number or for two classes."""

from pyrandomforest.packages.gbm import plots  # noqa: F401  It registers `plot` and `summary`.
