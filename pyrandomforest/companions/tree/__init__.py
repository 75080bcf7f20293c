"""R's package tree: one classification or regression tree, pruned and drawn."""

# Importing these two registers `plot` and `summary` for a tree.
from pyrandomforest.companions.tree import drawing, overview  # noqa: F401
