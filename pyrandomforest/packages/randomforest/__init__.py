"""R's package randomForest."""

# Importing this registers `plot` for a forest.
from pyrandomforest.packages.randomforest import plots  # noqa: F401
