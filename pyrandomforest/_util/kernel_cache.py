"""Keeping compiled kernels on disk. A cache that is damaged or unwritable only costs a compile.

This module and `linking` use Numba's private classes, which is why Numba has an upper bound.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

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
    """What `cache=True` installs, with other files, and a third of a second less at start-up.

    Before it loads machine code, Numba imports all that it could compile with, SciPy's linear
    algebra included. Our kernels need only its runtime, and compiling still imports the rest.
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


def enable_cache(dispatcher: Any) -> None:
    """Make a function from `numba.njit` keep its machine code on disk, if it can."""
    with suppress(RuntimeError):  # There is no writable cache directory.
        dispatcher._cache = _Cache(dispatcher.py_func)
