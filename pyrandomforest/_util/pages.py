"""Large arrays that are made again and again, and of which only the start is written."""

import mmap
import weakref
from collections import defaultdict

import numpy as np
from numpy.typing import DTypeLike

_HEAP_BYTES = 1 << 20


class PagePool:
    """Reuses the memory of arrays that have gone, so that the system need not clear it again.

    Each array has its own mapping, since on the heap each in turn would touch other pages.
    """

    def __init__(self) -> None:
        self._free: dict[np.dtype, list[mmap.mmap]] = defaultdict(list)

    def reserve(self, length: int, dtype: DTypeLike) -> np.ndarray:
        """Allocate for the worst case. Pages that are never written take no memory."""
        free, size = self._free[np.dtype(dtype)], length * np.dtype(dtype).itemsize
        if size <= _HEAP_BYTES:
            return np.empty(length, dtype)
        try:
            pages = free.pop()
        except IndexError:
            pages = None
        if pages is None or not size <= len(pages) <= 1.5 * size:
            pages = mmap.mmap(-1, size + size // 4, access=mmap.ACCESS_COPY)
        array: np.ndarray = np.ndarray(length, dtype, pages)
        weakref.finalize(array, free.append, pages)  # Every view of the array keeps it alive.
        return array
