"""The four ways in which R compresses a file."""

import bz2
import gzip
import lzma
import os
import sys
from typing import IO, Any

from pyrandomforest._util.memory import require_memory
from pyrandomforest.storage.state import require

_MAGIC = {"gzip": b"\x1f\x8b", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0", "zstd": b"\x28\xb5\x2f\xfd"}
METHODS = list(_MAGIC)

MAX_RATIO = 1100
"""Beyond what gzip can reach, so that R's default always passes."""

_ALWAYS_UNPACKED = 1 << 26
_CHUNK = 1 << 24


def open_compressed(file: IO[bytes], method: str, mode: Any) -> Any:
    if method == "gzip":
        # With no name or time in it, one forest always gives the same file.
        return gzip.GzipFile("", mode, 6, file, mtime=0)
    if method != "zstd":
        return (bz2 if method == "bzip2" else lzma).open(file, mode)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(file, mode)


def unpack(file: IO[bytes]) -> bytes:
    """Return a file's contents, unless they are out of all proportion to its size."""
    most = max(_ALWAYS_UNPACKED, MAX_RATIO * file.seek(0, os.SEEK_END))
    file.seek(0)
    start = file.read(6)
    file.seek(0)
    method = next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)
    chunks, size = [], 0
    with file if method is None else open_compressed(file, method, "rb") as stream:
        while chunk := stream.read(_CHUNK):
            chunks.append(chunk)
            size += len(chunk)
            require(
                size <= most,
                f"it unpacks to more than {MAX_RATIO:,} times its size. If it is sound, save it "
                'again with compress = "gzip"',
            )
            require_memory(3 * size, "its contents", "Save the forest alone, with saveRDS.")
    return b"".join(chunks)
