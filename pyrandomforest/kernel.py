"""The decorators that compile a function with Numba."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (pyrandomforest\.[\w.]+) import", re.MULTILINE)


@cache
def _source_digest(module: str) -> str:
    """Hash a module with everything of ours that it imports."""
    path = _ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    imported = "".join(_source_digest(name) for name in _IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:12]


class _Cache(FunctionCache):
    """What `cache=True` installs, less a third of a second at start-up.

    Before it loads machine code, Numba imports all that it could compile with, SciPy's linear
    algebra included. Our kernels need only its runtime, and compiling still imports the rest.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    # Numba names the cache file after the function and watches only the function's own file,
    # so it would go on running old code after a callee elsewhere changed.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # There is no writable cache directory.
        compiled._cache = _Cache(function)
    return compiled


_INNER = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def routine(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither makes nor returns an array.

    It counts no references, which would otherwise cost an atomic operation per array per call.
    Calling one from Python crashes the interpreter.
    """
    return numba.njit(_nrt=False, **_INNER)(function)


def inlined(function: Function) -> Function:
    """Compile a `routine` small or hot enough to be merged into its callers."""
    return numba.njit(_nrt=False, forceinline=True, **_INNER)(function)


class _CompileNotice(event.Listener):
    """Says once, in a terminal, why the first call is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("pyrandomforest.")
        if ours and not self.said and sys.stderr is not None and sys.stderr.isatty():
            self.said = True
            print("pyrandomforest: compiling for first use ...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
