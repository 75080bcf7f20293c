"""Binary search for kernels. With `np.searchsorted`, even a cached kernel would import SciPy."""

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined


@inlined
def bisect_left(ordered: Floats, value: float) -> int:
    """Return how many of the ascending values, `(n,)`, are below `value`."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low
