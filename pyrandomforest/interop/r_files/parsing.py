"""rdata's parser, extended to every object that a forest's file can hold, with size limits.

A formula keeps the environment that it was written in, so a forest's file can hold any object of
R's. They are all parsed, since what follows them cannot be found otherwise, and none is run.
"""

import os
import re
from typing import IO, Any

from rdata.parser import RObject, RObjectType
from rdata.parser._ascii import ParserASCII
from rdata.parser._binary import ParserBinary
from rdata.parser._parser import BYTECODE_SPECIAL_SET, Parser
from rdata.parser._xdr import ParserXDR

from pyrandomforest.interop.r_files.building import new_object
from pyrandomforest.interop.r_files.calls import unpack
from pyrandomforest.interop.r_files.values import Source, Value
from pyrandomforest.storage.state import require

_START = re.compile(rb"(RD[XAB][23]\r?\n)?([XAB])\r?\n")
_BYTECODE = {kind.value for kind in BYTECODE_SPECIAL_SET}
_CELLS = {RObjectType[name].value for name in ("LIST", "LANG", "CLO", "PROM", "DOT")}
_WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 23, 24, 247, 248, 250, 252
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
_DAMAGED = "it is cut short or damaged"


_OPAQUE = new_object(RObjectType.ANY)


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
                return _OPAQUE
            # Byte code inside this object has repeats of its own, which rdata would not read.
            return super().parse_R_object(references)
        flags, result = self.parse_int(), new_object(RObjectType.ANY)
        if kind == RObjectType.STR.value:
            result = new_object(RObjectType.STR, self._strings())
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
                flags, cell = self.parse_int(), new_object(RObjectType(kind), [])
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
