"""R's package tree: one classification or regression tree, pruned and drawn."""

from pyrandomforest.companions.tree.call import tree
from pyrandomforest.companions.tree.control import tree_control
from pyrandomforest.companions.tree.drawing import text
from pyrandomforest.companions.tree.model import Tree
from pyrandomforest.companions.tree.overview import TreeSummary
from pyrandomforest.companions.tree.pruning import TreeSequence, prune_misclass, prune_tree
from pyrandomforest.companions.tree.validation import cv_tree

__all__ = [
    "Tree",
    "TreeSequence",
    "TreeSummary",
    "cv_tree",
    "prune_misclass",
    "prune_tree",
    "text",
    "tree",
    "tree_control",
]
