"""Choosing a table's columns by name, range, role or type.

A selector is text, such as "a", "a:c", "-a" or "all_numeric()", so that a recipe can be stored.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pandas.api.types import is_list_like

from pyrandomforest._util.messages import suggestion

Traits = Mapping[str, tuple[str, str]]
"""Each column's role and type, by its name."""

NUMERIC, NOMINAL = ("double", "integer"), ("factor", "ordered")


class Selector(str):
    """Some columns of a recipe. `-selector` leaves them out."""

    def __neg__(self) -> "Selector":
        return Selector(f"-{self}")


_TYPES = {"numeric": NUMERIC, "nominal": NOMINAL, "unordered": ("factor",)}
_TYPES |= {kind: (kind,) for kind in ("double", "integer", "logical", "ordered", "date")}
_CLASSES: dict[str, tuple[str | None, tuple[str, ...] | None]] = {
    "everything": (None, None),
    "all_predictors": ("predictor", None),
    "all_outcomes": ("outcome", None),
    **{f"all_{name}": (None, types) for name, types in _TYPES.items()},
    **{f"all_{name}_predictors": ("predictor", types) for name, types in _TYPES.items()},
}
_BY_TEXT: dict[str, Callable[[str, str], bool]] = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": str.__contains__,
}
SELECTORS: dict[str, Callable[..., Selector]] = {
    **{name: lambda name=name: Selector(f"{name}()") for name in _CLASSES},
    **{name: lambda match, name=name: Selector(f"{name}({match})") for name in _BY_TEXT},
}


def flattened(selectors: Any) -> Iterator[str]:
    """Yield the selectors in nested lists."""
    for each in selectors:
        if callable(each):
            raise TypeError("A selector must be called, as in all_predictors().")
        yield from flattened(each) if is_list_like(each) else [str(each)]


def _matches(selector: str, columns: Traits) -> list[str]:
    if selector in columns:
        return [selector]
    if call := re.fullmatch(r"(\w+)\((.*)\)", selector, re.DOTALL):
        if call[1] in _BY_TEXT:  # As in R, case does not count.
            return [name for name in columns if _BY_TEXT[call[1]](name.lower(), call[2].lower())]
        if call[1] in _CLASSES:
            role, types = _CLASSES[call[1]]
            own = (name for name, (has, _) in columns.items() if role in (None, has))
            return [name for name in own if types is None or columns[name][1] in types]
    names = list(columns)
    for colon in re.finditer(":", selector):
        ends = selector[: colon.start()], selector[colon.end() :]
        if set(ends) <= columns.keys():
            first, last = map(names.index, ends)
            return names[first : last + 1] or names[last : first + 1][::-1]
    lacking = next(end for end in [*selector.split(":"), selector] if end not in columns)
    raise ValueError(f"There is no column {lacking!r}.{suggestion(lacking, names)}")


def select(selectors: Any, columns: Traits) -> list[str]:
    """Return the names that the selectors choose. If the first leaves some out, start from all."""
    chosen: dict[str, Any] = {}
    for place, each in enumerate(flattened(selectors)):
        if each.startswith("-") and each not in columns:
            gone = set(_matches(each[1:], columns))
            chosen = {name: None for name in (chosen if place else columns) if name not in gone}
        else:
            chosen |= dict.fromkeys(_matches(each, columns))
    return list(chosen)


def select_in(selectors: Any, names: Any) -> list[str]:
    """Choose among columns that have neither roles nor known types."""
    return select(selectors, dict.fromkeys(map(str, names), ("", "")))
