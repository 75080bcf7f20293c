"""The decorators that compile a function with Numba."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.types.misc import unliteral

from pyrandomforest._util.compiler import KernelCompiler, RoutineCompiler, jit_enabled
from pyrandomforest._util.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: dict[str, Any] = {}
"""Each function with machine code of its own that has been imported, by the name of its files."""

_PACKAGE = Path(sys.modules["pyrandomforest"].__path__[0])
_IMPORT = re.compile(r"^from pyrandomforest\.([\w.]+) import", re.MULTILINE)
_NO_COMPILED_CODE = {
    f"_util.{name}" for name in ("arguments", "kernel_cache", "messages", "resources", "threads")
}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ROUTINE = {"_nrt": False, "pipeline_class": RoutineCompiler, "error_model": "numpy"}

INLINED = _ROUTINE | {"forceinline": True}
"""The options that make one of Numba's overloads `inlined`."""


def _source_file(module: str) -> Path:
    path = _PACKAGE.joinpath(*module.split("."))
    # A folder that holds only a stale __pycache__ is no package.
    return path / "__init__.py" if (path / "__init__.py").exists() else path.with_suffix(".py")


@cache
def source_digest(path: Path) -> str:
    """Hash a module with everything of ours that it imports, and that kernels could call."""
    source = path.read_text(encoding="utf-8")
    names = [name for name in _IMPORT.findall(source) if name not in _NO_COMPILED_CODE]
    imported = "".join(source_digest(_source_file(name)) for name in names)
    return hashlib.sha256((source + imported).encode()).hexdigest()[:12]


def _njit(function: Function, **options: Any) -> Any:
    with jit_enabled():
        return numba.njit(**_OPTIONS | options)(function)


def cached(function: Function, source: Callable[..., Any], **options: Any) -> Function:
    """Compile a function to machine code that is kept on disk, and named after `source`."""
    # The cache file has the same name, so a change to the source or a callee makes a new one.
    digest = source_digest(Path(source.__code__.co_filename))
    function.__qualname__ = f"{source.__name__}_{digest}"
    compiled = _njit(function, pipeline_class=KernelCompiler, **options)
    compiled._cache = KernelCache(function)
    KERNELS[function.__qualname__] = compiled
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that Python can call. It runs without the GIL and is cached on disk.

    It can neither make nor return an array, since it counts no references. Counting would cost
    an atomic operation for each array that a loop slices or passes on.
    """
    return cached(function, function, nogil=True, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """Compile a `kernel` that makes or returns arrays, and so counts references."""
    return cached(function, function, nogil=True, _nrt=True)


def _called_from_kernels(function: Function, options: dict[str, Any]) -> Function:
    source_digest(Path(function.__code__.co_filename))  # The file may change once it is imported.
    compiled = _njit(function, no_cpython_wrapper=True, **options)
    # Numba would compile it again for each constant, such as the 0 that a counter starts from.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template([*map(unliteral, kinds)], named)
    return compiled


def routine(function: Function) -> Function:
    """Compile a `kernel` that only kernels call. Calling one from Python crashes it."""
    return _called_from_kernels(function, _ROUTINE)


def inlined(function: Function) -> Function:
    """Compile a `routine` small or hot enough to be merged into its callers."""
    return _called_from_kernels(function, INLINED)
