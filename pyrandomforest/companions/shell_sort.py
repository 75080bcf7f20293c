"""The unstable sort of tree and gbm. Their sums, and so their digits, follow its order of ties."""

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import routine


@routine
def shell_sort(keys: Floats, items: Longs, count: int) -> None:
    """Sort the first `count` keys, moving the items with them."""
    stride = 1
    while stride <= count // 9:
        stride = 3 * stride + 1
    while stride > 0:
        for first in range(stride, count):
            key, item, place = keys[first], items[first], first
            while place >= stride and keys[place - stride] > key:
                keys[place], items[place] = keys[place - stride], items[place - stride]
                place -= stride
            keys[place], items[place] = key, item
        stride //= 3
