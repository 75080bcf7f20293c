"""Refusing, before the work starts, a result that cannot fit in memory."""

import os
from contextlib import suppress

import numpy as np

from pyrandomforest._util.cgroups import memory_limits

_ALWAYS_FITS = 1 << 26


def _fits(size: int) -> bool:
    limits = memory_limits()
    with suppress(AttributeError, ValueError):  # Windows has no sysconf, but does not overcommit.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    try:
        np.empty(size, np.uint8)  # Touches no page, but meets a cap on the address space.
    except (MemoryError, ValueError):
        return False
    return all(size <= limit for limit in limits)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise if this process cannot have `size` bytes."""
    if size > _ALWAYS_FITS and not _fits(int(size)):
        raise ValueError(
            f"{what} would need {size / 1e9:,.1f} GB, more memory than this process can have. "
            f"{remedy}"
        )
