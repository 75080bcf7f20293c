"""Finding a model's columns in new data, by name or by position."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.labels import Label, near_match
from pyrandomforest.data.columns.tables import (
    as_frame,
    column_names,
    column_places,
    duplicate_error,
    has_row_labels,
)
from pyrandomforest.data.formula.evaluation import Sources

_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_RESERVED |= {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
_RESERVED |= {f"NA_{kind}_" for kind in ("integer", "real", "character", "complex")}
_BLANK_HEADER = re.compile(r"Unnamed: \d+")  # As pandas reads one.


def make_name(text: str) -> str:
    """Return R's `make.names(text)` in a UTF-8 locale.

    >>> [make_name(text) for text in ("wind speed", "2nd", "in")]
    ['wind.speed', 'X2nd', 'in.']
    """

    def is_kept(letter: str) -> bool:
        category = unicodedata.category(letter)
        return letter in "._" or category[0] == "L" or category in ("Nd", "Nl")

    if not (text[:1].isalpha() or (text[:1] == "." and not text[1:2].isdecimal())):
        text = "X" + text
    name = "".join(letter if is_kept(letter) else "." for letter in text)
    return name + "." * (name in _RESERVED)


def r_name_places(names: Sequence[object], wanted: Collection[str]) -> dict[str, int]:
    """Find the wanted names that the table lacks among those that R would give its columns.

    A name that two columns would get is not found, nor is one whose column is wanted as it is.
    """
    made = {
        place: make_name("" if _BLANK_HEADER.fullmatch(name) else name)
        for place, name in enumerate(names)
        if isinstance(name, str)
    }
    counts = Counter(made.values())
    needed = set(wanted)
    return {
        name: place
        for place, name in made.items()
        if counts[name] == 1 and name in needed and names[place] not in needed
    }


class NewData(NamedTuple):
    """A table, and the position in it of each column that the model reads."""

    frame: pd.DataFrame
    places: dict[str, int]
    labelled: bool

    def sources(self) -> Sources:
        sources = Sources(self.frame, {})
        sources.places = self.places
        return sources


def read_newdata(
    data: Any, inputs: list[str], argument: str, fitted_unnamed: bool, by_number: bool
) -> NewData:
    """Match columns by name, or by position if either side has no names. Only text is a name.

    With `by_number`, a formula called columns by their numbers, so those serve as names.
    """
    frame = _one_row(data, inputs)
    frame = as_frame(data, argument) if frame is None else frame
    names = column_names(frame)
    places, labelled = column_places(names), has_row_labels(data)
    if not places.keys() >= set(inputs):  # R may have rewritten the names, as read.csv does.
        places = places | r_name_places(names, inputs)
    missing = [name for name in inputs if name not in places]
    numbers = [str(name) for name in names if not isinstance(name, str)]
    unnamed = len(numbers) == len(names)
    reordered = not missing and len(names) == len(inputs) and list(places) != inputs
    has_labels = hasattr(data, "columns") or isinstance(data, Mapping | pd.Series)
    if by_number:
        by_name = (not missing and (has_labels or not reordered)) or not unnamed
    elif fitted_unnamed:  # Named columns may stand beside the very numbers that the fit had.
        by_name = not unnamed and sorted(numbers) == sorted(inputs)
    else:
        by_name = not unnamed
    if by_name and missing:
        others = set(places).difference(inputs)
        raise ValueError(
            f"{argument} lacks the column{'s' * (len(missing) > 1)} {listing(missing, most=20)}."
            + near_match(missing[0], sorted(others))
        )
    if by_name:
        if twice := [name for name in inputs if places[name] < 0]:
            raise duplicate_error(listing(twice), argument)
        return NewData(frame, places, labelled)
    if reordered and (has_labels or by_number):
        raise ValueError(
            f"{argument} has the columns {listing(names)}, and the fit had them in the order "
            f"{listing([_unquoted(name) for name in inputs])}. Numbers are not names, so "
            "put the columns in the fit's order, or name them with text."
        )
    if len(names) != len(inputs):
        raise ValueError(
            f"{argument} has {len(names):,} columns, but the model has {len(inputs):,}"
            + ("" if fitted_unnamed else f" ({listing(inputs)})")
            + ". Where either has no column names, they are matched by position."
        )
    return NewData(frame, {name: j for j, name in enumerate(inputs)}, labelled)


def _one_row(data: Any, inputs: list[str]) -> pd.DataFrame | None:
    """Read a vector as one row, unless it is the column of a model with one predictor."""
    if isinstance(data, pd.Series):
        names_it = data.index.dtype.kind not in "iu" and inputs[0] in data.index
        if len(inputs) == 1 and not names_it and data.index.tolist() != [_unquoted(inputs[0])]:
            return None
        index = None if data.name is None else [data.name]
        return pd.DataFrame([data.tolist()], index, data.index, dtype=object)
    if len(inputs) == 1:
        return None
    if isinstance(data, np.ndarray) and data.ndim == 1 and not data.dtype.names:
        return as_frame(data[np.newaxis])
    if isinstance(data, list | tuple) and len(data) and not is_list_like(data[0]):
        return pd.DataFrame([list(data)], dtype=object)
    return None


def _unquoted(name: str) -> Label:
    return int(name) if name.isdecimal() else name
