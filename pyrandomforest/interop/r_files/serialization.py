"""R's serialization format: unpacking it, writing it, and parsing it with the rdata package.

A formula keeps the environment that it was written in, so a forest's file can hold any object of
R's. They are all parsed, since what follows them cannot be found otherwise, and none is run.
"""

import bz2
import gzip
import lzma
import os
import re
import struct
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from rdata.parser import CharFlags, RObject, RObjectInfo, RObjectType
from rdata.parser._ascii import ParserASCII
from rdata.parser._binary import ParserBinary
from rdata.parser._parser import BYTECODE_SPECIAL_SET, Parser
from rdata.parser._xdr import ParserXDR

from pyrandomforest._util.resources import require_memory
from pyrandomforest.interop.r_files.values import Source, Value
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


_R_3_5 = 0x030500
_MAX_SYMBOL_BYTES = 10_000
_HAS_CLASS, _HAS_ATTRIBUTES, _HAS_TAG = 1 << 8, 1 << 9, 1 << 10
_VECTORS = {"b": RObjectType.LGL, "i": RObjectType.INT, "f": RObjectType.REAL}
NA_INTEGER = -(2**31)


@dataclass
class Built:
    """An object to write: its parts in the file's order. Arrays are converted as they go out."""

    parts: list["bytes | np.ndarray | Built"]


def _integers(*values: int) -> bytes:
    return struct.pack(f">{len(values)}i", *values)


NULL = Built([_integers(RObjectType.NILVALUE.value)])
BASE_ENVIRONMENT = Built([_integers(RObjectType.BASEENV.value)])


def _string(text: str | None) -> bytes:
    if text is None:  # NA
        return _integers(RObjectType.CHAR.value, -1)
    if "\0" in text:
        raise ValueError(f"R cannot hold the text {text!r:.60}, which has a null character.")
    encoding, data = CharFlags.ASCII if text.isascii() else CharFlags.UTF8, text.encode()
    return _integers(encoding.value << 12 | RObjectType.CHAR.value, len(data)) + data


def symbol(name: str) -> Built:
    if not 0 < len(name.encode()) <= _MAX_SYMBOL_BYTES:
        raise ValueError(f"R cannot hold the name {name!r:.60}: it is empty or too long.")
    return Built([_integers(RObjectType.SYM.value), _string(name)])


def _pairlist(items: Iterable[tuple[str, Any]]) -> Built:
    cell, parts = RObjectType.LIST.value, list[Any]()
    for tag, item in items:
        parts += [_integers(cell | _HAS_TAG), symbol(tag)] if tag else [_integers(cell)]
        parts.append(build(item))
    return Built([*parts, NULL])


def _object(kind: RObjectType, contents: list[Any], attributes: Mapping[str, Any]) -> Built:
    """Build an object, with those of the attributes that are not None."""
    flags, given = kind.value, {name: each for name, each in attributes.items() if each is not None}
    if given:
        flags |= _HAS_ATTRIBUTES | _HAS_CLASS * ("class" in given)
        listed = _pairlist(given.items())
        contents = [listed, *contents] if kind is RObjectType.LANG else [*contents, listed]
    return Built([_integers(flags), *contents])


def call(function: str, /, *arguments: Any, with_attributes: Any = None, **named: Any) -> Built:
    items = [*(("", each) for each in arguments), *named.items()]
    return _object(RObjectType.LANG, [symbol(function), _pairlist(items)], with_attributes or {})


def build(value: Any, attributes: Mapping[str, Any] | None = None) -> Built:
    """Make NULL of None, a list of a dict or tuple, text of a list, and a vector of numbers."""
    if value is None or isinstance(value, Built):
        return NULL if value is None else value
    attributes = attributes or {}
    if isinstance(value, dict):
        return build(tuple(value.values()), {"names": list(value), **attributes})
    if isinstance(value, tuple):
        return _object(RObjectType.VEC, [_integers(len(value)), *map(build, value)], attributes)
    if isinstance(value, str | list):
        texts = [value] if isinstance(value, str) else value
        strings = b"".join(map(_string, texts))
        return _object(RObjectType.STR, [_integers(len(texts)), strings], attributes)
    array = np.asarray(value)
    attributes = {"dim": np.array(array.shape) if array.ndim > 1 else None, **attributes}
    return _object(_VECTORS[array.dtype.kind], [_integers(array.size), array], attributes)


def write(file: IO[bytes], built: Built) -> None:
    """Write an object without recursion, since a sum nests as deep as it is long."""
    file.write(b"X\n" + _integers(3, _R_3_5, _R_3_5, len("UTF-8")) + b"UTF-8")
    pending = built.parts[::-1]
    while pending:
        part = pending.pop()
        if isinstance(part, Built):
            pending += reversed(part.parts)
        elif isinstance(part, np.ndarray):
            file.write(part.astype(">f8" if part.dtype.kind == "f" else ">i4", "F").ravel("F").data)
        else:
            file.write(part)


_START = re.compile(rb"(RD[XAB][23]\r?\n)?([XAB])\r?\n")
_BYTECODE = {kind.value for kind in BYTECODE_SPECIAL_SET}
_CELLS = {RObjectType[name].value for name in ("LIST", "LANG", "CLO", "PROM", "DOT")}
_WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 23, 24, 247, 248, 250, 252
_DAMAGED = "it is cut short or damaged"


def _parsed(kind: RObjectType = RObjectType.ANY, value: Any = None) -> RObject:
    """Make an object of rdata's. By default it stands for one that no forest needs."""
    return RObject(RObjectInfo(kind, False, False, False, 0, 0), value, None, None)


class _BoundedParser(Parser):
    """Parses the objects that rdata 1.1 cannot read, reads by recursion or reads slowly."""

    def __init__(self, data: bytes, packed_size: int) -> None:
        super().__init__(data, expand_altrep=False, altrep_constructor_dict={})
        self._size, self._peeked = len(data), list[int]()
        # An object takes some hundreds of bytes here, and can take a hundredth of one in a file.
        self._objects_left = 1_000_000 + 2 * packed_size

    def parse_int(self) -> int:
        return self._peeked.pop() if self._peeked else self._next_int()

    def _next_int(self) -> int:
        return super().parse_int()

    def _peek(self) -> int:
        self._peeked.append(self.parse_int())
        return self._peeked[-1]

    def _length(self, length: int) -> int:
        require(length != -1, "it holds a vector of over 2**31 values. Save the forest alone")
        require(0 <= length <= self._size, _DAMAGED)
        return length

    def _parse_array_values(self, dtype: Any, length: int) -> Any:
        values = super()._parse_array_values(dtype, self._length(length))
        require(len(values) == length, _DAMAGED)
        return values

    def _parse_bytecode(self, references: Any, repeats: Any = None) -> Any:
        if repeats is None:
            self._count(self._length(self._peek()))
        return super()._parse_bytecode(references, repeats)

    def _count(self, objects: int) -> None:
        self._objects_left -= objects
        require(self._objects_left >= 0, "it holds too many objects. Save the forest alone")

    def parse_R_object(
        self, references: Any = None, repeats: Any = None, info_int: Any = None
    ) -> Any:
        references = [] if references is None else references
        self._count(1)
        if info_int in _BYTECODE:
            return super().parse_R_object(references, repeats, info_int)
        kind = self._peek() & 0xFF
        if kind in _CELLS:
            return self._cells(references)
        if kind not in (RObjectType.STR.value, _WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE):
            if kind in (_BASE_NAMESPACE, _UNBOUND):
                self.parse_int()
                return _parsed()
            # Byte code inside this object has repeats of its own, which rdata would not read.
            return super().parse_R_object(references)
        flags, result = self.parse_int(), _parsed()
        if kind == RObjectType.STR.value:
            result = _parsed(RObjectType.STR, self._strings())
        elif kind == _RAW:
            self._skip_bytes(self._length(self.parse_int()))
        else:
            references.append(result)
            if kind != _WEAK_REFERENCE:
                self.parse_int()
                self._strings()
        if flags & _HAS_ATTRIBUTES:
            result.attributes = self.parse_R_object(references)
        return result

    def _skip_bytes(self, count: int) -> None:
        self.parse_string(count)

    def _strings(self) -> list[tuple[int, bytes | None]]:
        """Return each string's flags and bytes. Equal ones share their memory."""
        strings, seen = [], dict[Any, Any]()
        for _ in range(self._length(self.parse_int())):
            flags, length = self.parse_int(), self.parse_int()
            require(flags & 0xFF == RObjectType.CHAR.value and length >= -1, _DAMAGED)
            string = flags >> 12, None if length == -1 else self.parse_string(length)
            strings.append(seen.setdefault(string, string))
        return strings

    def _cells(self, references: list[RObject]) -> RObject:
        """Read linked cells without recursion: `y ~ .` nests as deep as the table is wide."""
        unfinished: list[RObject] = []
        while True:
            if (kind := self._peek() & 0xFF) in _CELLS:
                self._count(1)
                flags, cell = self.parse_int(), _parsed(RObjectType(kind), [])
                if flags & _HAS_ATTRIBUTES:
                    cell.attributes = self.parse_R_object(references)
                if flags & _HAS_TAG:
                    cell.tag = self.parse_R_object(references)
                unfinished.append(cell)
                continue
            unfinished[-1].value.append(self.parse_R_object(references))
            while len(unfinished[-1].value) == 2:
                finished = unfinished.pop()
                if not unfinished:
                    return finished
                unfinished[-1].value.append(finished)


class _Xdr(_BoundedParser, ParserXDR):
    def _next_int(self) -> int:
        word = self.file.read(4)
        require(len(word) == 4, _DAMAGED)
        return int.from_bytes(word, signed=True)


class _Ascii(_BoundedParser, ParserASCII):
    def _skip_bytes(self, count: int) -> None:
        for _ in range(count):
            require(self._readline(), _DAMAGED)


class _Native(_BoundedParser, ParserBinary):
    pass


def parse(file: IO[bytes], encoding: str | None = None) -> tuple[Value, bool]:
    """Return a file's object, and whether `save` wrote it, which makes it a list of objects."""
    packed_size = file.seek(0, os.SEEK_END)
    data = unpack(file)
    start = _START.match(data)
    if start is None:
        hint = ". For a file that save() wrote here, use load()" if data.startswith(b"PK") else ""
        raise ValueError(f"it was not written by R's saveRDS or save{hint}")
    data = data[start.end() :]
    parser = {b"X": _Xdr, b"A": _Ascii, b"B": _Native}[start[2]](data, packed_size)
    try:
        parsed = parser.parse_all()
        parser.check_complete()
    except (AssertionError, LookupError, NotImplementedError, TypeError) as fault:
        raise ValueError(_DAMAGED) from fault
    except RecursionError:
        raise ValueError("its objects are nested too deeply. Save the forest alone") from None
    source = Source(encoding or parsed.extra.encoding, len(data))
    return Value(parsed.object, source), start[1] is not None
