"""The parallel engine: R's method with exact best splits, on any number of threads.

`grower` steers. For each tree, `bags` draws the rows and `tree` splits node after node. A node's
rows become the items of a criterion (`variance` or `gini`), which `numeric` and `factors` search.
"""

from pyrandomforest.growers.parallel.grower import ParallelGrower

__all__ = ["ParallelGrower"]
