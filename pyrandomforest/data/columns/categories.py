"""Keeping a factor's original categories, such as intervals or dates, beside its plain levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.data.columns.labels import Label, as_label
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require


def category_places(categories: pd.Index, levels: Sequence[Label]) -> list[int] | None:
    """Return each level's position among the categories, or None if any is not there."""
    places: dict[Label, int] = {}
    for place, category in enumerate(categories):
        places.setdefault(as_label(category), place)
    found = [places.get(level, -1) for level in levels]
    return None if -1 in found else found


def own_categories(categories: pd.Index | None, levels: Sequence[Label]) -> pd.Index | None:
    """Return the categories that the levels came from, or None if the levels equal them."""
    if categories is None or (categories.dtype == np.int64 and categories.tolist() == [*levels]):
        return None
    if category_places(categories, levels) is None:
        return None
    plain = pd.Index(list(levels))
    same = plain.dtype == categories.dtype and plain.equals(categories)
    return None if same else categories.rename(None)


def categories_to_json(categories: pd.Index) -> dict[str, Any]:
    """Store categories as row labels are stored. Arrays go as bytes, since JSON has no infinity."""
    state = State()
    put_index(state, "labels", categories)
    arrays = {name: [each.dtype.str, each.tobytes().hex()] for name, each in state.arrays.items()}
    return {"count": len(categories), "header": state.header, "arrays": arrays}


def categories_from_json(stored: Any) -> pd.Index | None:
    """Rebuild categories. Return None if they were objects whose stored texts are not distinct."""
    try:
        arrays = {
            name: np.frombuffer(bytes.fromhex(digits), dtype).copy()
            for name, (dtype, digits) in stored["arrays"].items()
        }
        require(stored["count"] <= 2**24, "there are too many")
        categories = get_index(State(stored["header"], arrays), "labels", stored["count"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"A variable's categories are not valid: {error}.") from error
    return categories if categories.is_unique and not categories.hasnans else None
