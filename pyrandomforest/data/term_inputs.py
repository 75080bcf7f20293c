"""The columns that a term such as `log(a)` reads: what they held at the fit, and must hold now."""

import functools
from collections.abc import Container, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import (
    DESCRIPTIONS,
    Column,
    Kind,
    as_factor,
    as_numbers,
    recode,
)
from pyrandomforest.data.columns.labels import Label, as_label, match_labels, refuse_respelled
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.text import MAX_TEXT_VALUES
from pyrandomforest.data.formula.evaluation import stored_expression
from pyrandomforest.data.formula.functions import as_text
from pyrandomforest.data.formula.syntax import names_in, walk

_CONVERTERS = {"number": "pd.to_numeric", "date": "pd.to_datetime", "duration": "pd.to_timedelta"}
LABELLED_KINDS = ("text", "factor", "ordered")
FACTOR_MAKERS = {"factor", "ordered", "as.factor", "as.ordered"}
NUMBER_MAKERS = {"as.numeric", "as.double", "as.integer"}
_PARSERS = {"number": NUMBER_MAKERS, "date": {"as.Date"}}


def conform_kind(column: Column, kind: Kind, zone: str | None, what: str) -> Column:
    """Return a column as the numbers, dates or durations that it was at the fit, or refuse it."""
    if column.labelled and not any(isinstance(level, str) for level in column.levels):
        column = Column(column.lookup([float(Decimal(level)) for level in column.levels]))
    if _family(column.kind) != kind:
        raise _changed(column, kind, what, f"Convert it with {_CONVERTERS[kind]}.")
    zones = {zone, column.zone}
    if None in zones and zones - {None, "UTC"}:
        raise ValueError(
            f"{what} had the time zone {zone} at the fit, but now has {column.zone}. "
            f"Use .dt.tz_localize({zone!r})."
        )
    return column._replace(zone=zone)


def _is_binary(column: Column) -> bool:
    return bool((np.isin(column.values, (0, 1)) | np.isnan(column.values)).all())


def _family(kind: Kind) -> Kind:
    return "number" if kind in ("logical", "integer") else kind


def _changed(column: Column, kind: Kind, what: str, remedy: str) -> ValueError:
    sample = f" ({listing(column.levels, most=3):.120})" if column.levels else ""
    return ValueError(
        f"{what} held {DESCRIPTIONS[kind]} at the fit, but now holds "
        f"{DESCRIPTIONS[column.kind]}{sample}. {remedy}"
    )


@functools.lru_cache(maxsize=1024)
def _readers(expression: str, name: str) -> frozenset[str]:
    """Return the functions and operators that a term applies directly to a column."""
    return frozenset(
        part.value if part.op == "call" else part.op
        for part in walk(stored_expression(expression))
        if any(each.op == "name" and each.value == name for each in part.args)
    )


def reads_labels(expression: str, name: str) -> bool:
    """Tell whether a term uses a column other than through `factor`, `as.numeric` or the like."""
    return bool(_readers(expression, name).difference(FACTOR_MAKERS, *_PARSERS.values()))


class TermInput(NamedTuple):
    """One column that a term read at the fit."""

    name: str
    kind: Kind
    zone: str | None = None
    labels: tuple[Label, ...] = ()
    """Its labels, if they were few and the term compares them, to notice other spellings."""
    fill: Label | None = None
    """Under `na_roughfix`, its median or commonest label."""
    always_filled: bool = False
    """Whether the term never sees it unfilled. If not, it is filled where the term has no value."""

    def filled(self, column: Column) -> Column:
        """Return conformed values, with the fill in the place of missing ones."""
        missing, fill = np.isnan(column.values), self.fill
        if fill is None or not missing.any():
            return column
        if missing.all():
            kind = "number" if self.kind == "integer" else self.kind
            column = Column(column.values, kind, zone=self.zone)
        elif self.kind in LABELLED_KINDS and not column.levels:
            column = as_factor(column)
        if column.levels or column.labelled:
            label = as_label(fill)
            if not (fill := match_labels([label], column.levels)[0] + 1):
                column = column._replace(levels=(*column.levels, label))
                fill = len(column.levels)
        return column._replace(values=np.where(missing, float(fill), column.values))

    def to_json(self) -> list[Any]:
        fill = [] if self.fill is None else [self.fill, self.always_filled]
        return [self.name, self.kind, self.zone, list(self.labels), *fill]

    def conform(self, column: Column, expression: str, what: str) -> Column:
        """Return new values as the kind that the term was fitted on, or refuse them."""
        readers = _readers(expression, self.name)
        if readers <= FACTOR_MAKERS or readers == {"is.na"} or column.all_missing:
            return column  # A factor is matched by label, whatever type the labels have.
        if self.kind not in LABELLED_KINDS:
            column = conform_kind(column, _family(self.kind), self.zone, what)
            if column.kind == "integer" or (self.kind == "logical" and not _is_binary(column)):
                return column
            return column._replace(kind="number" if self.kind == "integer" else self.kind)
        if self.kind == "text" and readers <= _PARSERS.get(_family(column.kind), set()):
            return column  # It is already what the term would turn the text into.
        original, column = column, as_factor(column)
        # Numbers may stand for labels that spell them. The codes of a factor are frozen by label.
        if not original.labelled and (self.kind == "text" or self.labels):
            column, unknown = recode(column, self.labels)
            if unknown:
                raise _changed(original, self.kind, what, "Give it the labels that the fit had.")
        refuse_respelled(what, column.used_levels(), self.labels)
        return as_text(column) if self.kind == "text" else column._replace(kind=self.kind)


def describe_inputs(
    expression: str, columns: Mapping[str, Column], filled: Container[str] | None = None
) -> tuple[TermInput, ...]:
    """Describe the training columns that a stored expression reads.

    Under `na_roughfix`, `filled` names those that were filled before it was computed.
    """

    def describe(name: str, column: Column) -> TermInput:
        few = column.labelled and len(column.levels) <= MAX_TEXT_VALUES
        labels = column.used_levels() if few and reads_labels(expression, name) else []
        described = TermInput(name, column.kind, column.zone, tuple(labels))
        if filled is None or column.all_missing:
            return described
        value = rough_value(as_numbers(column, name), name)
        fill = column.levels[int(value) - 1] if column.labelled else value
        return described._replace(fill=fill, always_filled=name in filled)

    return tuple(describe(name, columns[name]) for name in names_in(stored_expression(expression)))


def inputs_from_json(stored: list[Any]) -> tuple[TermInput, ...]:
    """Rebuild a term's inputs from data that may be damaged."""

    def read(each: Any) -> TermInput:
        match each:
            case [str(name), str(kind), str() | None as zone, [*labels]] if (
                kind in DESCRIPTIONS and all(isinstance(label, Label) for label in labels)
            ):
                return TermInput(name, kind, zone, tuple(labels))
            case [name, kind, zone, labels, fill, bool(always)] if isinstance(
                fill, Label if kind in LABELLED_KINDS else float
            ):
                return read([name, kind, zone, labels])._replace(fill=fill, always_filled=always)
        raise ValueError("The description of a term's columns is not valid.")

    return tuple(map(read, stored))
