"""Restating a forest in another's order of columns, levels and classes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.scores import Scores, Votes
from pyrandomforest.messages import listing
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.level_sets import read_sets, write_sets


def _order(what: str, theirs: Sequence[Label], ours: Sequence[Label]) -> Longs:
    """Return where each of our labels stands among theirs."""
    places = {label: place for place, label in enumerate(theirs)}
    if differing := places.keys() ^ set(ours):
        raise ValueError(
            f"The forests differ in their {what}: only some have "
            f"{listing(sorted(differing, key=str))}. Fit them with the same {what}."
        )
    return np.array([places[label] for label in ours], np.int64)


def _level_order(theirs: Variable, ours: Variable) -> Longs:
    if theirs.kind != ours.kind:
        raise ValueError(
            f"{ours.name!r} is of kind {ours.kind} in one forest and {theirs.kind} in another."
        )
    if (theirs.zone is None) != (ours.zone is None):
        raise ValueError(f"{ours.name!r} has a time zone in only some forests. Give it one in all.")
    if theirs.expression != ours.expression:
        raise ValueError(
            f"{ours.name!r} is worked out as {ours.expression} in one forest and as "
            f"{theirs.expression} in another. Make it a column before fitting."
        )
    order = _order(f"levels of {ours.name!r}", theirs.levels, ours.levels)
    if ours.kind == "ordered" and theirs.levels != ours.levels:
        raise ValueError(f"The forests put the levels of {ours.name!r} in different orders.")
    return order


def _recoded(codes: np.ndarray, order: Longs, first: int) -> np.ndarray:
    """Translate their codes to ours, leaving missing ones as they are."""
    known, recoded = codes >= first, codes.copy()
    recoded[known] = np.argsort(order)[codes[known].astype(int) - first] + first
    return recoded


class _Alignment:
    def __init__(self, theirs: Schema, ours: Schema) -> None:
        self.theirs = theirs
        self.columns = _order("predictors", theirs.names, ours.names)
        self.levels = [
            _level_order(theirs.predictors[column], variable)
            for column, variable in zip(self.columns, ours.predictors, strict=True)
        ]
        self.classes = _order("classes", theirs.classes, ours.classes)
        if ours.response is None:
            self.classes = np.arange(2)

    def changes_nothing(self) -> bool:
        return all(
            (np.diff(order) > 0).all() for order in (self.columns, self.classes, *self.levels)
        )

    def x(self, x: Floats) -> Floats:
        x = x[self.columns]
        for column, order in enumerate(self.levels):
            if len(order):
                x[column] = _recoded(x[column], order, 1)
        return x

    def trees(self, trees: Trees) -> Trees:
        old, nodes, level_sets = trees.nodes["column"], trees.nodes.copy(), trees.level_sets.copy()
        nodes["column"] = _recoded(old, self.columns, 0)
        value = trees.value
        if len(self.classes):
            value = np.where(old == LEAF, _recoded(value, self.classes, 0), 0.0)
        moved = trees._replace(nodes=nodes, value=value, level_sets=level_sets)
        for column in np.flatnonzero(self.theirs.level_counts[self.columns]):
            splits, order = np.flatnonzero(nodes["column"] == column), self.levels[column]
            write_sets(moved, splits, read_sets(moved, splits, len(order))[:, order])
        return moved

    def scores(self, scores: Scores) -> Scores:
        x, y, classes = scores.rows.x, scores.rows.y, self.classes
        y = _recoded(y, classes, 0) if y is not None and len(classes) else y
        moved = replace(scores, rows=replace(scores.rows, x=None if x is None else self.x(x), y=y))
        if isinstance(moved, Votes):
            moved.errors = moved.errors[:, [0, *(classes + 1)]]
            moved.votes, moved.cutoff = moved.votes.take(classes, axis=1), moved.cutoff[classes]
            moved.winners = _recoded(moved.winners, classes, 0)
            moved.r_votes = None if moved.r_votes is None else moved.r_votes.take(classes, axis=1)
        return moved


def aligned(fitted: Fitted, schema: Schema) -> Fitted:
    """Return the same forest in the order of `schema`, or say how the two differ."""
    alignment = _Alignment(fitted.schema, schema)
    if alignment.changes_nothing():
        return fitted
    columns, classes = alignment.columns, alignment.classes
    changes: dict[str, Any] = {"purity": fitted.purity[columns], "cutoff": fitted.cutoff[classes]}
    if fitted.trees is not None:
        changes["trees"] = alignment.trees(fitted.trees)
    for name in ("oob", "test"):
        if (scores := getattr(fitted, name)) is not None:
            changes[name] = alignment.scores(scores)
    if (totals := fitted.permutations) is not None:
        cells = np.ix_(columns, np.append(classes, len(classes)))
        changes["permutations"] = replace(
            totals, sums=totals.sums[cells], squares=totals.squares[cells]
        )
    if fitted.local is not None:
        changes["local"] = fitted.local[columns]
    return replace(fitted, schema=schema, recipe=None, **changes)


def _response_text(schema: Schema) -> str | None:
    """Return what a forest predicts, or None for a `y` that had no name."""
    response = schema.response
    if response is None or (schema.formula is None and response.name == "y"):
        return None
    text = response.expression or str(response.name)
    return re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", text).strip("`")


def require_same_response(one: Fitted, other: Fitted) -> None:
    """Refuse two aligned forests that predict different things."""
    ours, theirs = _response_text(one.schema), _response_text(other.schema)
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"One forest predicts {ours} and another {theirs}, so their trees cannot be averaged. "
            "Fit them to the same response, under the same name."
        )
    if one.oob is None or other.oob is None:
        return
    a, b = one.oob.rows, other.oob.rows
    same_rows = a.x is not None and np.array_equal(a.x, b.x)  # type: ignore[arg-type]
    if same_rows and not np.array_equal(a.y, b.y):  # type: ignore[arg-type]
        raise ValueError(
            "These forests have the same training rows but different responses, so their trees "
            "cannot be averaged. Fit them to the same response."
        )
