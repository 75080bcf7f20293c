"""Leaving out machine code that nothing would run, which shortens the wait at first use.

Numba assembles each function by itself, and again inside each of its callers. A function that
Python never calls is needed only in the kernel that it ends up in.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedLibrary(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to point at.

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnly(Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedLibrary(target.codegen(), "routine"), *rest)
