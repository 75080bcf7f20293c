"""Holding a state's arrays in fewer bytes, with no change to any value."""

import numpy as np

from pyrandomforest.storage.state import State, require

_PACKED = "packed"
_WIDE_TYPES = ("float64", "int64", "int32", "uint64")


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
