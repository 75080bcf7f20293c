"""All that a fitted tree holds: its limits, its nodes and its training rows.

Unlike a forest's, these trees let a row stop at an inner node: on a missing value, or on a level
that the node never saw.
"""

import re
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.packages.inputs import row_weights
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.format import LEAF, pack_sets
from pyrandomforest.trees.ternary import ThreeWayNodes, WeightedTrees, binary_trees


@record
class TreeControl(RList):
    """What `tree_control` returns."""

    mincut: float
    minsize: float
    mindev: float


LEFT, RIGHT, STAY = 0, 1, 2
Sides = NDArray[np.int8]

NO_PARENT = -1

MIN_SHARE = 1e-3
"""What a class's share of 0 counts as under a logarithm."""


class Links(NamedTuple):
    """Positions in the list. A split's left child is the next node."""

    parent: Longs
    right: Longs
    depth: Longs


@dataclass(frozen=True)
class NodeTable:
    """Arrays of shape `(n_nodes,)`, unless stated. The fields' names are keys in saved files."""

    column: Ints
    threshold: Floats
    """A number goes left if it is below this. NaN where the split is on levels."""
    sides: Sides
    """LEFT, RIGHT or STAY for each level, `(n_nodes, max_levels)`."""
    weight: Floats
    deviance: Floats
    value: Floats
    """The mean response, or the class from 0."""
    counts: Floats
    """Each class's weight, `(n_nodes, n_classes)`."""
    errors: Floats
    """The weight of the rows that are not of the node's class."""

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def is_leaf(self) -> Bools:
        return self.column == LEAF

    @cached_property
    def shares(self) -> Floats:
        return self.counts / self.weight[:, None]

    @cached_property
    def links(self) -> Links:
        """Derive the links from the order of the nodes, so that a file holds none to check."""
        parent, right, depth = [NO_PARENT] * len(self), [0] * len(self), [0] * len(self)
        waiting = [NO_PARENT]
        for node, is_leaf in enumerate(self.is_leaf.tolist()):
            require(waiting, "a node has no parent")
            parent[node] = above = waiting.pop()
            if above != NO_PARENT:
                right[above], depth[node] = node, depth[above] + 1
            if not is_leaf:
                waiting += [node, node]
        require(not waiting, "a split lacks its children")
        return Links(np.array(parent), np.array(right), np.array(depth))

    @cached_property
    def numbers(self) -> list[int]:
        """R's node numbers: the root is 1, and the children of i are 2i and 2i + 1."""
        numbers = [1]
        for node, above in enumerate(self.links.parent.tolist()[1:], 1):
            numbers.append(2 * numbers[above] + (node != above + 1))
        return numbers

    def route(self, x: Floats) -> Longs:
        """Return the node at which each row of `x`, `(n_columns, n_rows)`, stops."""
        where = np.zeros(x.shape[1], np.int64)
        moving = np.arange(x.shape[1])
        while len(moving := moving[~self.is_leaf[where[moving]]]):
            at = where[moving]
            values, threshold = x[self.column[at], moving], self.threshold[at]
            side = np.where(np.isnan(values), STAY, np.where(values < threshold, LEFT, RIGHT))
            coded = np.isnan(threshold) & (side != STAY)
            side[coded] = self.sides[at[coded], values[coded].astype(np.intp) - 1]
            where[moving] = np.choose(side, [at + 1, self.links.right[at], at])
            moving = moving[side != STAY]
        return where

    def snip(self, collapsed: Bools) -> tuple["NodeTable", Longs]:
        """Make these nodes leaves. Also return the new position that takes each old node's rows."""
        kept = np.ones(len(self), np.bool_)
        for node, above in enumerate(self.links.parent.tolist()[1:], 1):
            kept[node] = kept[above] and not collapsed[above]
        nodes = NodeTable(*(getattr(self, field.name)[kept] for field in fields(self)))
        leaves = collapsed[kept]
        nodes.column[leaves], nodes.threshold[leaves], nodes.sides[leaves] = LEAF, 0.0, STAY
        return nodes, np.cumsum(kept) - 1


_LARGEST = float(np.finfo(np.float64).max)


@dataclass
class FittedTree:
    """A tree's nodes and its training rows, whose predictors are not stored."""

    call: str
    control: TreeControl | None
    """The limits of its growth, or None if an older file does not tell them."""
    nodes: NodeTable
    training: TrainingSet
    where: Longs
    """The node in which each training row ends, `(n_rows,)`."""

    @property
    def schema(self) -> Schema:
        return self.training.schema

    def require_rows(self, remedy: str) -> None:
        if not len(self.training):
            raise ValueError(f"This tree was saved with keep_rows=False, and has no rows. {remedy}")

    def without_rows(self) -> "FittedTree":
        training = TrainingSet.of(self.schema, None, np.empty(0), pd.RangeIndex(0))
        return replace(self, training=training, where=self.where[:0])


def write_tree(fitted: FittedTree, state: State) -> None:
    training = fitted.training
    state.put("schema", training.schema.to_json())
    state.put("call", fitted.call)
    state.put("control", fitted.control and np.array(astuple(fitted.control)))
    for field in fields(NodeTable):
        state.put(f"nodes.{field.name}", getattr(fitted.nodes, field.name))
    state.put("rows.where", fitted.where)
    state.put("rows.y", training.y)
    state.put("rows.w", training.repeated_columns().get("weights", row_weights(training)))
    state.put("rows.positions", training.positions)
    state.put("rows.fingerprint", training.fingerprint or None)
    put_index(state, "rows.index", training.index)


def _responses(state: State, name: str, count: int, n_classes: int) -> Floats:
    within = (0, n_classes - 1) if n_classes else (-_LARGEST, _LARGEST)
    values = state.array(name, np.float64, count, within=within)
    require(not n_classes or (values == np.floor(values)).all(), f"{name} holds a fraction")
    return values


def _read_nodes(state: State, schema: Schema) -> NodeTable:
    n_levels = np.array([len(variable.levels) for variable in schema.predictors])
    column = state.array("nodes.column", np.int32, None, within=(LEAF, len(n_levels) - 1))
    count, n_classes = len(column), len(schema.classes)
    nodes = NodeTable(
        column,
        state.array("nodes.threshold", np.float64, count),
        state.array("nodes.sides", np.int8, count, n_levels.max(), within=(LEFT, STAY)),
        state.array("nodes.weight", np.float64, count, within=(5e-324, _LARGEST)),
        state.array("nodes.deviance", np.float64, count, within=(0, _LARGEST)),
        _responses(state, "nodes.value", count, n_classes),
        state.array("nodes.counts", np.float64, count, n_classes, within=(0, _LARGEST)),
        state.array("nodes.errors", np.float64, count, within=(0, _LARGEST)),
    )
    on_levels = (n_levels[column] > 0) & ~nodes.is_leaf
    require((np.isnan(nodes.threshold) == on_levels).all(), "a split does not suit its column")
    require(nodes.links, "the nodes do not form a tree")
    return nodes


def _read_control(state: State) -> TreeControl | None:
    if "control" in state:
        return TreeControl(*state.array("control", np.float64, 3, within=(0, np.inf)).tolist())
    # Before version 3 no file held the limits, but the call shows whether they were the defaults.
    given = re.search(r"\b(control|mincut|minsize|mindev) = ", state.value("call", str))
    return None if given else TreeControl(5.0, 10.0, 0.01)


def read_tree(state: State) -> FittedTree:
    """Rebuild a tree, checking every shape and index."""
    schema = Schema.from_json(state.value("schema", dict))
    require(schema.response is not None, "the response is missing")
    nodes = _read_nodes(state, schema)
    where = state.array("rows.where", np.int64, None, within=(0, len(nodes) - 1))
    count = len(where)
    weights, repeated = np.full(count, np.nan), {}
    if "rows.w" in state.header:
        repeated["weights"] = state.count("rows.w", 0, len(schema.predictors) - 1)
    else:
        weights = state.array("rows.w", np.float64, count, within=(0, _LARGEST))
    digest = state.value("rows.fingerprint", str) if "rows.fingerprint" in state else ""
    training = TrainingSet(
        schema=schema,
        x=np.empty((0, count)),
        y=_responses(state, "rows.y", count, len(schema.classes)),
        index=get_index(state, "rows.index", count),
        positions=state.array("rows.positions", np.int64, count, within=(0, 2**62)),
        weights=weights,
        saved_fingerprint=digest,  # Format version 1 has none.
        saved_as_column=repeated,
    )
    return FittedTree(state.value("call", str), _read_control(state), nodes, training, where)


def as_trees(fitted: FittedTree) -> WeightedTrees:
    """Return one tree that predicts the same, and takes missing values.

    In classification every leaf has a vector of class shares, and its `value` is its class.
    """
    nodes, count = fitted.nodes, len(fitted.nodes)
    # Each node gets a copy that is a leaf, for the rows that stop there.
    own, both = np.arange(count), np.tile(np.arange(count), 2)
    children = np.column_stack([(own + 1) % count, nodes.links.right, own + count])
    stopped = np.maximum(nodes.weight - nodes.weight[children[:, :2]].sum(axis=1), 0)
    three_way = ThreeWayNodes(
        column=np.concatenate([nodes.column, np.full_like(nodes.column, LEAF)]),
        children=children[both],
        threshold=nodes.threshold[both],
        left_levels=pack_sets(nodes.sides == LEFT)[both],
        known_levels=pack_sets(nodes.sides != STAY)[both],
        value=nodes.value[both],
        weight=np.concatenate([nodes.weight, stopped]),
        shares=nodes.shares[both] if fitted.schema.classes else None,
    )
    return binary_trees(three_way, np.zeros(1, np.int64), fitted.schema.n_levels)
