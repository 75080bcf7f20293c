"""All that a fitted tree holds: its limits, its nodes and its training rows.

Unlike a forest's trees, this one lets a row stop at a split: on a missing value, or on a level that
the node never saw.
"""

import re
from dataclasses import astuple, dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.schema import SUPERVISED_SCHEMA
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Numbers, Shares, Votes
from pyrandomforest.packages.inputs import row_weights
from pyrandomforest.packages.single_tree import MIN_SHARE, PreorderNodes, level_counts
from pyrandomforest.storage.records import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    Array,
    Either,
    Labels,
    Record,
    Responses,
    Value,
)
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.format import LEAF, pack_sets
from pyrandomforest.trees.ternary import ThreeWayNodes, binary_trees


@record
class TreeControl(RList):
    """The limits of a tree's growth, as `tree_control` returns them."""

    mincut: float
    minsize: float
    mindev: float


LEFT, RIGHT, STAY = 0, 1, 2
Sides = NDArray[np.int8]


@dataclass(frozen=True)
class NodeTable(PreorderNodes):
    """The nodes, for R's fields and for pruning. Each array is `(n_nodes,)`, unless stated."""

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
    def gains(self) -> Floats:
        """The deviance that each inner node's split removed."""
        left, right = self.deviance[self.inner + 1], self.deviance[self.links.right[self.inner]]
        return self.deviance[self.inner] - (left + right)

    @cached_property
    def shares(self) -> Floats:
        return self.counts / self.weight[:, None]

    def snip(self, collapsed: Bools) -> tuple["NodeTable", Longs]:
        """Make these nodes leaves. Also return the new position that takes each old node's rows."""
        kept = np.ones(len(self), np.bool_)
        for node, above in enumerate(self.links.parent.tolist()[1:], 1):
            kept[node] = kept[above] and not collapsed[above]
        nodes = NodeTable(*(getattr(self, each.name)[kept] for each in fields(self)))
        leaves = collapsed[kept]
        nodes.column[leaves], nodes.threshold[leaves], nodes.sides[leaves] = LEAF, 0.0, STAY
        return nodes, np.cumsum(kept) - 1


@dataclass(frozen=True)
class TreeEnsemble(Ensemble):
    """One tree in the format of all models, with a leaf for each place where a row can stop."""

    positions: Longs = field(kw_only=True)
    """For each node of `trees`, the position in the `NodeTable` of the node that it stands for."""

    def where(self, x: Floats) -> Longs:
        """Return the position of the node at which each row of `x` stops, `(n_rows,)`."""
        return self.positions[self.leaves(np.ascontiguousarray(x), 1)[0]]


def as_ensemble(nodes: NodeTable, schema: Schema) -> TreeEnsemble:
    """Convert the nodes. In classification every leaf has both its class and the class shares."""
    assert schema.response is not None
    # Each node gets a copy that is a leaf, for the rows that stop there.
    count, own = len(nodes), np.arange(len(nodes))
    children = np.column_stack([(own + 1) % count, nodes.links.right, own + count])
    both = np.tile(own, 2)
    stopped = np.maximum(nodes.weight - nodes.weight[children[:, :2]].sum(axis=1), 0)
    three_way = ThreeWayNodes(
        column=np.concatenate([nodes.column, np.full_like(nodes.column, LEAF)]),
        children=children[both],
        threshold=nodes.threshold[both],
        left_levels=pack_sets(nodes.sides == LEFT)[both],
        known_levels=pack_sets(nodes.sides != STAY)[both],
        value=nodes.value[both],
        weight=np.concatenate([nodes.weight, stopped]),
        shares=nodes.shares[both] if schema.classes else None,
    )
    n_levels, cutoff = level_counts(schema), np.ones(len(schema.classes))
    trees, weights, source = binary_trees(three_way, np.zeros(1, np.int64), n_levels)
    voting = Votes(schema.response, cutoff) if schema.classes else None
    outcome = Shares(schema.response, cutoff, MIN_SHARE) if voting else Numbers(schema.response)
    return TreeEnsemble(trees, n_levels, outcome, weights, 1, voting=voting, positions=both[source])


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

    @cached_property
    def ensemble(self) -> TreeEnsemble:
        return as_ensemble(self.nodes, self.schema)

    def importance(self) -> pd.Series:
        """Return the deviance that each predictor's splits removed."""
        nodes, names = self.nodes, self.schema.names
        removed = np.bincount(nodes.column[nodes.inner], nodes.gains, len(names))
        return pd.Series(removed, names, float, name="Deviance removed")

    def require_rows(self, remedy: str) -> None:
        if not len(self.training):
            raise ValueError(f"This tree was saved with keep_rows=False, and has no rows. {remedy}")

    def without_rows(self) -> "FittedTree":
        training = TrainingSet.of(self.schema, None, np.empty(0), pd.RangeIndex(0))
        return replace(self, training=training, where=self.where[:0])


_STORED = Record(
    schema=SUPERVISED_SCHEMA,
    call=Value(str),
    control=Array(
        np.float64,
        3,
        within=(0, np.inf),
        default=None,
        dump=astuple,
        load=lambda limits: TreeControl(*limits.tolist()),
    ),
    nodes=Record(
        NodeTable,
        column=Array(np.int32, "n_nodes", within=(LEAF, "n_columns - 1")),
        threshold=Array(np.float64, "n_nodes"),
        sides=Array(np.int8, "n_nodes", None, within=(LEFT, STAY)),
        weight=Array(np.float64, "n_nodes", within=POSITIVE),
        deviance=Array(np.float64, "n_nodes", within=NOT_NEGATIVE),
        value=Responses("n_nodes"),
        counts=Array(np.float64, "n_nodes", "n_classes", within=NOT_NEGATIVE),
        errors=Array(np.float64, "n_nodes", within=NOT_NEGATIVE),
    ),
    where=Array(np.int64, "n_rows", within=(0, "n_nodes - 1"), key="rows.where"),
    # Weights that repeat a predictor are stored as its position.
    weights=Either(
        Array(np.float64, "n_rows", within=NOT_NEGATIVE),
        Value(int, within=(0, "n_columns - 1")),
        key="rows.w",
    ),
    training=Record(
        key="rows",
        y=Responses("n_rows"),
        index=Labels("n_rows"),
        positions=Array(np.int64, "n_rows", within=COUNT),
        fingerprint=Value(str, default=""),  # Format version 1 has none.
    ),
)


def write_tree(fitted: FittedTree, state: State) -> None:
    weights = fitted.training.repeated_columns().get("weights", row_weights(fitted.training))
    _STORED.write(state, fitted, weights=weights)


def read_tree(state: State) -> FittedTree:
    """Rebuild a tree, checking every shape and index."""
    schema, call, control, nodes, where, weights, rows = _STORED.read(state).values()
    n_levels = level_counts(schema)
    require(nodes.sides.shape[1] == n_levels.max(), "nodes.sides has the wrong type or shape")
    on_levels = (n_levels[nodes.column] > 0) & ~nodes.is_leaf
    require((np.isnan(nodes.threshold) == on_levels).all(), "a split does not suit its column")
    require(nodes.links, "the nodes do not form a tree")
    # Before version 3 no file held the limits, but the call shows whether they were the defaults.
    if control is None and not re.search(r"\b(control|mincut|minsize|mindev) = ", call):
        control = TreeControl(mincut=5.0, minsize=10.0, mindev=0.01)
    is_column = isinstance(weights, int)
    training = TrainingSet(
        schema=schema,
        x=np.empty((0, len(where))),
        weights=np.full(len(where), np.nan) if is_column else weights,
        saved_as_column={"weights": weights} if is_column else {},
        saved_fingerprint=rows.pop("fingerprint"),
        **rows,
    )
    return FittedTree(call, control, nodes, training, where)
