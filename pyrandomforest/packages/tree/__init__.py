"""R's package tree: one classification or regression tree, pruned and drawn."""

# Importing these two registers `plot` and `summary` for a tree.
from pyrandomforest.packages.tree import drawing, model as overview  # noqa: F401
