"""Where a kernel's machine code is kept: in the cache on disk, or in a wheel that ships it."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

SHIPPED = Path(__file__).parents[1] / "_compiled"
"""The folder of the kernels that a wheel carries. A checkout has none."""

_V3 = {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V3 |= {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
LEVELS = {
    "x86-64-v4": _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
    "x86-64-v3": _V3,
}
"""The CPUs that kernels are shipped for, the better first, with the features that each needs."""

Target = tuple[str, str, str]
"""The platform, the CPU and its features, as LLVM names them."""

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _shipped_targets(host: Target) -> list[Target]:
    """List the targets whose code this machine can run."""
    features = {name[1:] for name in host[2].split(",") if name.startswith("+")}
    return [(host[0], level, "") for level, needed in LEVELS.items() if needed <= features]


def read_entry(path: Path) -> tuple[Any, Any]:
    """Return a file's signature and machine code, or two Nones if it is missing or damaged."""
    # The last two errors mean that the class of an argument has since moved.
    with suppress(OSError, AttributeError, ImportError):
        content = path.read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return pickle.loads(payload)
    return None, None


class KernelCache(NullCache):
    """A replacement for Numba's `cache=True`. If it is damaged or unwritable, kernels just compile.

    Each signature has one file, which holds a checksum, the signature and the machine code. Numba's
    own scheme is an index of numbered files. Two processes that compile at once can take the same
    number, and the index then gives one signature the other's code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.failed_to_save = False

    @cached_property
    def cache_path(self) -> str | None:
        """The folder that Numba would choose, or None if there is nowhere to write."""
        with suppress(RuntimeError):
            return CompileResultCacheImpl(self._function).locator.get_cache_path()
        return None

    def _name(self, arguments: tuple, target: Target) -> str:
        config = numba.config
        options = config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE
        versions = numba.__version__, sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        digest = hashlib.sha256(repr((arguments, target, options, versions)).encode()).hexdigest()
        return f"{self._function.__qualname__}.{digest[:12]}.nbc"

    def _paths(self, arguments: tuple, host: Target) -> Iterator[Path]:
        for target in _shipped_targets(host):
            yield SHIPPED / self._name(arguments, target)
        # Numba passes over a folder that it cannot write to, such as one filled in an image.
        given, beside_source = CompileResultCacheImpl._locator_classes[:2]
        locator = given if numba.config.CACHE_DIR else beside_source
        name = self._name(arguments, host)
        yield Path(locator(self._function, inspect.getfile(self._function)).get_cache_path(), name)
        if self.cache_path:
            yield Path(self.cache_path, name)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it could compile with, SciPy's linear algebra included.
        # Our kernels need only its runtime, which saves a third of a second.
        rtsys.initialize(target_context)
        arguments = getattr(sig, "args", sig)
        for path in self._paths(arguments, target_context.codegen().magic_tuple()):
            stored, code = read_entry(path)
            if code is not None and stored == sig:  # Two types can print alike.
                return CompileResult._rebuild(target_context, *code)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if self.cache_path and not data.library.has_dynamic_globals:
            name = self._name(getattr(sig, "args", sig), data.codegen.magic_tuple())
            # The annotated source is only for debugging, and names the folder that it was in.
            payload = dumps((sig, data._replace(type_annotation=None)._reduce()))
            with suppress(OSError):
                Path(self.cache_path).mkdir(parents=True, exist_ok=True)
                Path(self.cache_path, name).write_bytes(hashlib.sha256(payload).digest() + payload)
                return
        self.failed_to_save = True
