"""`save` and `load`. A file is one .npz, with the header as JSON in the array `header`."""

import io
import json
import math
import os
import secrets
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import singledispatch
from pathlib import Path
from typing import IO, Any, TypeVar, overload

import numpy as np

from pyrandomforest._util.arguments import flag, named_arguments
from pyrandomforest.storage.state import InvalidState, State, Stored, parsing, require, restore

_PACKED = "packed"
_WIDE_TYPES = ("float64", "int64", "int32", "uint64")
_HEADER = "header"
_ZIP_START = b"PK\x03\x04"
_FOREIGN = "it is not a saved pyrandomforest model"
# RuntimeError is how zipfile refuses a member that is marked as encrypted or as too new.
_ZIP_REFUSALS = (zipfile.BadZipFile, EOFError, RuntimeError, UnicodeDecodeError, zlib.error)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_NPY_REFUSALS = (ValueError, TypeError, SyntaxError, tokenize.TokenError)
_R_READERS = {"rds": "readRDS", "rdata": "readRData", "rda": "readRData"}

Loaded = TypeVar("Loaded")


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Return whole numbers in the smallest type that holds them, and others as they are."""
    low, high = values.min().item(), values.max().item()
    if not -(2**31) <= low <= high < 2**31:
        return values
    narrow = values.astype(np.min_scalar_type(int(high) if low >= 0 else -int(max(-low, high + 1))))
    return narrow if narrow.astype(values.dtype).tobytes() == values.tobytes() else values


def pack(state: State) -> State:
    """Narrow each array or, where its values repeat, store codes into a table of them."""
    arrays, types = dict(state.arrays), {}
    for name, values in state.arrays.items():
        if values.dtype.name not in _WIDE_TYPES or values.size < 2:
            continue
        arrays[name], types[name] = _narrowest(values), values.dtype.name
        if arrays[name].itemsize == 8:
            # Comparing the bits keeps NaN and the sign of 0.
            table, codes = np.unique(values.ravel().view(np.uint64), return_inverse=True)
            if table.nbytes + (codes := _narrowest(codes)).nbytes < values.nbytes:
                arrays[name] = codes.reshape(values.shape)
                arrays[f"{name}.table"] = table.view(values.dtype)
    return State(state.header | {_PACKED: types}, arrays)


def unpack(state: State) -> State:
    """Undo `pack`, if it was applied. No array grows more than eightfold."""
    if _PACKED not in state:
        return state
    arrays = dict(state.arrays)
    for name, wide in state.value(_PACKED, dict).items():
        require(name in arrays and wide in _WIDE_TYPES, f"{name} is missing or of an unknown type")
        values = arrays[name]
        require(values.dtype.kind in "iu" or values.dtype.name == wide, f"{name} has a wrong type")
        if f"{name}.table" in arrays:
            table = state.array(f"{name}.table", wide, None)
            known = values.dtype.kind in "iu" and ((values >= 0) & (values < len(table))).all()
            require(known, f"{name} is out of range")
            values = table[values]
            del arrays[f"{name}.table"]
        arrays[name] = np.asarray(values, wide)
    return State(state.header, arrays)


def write_atomically(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Write beside the file and then rename, so that a failure leaves the old file whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {os.fspath(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise ValueError(
            f"Cannot write {os.fspath(path)!r}: it is a folder, pipe or device, which the new file "
            "would replace. Give the path of a regular file."
        )
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _inflates_within_bounds(archive: zipfile.ZipFile, size: int) -> bool:
    """Tell whether the members of an archive of `size` bytes are few enough bytes to be read."""
    return sum(member.file_size for member in archive.infolist()) <= 16 * size + (1 << 20)


def write_state(path: str | os.PathLike[str], state: State) -> None:
    """Write a state. One without rows is packed and, if `read_state` will allow it, compressed."""
    stored = state if state.keep_rows else pack(state)
    header = json.dumps({**stored.header, "arrays": sorted(stored.arrays)}).encode()
    arrays: dict[str, Any] = {_HEADER: np.frombuffer(header, np.uint8), **stored.arrays}
    if not state.keep_rows:
        np.savez_compressed(buffer := io.BytesIO(), **arrays)
        if _inflates_within_bounds(zipfile.ZipFile(buffer), len(compressed := buffer.getvalue())):
            write_atomically(path, lambda file: file.write(compressed))
            return
    write_atomically(path, lambda file: np.savez(file, **arrays))


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    # np.load would allocate whatever the member claims before finding that it is not there.
    with archive.open(member) as file:
        with parsing("an array", *_NPY_REFUSALS):
            require(np.lib.format.read_magic(file) == (1, 0), "an array has an unknown format")
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        size = math.prod(shape) * dtype.itemsize
        require(dtype.kind in "biufmM", "an array does not hold numbers")
        require(size == member.file_size - file.tell(), "an array is not the size that it claims")
    with archive.open(member) as file, parsing("an array", ValueError, OverflowError):
        return np.lib.format.read_array(file, allow_pickle=False)


def starts_as_archive(file: IO[bytes]) -> bool:
    """Tell whether the file could be an archive, or the first part of one."""
    file.seek(0)
    return _ZIP_START.startswith(file.read(len(_ZIP_START)))


def read_state(file: IO[bytes]) -> State:
    """Read an archive, allocating in proportion to its size."""
    require(starts_as_archive(file), _FOREIGN)
    size = file.seek(0, os.SEEK_END)
    with parsing("its archive", *_ZIP_REFUSALS):
        require(zipfile.is_zipfile(file), "it is cut short")
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            require(f"{_HEADER}.npy" in archive.namelist(), _FOREIGN)
            require(all(m.compress_type in _METHODS for m in members), _FOREIGN)
            inside = all(0 <= m.header_offset < size for m in members)
            inside &= sum(m.compress_size for m in members) <= size
            require(inside and _inflates_within_bounds(archive, size), "its sizes are impossible")
            arrays = {m.filename.removesuffix(".npy"): _read_array(archive, m) for m in members}
    with parsing("its header", ValueError, RecursionError):
        header = json.loads(arrays.pop(_HEADER).tobytes())
    require(isinstance(header, dict), _FOREIGN)
    state = State(header, arrays)
    state.kind()
    # The zip's checksums cover each member, but not the list of them.
    require(header.get("arrays") == sorted(arrays), "some of its arrays are missing")
    return unpack(state)


@singledispatch
def as_stored(model: Any) -> Stored:
    """Return what `save` writes for a model. A class that cannot be `Stored` registers this."""
    if not isinstance(model, Stored):
        raise TypeError(
            "save(model, path) takes a fitted model of this package first, such as a forest, "
            f"not {type(model).__name__}. Pickle other objects."
        )
    return model


@named_arguments
def save(model: Any, path: str | os.PathLike[str], *, keep_rows: bool = True) -> None:
    """Write a model to one file, without its training predictors.

    The file is replaced in one step, so a failed save leaves the old one whole.

    Args:
        model: A fitted model of this package, or an estimator of `pyrandomforest.sklearn`.
        path: The file to write.
        keep_rows: With False the file is much smaller, and holds no response, label, weight or
            out-of-bag result by row. The model still predicts new data exactly, so a leaf that had
            one row still holds that row's response.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     os.listdir(folder)
    ['boston.npz']
    """
    write_state(path, as_stored(model)._state(flag("keep_rows", keep_rows)))


@overload
def load(path: str | os.PathLike[str], kind: type[Loaded]) -> Loaded: ...
@overload
def load(path: str | os.PathLike[str], kind: None = None) -> Any: ...
@named_arguments
def load(path: str | os.PathLike[str], kind: type | None = None) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run, and all of it is checked.

    Args:
        path: The file to read.
        kind: The class that you expect, such as `RandomForest`. Any other model is then an error,
            and a type checker knows the result.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     load(f"{folder}/boston.npz").predicted.equals(rf.predicted)
    True
    """
    if not isinstance(kind, type | None):
        raise TypeError(f"kind must be a class, such as RandomForest, not {kind!r:.60}.")
    model = _read_model(path)
    if kind is not None and not isinstance(model, kind):
        raise TypeError(
            f"{os.fspath(path)!r} holds a {type(model).__name__}, not a {kind.__name__}."
        )
    return model


def _read_model(path: str | os.PathLike[str]) -> Any:
    name = os.fspath(path)
    with Path(path).expanduser().open("rb") as file:
        reader = _R_READERS.get(name.rpartition(".")[2].lower())
        if reader and not starts_as_archive(file):
            raise ValueError(
                f"load reads the files that save writes. For R's files, use {reader}({name!r})."
            )
        try:
            state = read_state(file)
            return restore(state.header, state.arrays)
        except InvalidState as fault:
            cause = f"{fault!s:.300}".rstrip(".")
            raise ValueError(f"Cannot load {name!r}: {cause}.") from fault
        except Exception as fault:
            fault.add_note(f"This was raised while loading {name!r}.")
            raise
