"""The decorators that compile a function with Numba.

Numba assembles each function by itself, and again inside each of its callers. A function that
Python never calls is needed only in the kernel that it ends up in.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types.misc import unliteral

from pyrandomforest._util.kernel_cache import enable_cache


class _LinkedLibrary(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to point at.

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnly(Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedLibrary(target.codegen(), "routine"), *rest)


Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(sys.modules["pyrandomforest"].__path__[0])
_IMPORT = re.compile(r"^from pyrandomforest\.([\w.]+) import", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ROUTINE = {"_nrt": False, "pipeline_class": LinkOnly, "error_model": "numpy"}

INLINED = _ROUTINE | {"forceinline": True}
"""The options that make one of Numba's overloads `inlined`."""


def _source_file(module: str) -> Path:
    path = _PACKAGE.joinpath(*module.split("."))
    # A folder that holds only a stale __pycache__ is no package.
    return path / "__init__.py" if (path / "__init__.py").exists() else path.with_suffix(".py")


@cache
def _source_digest(path: Path) -> str:
    """Hash a module with everything of ours that it imports."""
    source = path.read_text(encoding="utf-8")
    imported = "".join(_source_digest(_source_file(name)) for name in _IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:12]


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Suspend `NUMBA_DISABLE_JIT`, since kernels use instructions that Python cannot run."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@cache
def _announce_compiling() -> None:
    """Say once, in a terminal, why the first call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("pyrandomforest: compiling for first use ...", file=sys.stderr)


class _KernelCompiler(Compiler):
    """The `pipeline_class` of a function that Python calls. Its callees are compiled within it."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        _announce_compiling()
        with _jit_enabled():
            return super().compile_extra(func)


def _njit(function: Function, **options: Any) -> Any:
    with _jit_enabled():
        return numba.njit(**_OPTIONS | options)(function)


def _called_from_python(function: Function, allocates: bool) -> Function:
    # The cache file is named after the function, so a change to it or a callee makes a new one.
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename))
    compiled = _njit(function, nogil=True, _nrt=allocates, pipeline_class=_KernelCompiler)
    enable_cache(compiled)
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk.

    It can neither make nor return an array, since it counts no references. Counting would cost
    an atomic operation for each array that a loop slices or passes on.
    """
    return _called_from_python(function, allocates=False)


def allocating_kernel(function: Function) -> Function:
    """Compile a `kernel` that makes or returns arrays, and so counts references."""
    return _called_from_python(function, allocates=True)


def _called_from_kernels(function: Function, options: dict[str, Any]) -> Function:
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
