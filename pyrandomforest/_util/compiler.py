"""Numba's compiler, changed so that it does each piece of work once.

Numba optimises and assembles each function by itself, and again inside each of its callers. Here a
function that Python never calls is only simplified, until it is linked into a kernel.

This module extends Numba's private classes, which is why Numba has an upper bound.
"""

import gc
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic


class _RoutineLibrary(JITCodeLibrary):
    """LLVM code that is linked into kernels, and never made into machine code by itself."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to point at.

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    """A kernel, with a private copy of every routine that it reaches."""

    def finalize(self) -> None:
        reached = dict.fromkeys(_reached(self))
        routines = [library for library in reached if isinstance(library, _RoutineLibrary)]
        self._linking_libraries = [library for library in reached if library not in routines]
        for library in routines:
            self._final_module.link_in(library._final_module, preserve=True)
        for library in routines:
            for function in library.get_defined_functions():
                self.get_function(function.name).linkage = "internal"
        super().finalize()


def _reached(library: JITCodeLibrary) -> Iterator[JITCodeLibrary]:
    """Yield what a library calls, and whatever its routines call in turn."""
    for callee in dict.fromkeys(library._linking_libraries):
        yield callee
        if isinstance(callee, _RoutineLibrary):
            yield from _reached(callee)


_NEEDLESS_PASSES = {
    *("with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function"),
    *("inline_inlinables", "find_literally", "literal_unroll", "LiteralPropagation"),
    *("nopython_rewrites", "Rewrite dynamic raises"),
}
"""Numba's passes for what kernels never have, such as nested functions and array expressions."""


def _extreme(beats: Callable[[Any, Any], bool]) -> Any:
    """Make Python's `min` or `max` of two numbers, as two instructions."""

    def typer(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            compare = context.get_function(beats, numba.boolean(kind, kind))
            return builder.select(compare(builder, values[::-1]), *values[::-1])

        return kind(kind, kind), lower

    return intrinsic(typer)


_BUILT_INS = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}
"""Numba would compile its own as whole functions, for each pair of types."""


class _Compiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        names = _BUILT_INS | func.__globals__
        own = FunctionType(func.__code__, names, None, func.__defaults__, func.__closure__)
        return super().compile_extra(update_wrapper(own, func))

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [own for own in pipeline.passes if own[0].name() not in _NEEDLESS_PASSES]
        return [pipeline]


class RoutineCompiler(_Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _RoutineLibrary(target.codegen(), "routine"), *rest)


class KernelCompiler(_Compiler):
    """The `pipeline_class` of a function that has machine code of its own."""

    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        _announce_compiling()
        with jit_enabled(), _collector_paused():
            return super().compile_extra(func)


@contextmanager
def jit_enabled() -> Iterator[None]:
    """Suspend `NUMBA_DISABLE_JIT`, since kernels use instructions that Python cannot run."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes millions of objects, which Python would keep searching for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _announce_compiling() -> None:
    """Say once, in a terminal, why the first call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("pyrandomforest: compiling for first use ...", file=sys.stderr)
