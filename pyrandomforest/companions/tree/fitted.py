"""All that a fitted tree holds, and its stored form."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.companions.tree.nodes import LEFT, STAY, Nodes
from pyrandomforest.data import Schema
from pyrandomforest.data.fingerprint import fingerprint
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.format import LEAF

_LARGEST = float(np.finfo(np.float64).max)


class Cases(NamedTuple):
    """Rows that have been sent down a tree."""

    where: Longs
    y: Floats
    w: Floats


@dataclass
class FittedTree:
    """`x` alone is not stored."""

    schema: Schema
    call: str
    nodes: Nodes
    cases: Cases
    index: pd.Index
    positions: Longs
    """Where the training rows stood in the table that was given."""
    w_column: int | None
    """The predictor that the weights repeat, if one does. They then load as NaN."""
    x: Floats | None = None
    stored_fingerprint: str | None = None

    @property
    def fingerprint(self) -> str | None:
        """The digest of the training rows. A tree from format version 1 has none."""
        if self.x is None:
            return self.stored_fingerprint
        return fingerprint(self.schema, self.x, self.cases.y)


def write_tree(fitted: FittedTree, state: State) -> None:
    state.put("schema", fitted.schema.to_json())
    state.put("call", fitted.call)
    for field in fields(Nodes):
        state.put(f"nodes.{field.name}", getattr(fitted.nodes, field.name))
    state.put("rows.where", fitted.cases.where)
    state.put("rows.y", fitted.cases.y)
    state.put("rows.w", fitted.cases.w if fitted.w_column is None else fitted.w_column)
    state.put("rows.positions", fitted.positions)
    state.put("rows.fingerprint", fitted.fingerprint)
    put_index(state, "rows.index", fitted.index)


def _responses(state: State, name: str, count: int, classes: int) -> Floats:
    within = (0, classes - 1) if classes else (-_LARGEST, _LARGEST)
    values = state.array(name, np.float64, count, within=within)
    require(not classes or (values == np.floor(values)).all(), f"{name} holds a fraction")
    return values


def _read_nodes(state: State, schema: Schema) -> Nodes:
    levels = np.array([len(variable.levels) for variable in schema.predictors])
    column = state.array("nodes.column", np.int32, None, within=(LEAF, len(levels) - 1))
    count, classes = len(column), len(schema.classes)
    nodes = Nodes(
        column,
        state.array("nodes.threshold", np.float64, count),
        state.array("nodes.sides", np.int8, count, levels.max(), within=(LEFT, STAY)),
        state.array("nodes.weight", np.float64, count, within=(5e-324, _LARGEST)),
        state.array("nodes.deviance", np.float64, count, within=(0, _LARGEST)),
        _responses(state, "nodes.value", count, classes),
        state.array("nodes.counts", np.float64, count, classes, within=(0, _LARGEST)),
        state.array("nodes.errors", np.float64, count, within=(0, _LARGEST)),
    )
    on_levels = (levels[column] > 0) & ~nodes.is_leaf
    require((np.isnan(nodes.threshold) == on_levels).all(), "a split does not suit its column")
    require(nodes.links, "the nodes do not form a tree")
    return nodes


def read_tree(state: State) -> FittedTree:
    """Rebuild a tree, checking every shape and index."""
    schema = Schema.from_json(state.value("schema", dict))
    require(schema.response is not None, "the response is missing")
    nodes = _read_nodes(state, schema)
    where = state.array("rows.where", np.int64, None, within=(0, len(nodes) - 1))
    count = len(where)
    require(count, "there are no training rows")
    w, w_column = np.full(count, np.nan), None
    if "rows.w" in state.header:
        w_column = state.count("rows.w", 0, len(schema.predictors) - 1)
    else:
        w = state.array("rows.w", np.float64, count, within=(0, _LARGEST))
    cases = Cases(where, _responses(state, "rows.y", count, len(schema.classes)), w)
    index = get_index(state, "rows.index", count)
    positions = state.array("rows.positions", np.int64, count, within=(0, 2**62))
    call = state.value("call", str)
    digest = state.value("rows.fingerprint", str) if "rows.fingerprint" in state else None
    return FittedTree(schema, call, nodes, cases, index, positions, w_column, None, digest)
