"""Restating a forest in another's order of columns, levels and classes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest._util.messages import listing
from pyrandomforest._util.sparse import Table
from pyrandomforest.data import Label, Schema, TrainingSet, Variable
from pyrandomforest.data.compact import same_table, take_columns
from pyrandomforest.trees.assembly import set_words, sums_before
from pyrandomforest.trees.format import LEAF, Trees, read_sets, write_sets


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
            f"{ours.name!r} is of kind {ours.kind} in one forest and {theirs.kind} in another. "
            "Give it the same type in all the tables, or put any ranger forest first."
        )
    if (theirs.zone is None) != (ours.zone is None):
        raise ValueError(f"{ours.name!r} has a time zone in only some forests. Give it one in all.")
    if theirs.expression != ours.expression:
        raise ValueError(
            f"{ours.name!r} is worked out as {ours.expression or 'a plain column'} in one forest "
            f"and as {theirs.expression or 'a plain column'} in another, by their formulas or "
            "preprocessing. Make it a column before fitting."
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


class Alignment:
    """The translation of a forest from its own schema, `theirs`, to the order of `ours`.

    `columns`, `classes` and each array in `levels` give each of our labels' place in theirs.
    """

    def __init__(self, theirs: Schema, ours: Schema) -> None:
        self.columns = _order("predictors", theirs.names, ours.names)
        predictors = tuple(
            replace(variable, absent=theirs.predictors[column].absent)
            for column, variable in zip(self.columns, ours.predictors, strict=True)
        )
        self.schema = replace(theirs, predictors=predictors)
        if theirs.response is not None and ours.response is not None:
            response = replace(theirs.response, levels=ours.classes)
            self.schema = replace(self.schema, response=response)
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

    def class_codes(self, codes: np.ndarray) -> np.ndarray:
        return _recoded(codes, self.classes, 0) if len(self.classes) else codes

    def _x(self, x: Table) -> Table:
        x = take_columns(x, self.columns)
        for column, order in enumerate(self.levels):
            if len(order):
                x[column] = _recoded(x[column], order, 1)
        return x

    def trees(self, trees: Trees) -> Trees:
        old, nodes, level_sets = trees.nodes["column"], trees.nodes.copy(), trees.level_sets.copy()
        nodes["column"] = _recoded(old, self.columns, 0)
        moved = trees._replace(nodes=nodes, level_sets=level_sets)
        if len(self.classes):
            moved = moved._replace(value=np.where(old == LEAF, self.class_codes(trees.value), 0.0))
        if len(self.classes) and trees.leaf_vectors.shape[1]:
            moved = moved._replace(leaf_vectors=trees.leaf_vectors.take(self.classes, axis=1))
        for column in np.flatnonzero(self.schema.n_levels):
            splits, order = np.flatnonzero(nodes["column"] == column), self.levels[column]
            write_sets(moved, splits, read_sets(moved, splits, len(order))[:, order])
        return moved

    def rows(self, rows: TrainingSet) -> TrainingSet:
        x = self._x(rows.x) if rows.has_x else rows.x
        y = None if rows.y is None else self.class_codes(rows.y)
        return replace(rows, schema=self.schema, x=x, y=y)


def with_level_sets(trees: Trees, old: Ints, new: Ints) -> Trees:
    """Turn thresholds on ordered factors into the sets of levels that they send left.

    `old` and `new`, `(n_columns,)`, are the schema's `n_levels` before and after.
    """
    columns, thresholds, nodes = trees.nodes["column"], trees.nodes["threshold"], trees.nodes.copy()
    n_words = set_words(columns, new)
    within_tree, set_starts = sums_before(n_words, trees.starts)
    nodes["threshold"] = np.where(n_words > 0, within_tree, thresholds)
    level_sets = np.zeros(set_starts[-1], np.uint64)
    result = trees._replace(nodes=nodes, set_starts=set_starts, level_sets=level_sets)
    for column in np.flatnonzero(new):
        splits, count = np.flatnonzero(columns == column), int(new[column])
        if old[column]:
            write_sets(result, splits, read_sets(trees, splits, count))
        else:
            write_sets(result, splits, np.arange(1, count + 1) <= thresholds[splits, None])
    return result


def _response_text(schema: Schema) -> str | None:
    """Return what a forest predicts, or None for a `y` that had no name."""
    response = schema.response
    if response is None or (schema.formula is None and response.name == "y"):
        return None
    text = response.expression or str(response.name)
    return re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", text).strip("`")


def require_same_response(
    one: Schema, other: Schema, a: TrainingSet | None, b: TrainingSet | None
) -> None:
    """Refuse two aligned forests, with these schemas and rows, that predict different things."""
    ours, theirs = _response_text(one), _response_text(other)
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"One forest predicts {ours} and another {theirs}, so their trees cannot be averaged. "
            "Fit them to the same response, under the same name."
        )
    if a and b and a.has_x and same_table(a.x, b.x) and (a.targets != b.targets).any():
        raise ValueError(
            "These forests have the same training rows but different responses, so their trees "
            "cannot be averaged. Fit them to the same response."
        )
