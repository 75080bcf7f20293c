"""The parallel engine: R's method with exact best splits, on any number of threads.

Start at `grower`. For each tree, `bags` draws the rows and `tree` splits node after node. `numeric`
and `factors` search a node's columns, and `variance` or `gini` scores the splits. `writing` puts
the tree in the forest's format.
"""

from pyrandomforest.engine.growers.parallel.grower import ParallelGrower

__all__ = ["ParallelGrower"]
