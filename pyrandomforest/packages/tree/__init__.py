"""R's package tree: one classification or regression tree, pruned and drawn."""

from pyrandomforest.packages.tree import plots  # noqa: F401  It registers `plot` for a tree.
