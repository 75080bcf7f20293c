"""The decorators that compile a function with Numba, and the cache of its machine code on disk.

This module extends Numba's private classes, which is why Numba has an upper bound.

Numba assembles each function by itself, and again inside each of its callers. A function that
Python never calls is needed only in the kernel that it ends up in.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types.misc import unliteral

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _SignatureFiles:
    """One file for each signature, holding a checksum, the signature and the machine code.

    Numba's own scheme is an index of numbered files. Two processes that compile at once can take
    the same number, and the index then gives one signature the other's code. Here nothing is
    shared between signatures, and a file that is cut short or half written fails its checksum.
    """

    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = Path(folder), stem

    def _path(self, key: Any) -> Path:
        described = repr((key, numba.__version__, numba.config.BOUNDSCHECK)).encode()
        return self._folder / f"{self._stem}.{hashlib.sha256(described).hexdigest()[:12]}.nbc"

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        try:
            stored_key, code = pickle.loads(payload)
        except (AttributeError, ImportError):  # The class of an argument has since moved.
            return None
        return code if stored_key == key else None  # Two types can print alike.

    def save(self, key: Any, code: Any) -> None:
        payload = dumps((key, code))
        self._path(key).write_bytes(hashlib.sha256(payload).digest() + payload)


class _Cache(FunctionCache):
    """A replacement for Numba's `cache=True`. If it is damaged or unwritable, kernels just compile.

    Before it loads machine code, Numba imports all that it could compile with, SciPy's linear
    algebra included. Our kernels need only its runtime, which saves a third of a second.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _SignatureFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._save_overload(sig, data)


class _LinkedLibrary(JITCodeLibrary):
    """LLVM code that is linked into its callers, and never made into machine code by itself."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to point at.

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnly(Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedLibrary(target.codegen(), "routine"), *rest)


Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(sys.modules["pyrandomforest"].__path__[0])
_IMPORT = re.compile(r"^from pyrandomforest\.([\w.]+) import", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ROUTINE = {"_nrt": False, "pipeline_class": _LinkOnly, "error_model": "numpy"}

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
    with suppress(RuntimeError):  # There is no writable cache directory.
        compiled._cache = _Cache(function)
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
