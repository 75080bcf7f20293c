"""Growing a tree in short steps, since Ctrl-C is heard only between the calls of a kernel."""

from collections.abc import Callable

_VALUES_PER_STEP = 1 << 22

Progress = tuple[int, int, int]
"""The next node to split, the tree's number of nodes, and its number of words of level sets."""


def grow_in_steps(grow: Callable[..., Progress], *arguments: object) -> tuple[int, int]:
    """Call `grow(*arguments, progress, n_values)` until no node is left. Return the tree's sizes.

    Each call splits nodes until it has searched `n_values` values.
    """
    node, size, words = 0, 1, 0
    while node < size:
        node, size, words = grow(*arguments, (node, size, words), _VALUES_PER_STEP)
    return size, words
