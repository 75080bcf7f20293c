"""Sorting every lane of keys at once, with a bitonic network."""

from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.lanes import greater, lesser
from pyrandomforest.engine.growers.parallel.rows import Rows, load, network, store
from pyrandomforest.engine.growers.parallel.samples import PADDING

BLOCK = 8
"""How many keys are sorted in registers. An array of keys needs this many spare rows."""

# fmt: off
_sort_block = network([
    (0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7), (0, 1), (2, 3), (4, 5), (6, 7),
    (2, 4), (3, 5), (1, 4), (3, 6), (1, 2), (3, 4), (5, 6),
])
# fmt: on
_merge_block = network([(i, i + step) for step in (4, 2, 1) for i in range(BLOCK) if not i & step])


@inlined
def _order(keys: Rows, low: int, high: int) -> None:
    a, b = load(keys, low), load(keys, high)
    store(keys, low, lesser(a, b))
    store(keys, high, greater(a, b))


@routine
def sort_keys(keys: Rows, count: int) -> None:
    """Sort the first `count` rows of `keys`, `(n_keys, n_lanes)`, in each lane separately."""
    for offset in range(BLOCK):
        store(keys, count + offset, PADDING)
    blocks = (count + BLOCK - 1) // BLOCK
    for block in range(blocks):
        _sort_block(keys, block * BLOCK)
    # Every pair puts its lesser key first, so pairs that reach past the last block can be left out.
    run = 1
    while run < blocks:
        for block in range(run, blocks):
            if block & run:
                mirror = block ^ (2 * run - 1)
                for offset in range(BLOCK):
                    _order(keys, mirror * BLOCK + BLOCK - 1 - offset, block * BLOCK + offset)
        step = run >> 1
        while step:
            for block in range(step, blocks):
                if block & step:
                    for offset in range(BLOCK):
                        _order(keys, (block - step) * BLOCK + offset, block * BLOCK + offset)
            step >>= 1
        for block in range(blocks):
            _merge_block(keys, block * BLOCK)
        run *= 2
