"""Making R's objects, and writing them with rdata."""

import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
from rdata.parser import CharFlags, RData, RExtraInfo, RObject, RObjectInfo, RObjectType, RVersions
from rdata.unparser._unparser import pack_r_object_info
from rdata.unparser._xdr import UnparserXDR

_R_3_5 = 0x030500
_MAX_SYMBOL_BYTES = 10_000


def new_object(kind: RObjectType, value: Any = None, tag: RObject | None = None) -> RObject:
    return RObject(RObjectInfo(kind, False, False, tag is not None, 0, 0), value, None, tag)


NULL, BASE_ENVIRONMENT = new_object(RObjectType.NILVALUE), new_object(RObjectType.BASEENV)


def _string(text: str | None) -> bytes:
    """Return a string as it is written. An object for each row's name would be slow and large."""
    if text is None:  # NA
        return struct.pack(">ii", RObjectType.CHAR.value, -1)
    if "\0" in text:
        raise ValueError(f"R cannot hold the text {text!r:.60}, which has a null character.")
    flag = CharFlags.ASCII if text.isascii() else CharFlags.UTF8
    data = text.encode()
    return struct.pack(">ii", flag.value << 12 | RObjectType.CHAR.value, len(data)) + data


def symbol(name: str) -> RObject:
    if not 0 < len(name.encode()) <= _MAX_SYMBOL_BYTES:
        raise ValueError(f"R cannot hold the name {name!r:.60}: it is empty or too long.")
    return new_object(RObjectType.SYM, [_string(name)])


def _cells(items: Sequence[tuple[str, Any]]) -> RObject:
    rest = NULL
    for tag, item in reversed(items):
        rest = new_object(RObjectType.LIST, (build(item), rest), symbol(tag) if tag else None)
    return rest


def call(function: str, /, *arguments: Any, **named: Any) -> RObject:
    cells = _cells([*(("", each) for each in arguments), *named.items()])
    return new_object(RObjectType.LANG, (symbol(function), cells))


def with_attributes(target: RObject, attributes: Mapping[str, Any]) -> RObject:
    given = [(name, value) for name, value in attributes.items() if value is not None]
    if given:
        target.attributes, target.info.attributes = _cells(given), True
        target.info.object = attributes.get("class") is not None
    return target


def build(value: Any, attributes: Mapping[str, Any] | None = None) -> RObject:
    """Make NULL of None, a list of a dict or tuple, text of a list, and a vector of numbers."""
    if value is None or isinstance(value, RObject):
        return NULL if value is None else value
    own: dict[str, Any] = {}
    if isinstance(value, dict):
        own["names"], value = list(value), tuple(value.values())
    if isinstance(value, tuple):
        made = new_object(RObjectType.VEC, list(map(build, value)))
    elif isinstance(value, str | list):
        texts = [value] if isinstance(value, str) else value
        made = new_object(RObjectType.STR, list(map(_string, texts)))
    else:
        array = np.asanyarray(value)
        own["dim"] = np.array(array.shape) if array.ndim > 1 else None
        kind = {"b": "LGL", "i": "INT", "f": "REAL"}[array.dtype.kind]
        made = new_object(RObjectType[kind], array.ravel("F"))
    return with_attributes(made, {**own, **(attributes or {})})


class _Writer(UnparserXDR):
    """rdata's writer, with the base environment, ready-made strings and no recursion in calls."""

    def unparse_r_object(self, obj: RObject) -> None:
        pending = [obj]
        while pending:
            obj = pending.pop()
            if obj.info.type in (RObjectType.LIST, RObjectType.LANG, RObjectType.BASEENV):
                self.unparse_int(pack_r_object_info(obj.info))
                parts = (obj.attributes, obj.tag, *(obj.value or ()))
                pending += [part for part in reversed(parts) if part is not None]
            elif obj.info.type in (RObjectType.STR, RObjectType.SYM):
                self.unparse_int(pack_r_object_info(obj.info))
                if obj.info.type is RObjectType.STR:
                    self.unparse_int(len(obj.value))
                self.file.write(b"".join(obj.value))
                pending += filter(None, [obj.attributes])
            else:
                super().unparse_r_object(obj)


def write(file: IO[bytes], obj: RObject) -> None:
    _Writer(file).unparse_r_data(RData(RVersions(3, _R_3_5, _R_3_5), RExtraInfo("UTF-8"), obj))
