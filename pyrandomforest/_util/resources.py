"""The cores, memory and optional packages that this process has, and errors for what it lacks."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's group and of each group above it, since all bind it."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 has one tree and names no controller. Version 1 has a tree for each.
            if not controllers or controller in controllers.split(","):
                tree = _MOUNT / controller if controllers else _MOUNT
                group = PurePosixPath(path.lstrip("/"))
                yield from (tree / each for each in (group, *group.parents))


def _limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files for each group that sets a limit, not "max" or -1."""
    for folder in _folders(controller):
        with suppress(OSError):
            words = [word for name in file_names for word in (folder / name).read_text().split()]
            if words and all(map(str.isdigit, words)):
                yield list(map(int, words))


@cache
def cpu_quota() -> int | None:
    """Return how many cores' worth of time the process may use, rounded up."""
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((math.ceil(time / period) for time, period in quotas), default=None)


def memory_limits() -> list[int]:
    """Return each limit on the process's memory, in bytes."""
    names = ("memory.max", "memory.limit_in_bytes")
    return [size for name in names for (size,) in _limits("memory", name)]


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


_EXTRAS = {
    "r": ("rdata", "Reading and writing R's files"),
    "sklearn": ("sklearn", "pyrandomforest.sklearn"),
    "shap": ("shap", "to_shap()"),
    "onnx": ("onnx", "to_onnx"),
    "dask": ("distributed", "Growing trees on a cluster"),
}


def require_extra(extra: str) -> None:
    """Raise ImportError, with the command that installs the extra, unless it can be imported."""
    module, purpose = _EXTRAS[extra]
    try:
        import_module(module)
    except ModuleNotFoundError as fault:
        raise ModuleNotFoundError(
            f"{purpose} needs the extra {extra!r}. In your clone of pyrandomforest, run: "
            f'pip install ".[{extra}]"',
            name=fault.name,
        ) from fault
