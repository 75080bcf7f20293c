"""R's caret, for forests and boosting: splitting, preprocessing, tuning and evaluating."""

# `plot` and `summary` must know caret's results, whichever of its functions was imported.
from pyrandomforest.packages.caret import comparison, plots  # noqa: F401
