"""The parallel engine: R's method with exact best splits, on any number of threads.

Start at `grower`. For each tree, `sampling` draws the rows and `tree` splits node after node.
`numeric` and `factors` search a node's columns, and a `split_rule` scores the splits. `plan`
chooses which of these pieces a fit needs.
"""
