"""R's package gbm: boosted trees for a number or for two classes."""

# Importing these two registers `plot` and `summary` for a gbm.
from pyrandomforest.packages.gbm import plots as drawing, plots as influence  # noqa: F401
