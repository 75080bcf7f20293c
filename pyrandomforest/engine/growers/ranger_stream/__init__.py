"""The grower that makes ranger's draws, and so grows ranger's trees bit for bit.

Each tree has a generator of its own, so the trees grow on any number of threads. Two splits can tie
but for rounding, so sums here run in ranger's order.
"""
