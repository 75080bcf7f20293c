"""A fitted rpart tree: its `Ensemble`, and its stored fields."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest.data import Schema
from pyrandomforest.data.schema import SUPERVISED_SCHEMA
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Numbers, Shares, Votes
from pyrandomforest.packages.rpart.nodes import Nodes, Splits
from pyrandomforest.packages.rpart.search import (
    ADJUSTED,
    BELOW,
    CUT,
    GAIN,
    LEFT,
    N_FIGURES,
    NEITHER,
    RIGHT,
)
from pyrandomforest.packages.rpart.settings import MAX_DEPTH, Control, Costs, costs_of
from pyrandomforest.packages.single_tree import MIN_SHARE
from pyrandomforest.rbase.arithmetic import r_row_sums
from pyrandomforest.storage.records import (
    COUNT,
    FINITE,
    NOT_NEGATIVE,
    Array,
    Labels,
    Record,
    Responses,
    Value,
)
from pyrandomforest.storage.state import require
from pyrandomforest.trees.assembly import assemble, set_words
from pyrandomforest.trees.format import LEAF, pack_sets

_TIE = 1e-12


@dataclass(frozen=True)
class LeastLoss(Shares):
    """The leaf holds probabilities, and the class of least expected loss wins."""

    loss: Floats = field(kw_only=True)

    def predicted(self, totals: Floats) -> np.ndarray:
        risks = sum(shares[:, None] * row for shares, row in zip(totals.T, self.loss, strict=True))
        return np.argmax(risks <= np.min(risks, axis=1, keepdims=True) * (1 + _TIE), axis=1)


@dataclass(frozen=True)
class SurrogateEnsemble(Ensemble):
    """One tree, whose own nodes route the rows. `trees` has it without its surrogates."""

    fitted: "FittedRpart" = field(kw_only=True)
    places: Longs = field(kw_only=True)
    """The position among the tree's own nodes of each node of `trees`."""

    has_surrogates = True

    def routable(self, x: Floats) -> Bools:
        return np.ones(x.shape[1], np.bool_)

    def totals(self, x: Floats, n_jobs: int) -> np.ndarray:
        own = self.fitted
        return (own.shares if own.schema.classes else own.nodes.value)[own.final_nodes(x)]

    def predicted(self, x: Floats, n_jobs: int) -> np.ndarray:
        return self.outcome.predicted(self.totals(x, n_jobs))

    def require_plain_routes(self, x: Floats | None) -> None:
        if x is None and self._has_undecided_levels():
            raise ValueError(
                "A node of this tree saw no row of some level, which then follows its surrogates. "
                "Only predict can follow them. Prune the tree, or merge rare levels."
            )
        if x is not None:
            leaves = self.leaves(x, 1)[0]
            is_misrouted = (leaves < 0) | (self.places[leaves] != self.fitted.final_nodes(x))
            if count := np.count_nonzero(is_misrouted):
                raise ValueError(
                    f"{count:,} rows have missing values, or a level that a node never saw, and "
                    "only predict can follow surrogates. Leave those rows out, or fill them in."
                )

    def _has_undecided_levels(self) -> bool:
        """Say whether a level can reach a node that neither its split nor its majority decides."""
        nodes, follows_majority = self.fitted.nodes, self.fitted.control.usesurrogate == 2
        larger, pending = nodes.larger_side, [(0, dict[int, Bools]())]
        while pending:
            node, reaching = pending.pop()
            if nodes.is_leaf[node]:
                continue
            column = int(nodes.splits.column[split := nodes.first_split[node]])
            sides = nodes.splits.sides[split, : self.n_levels[column]]
            levels = reaching.get(column, np.ones(len(sides), np.bool_))
            is_plain = follows_majority and larger[node] and not nodes.n_surrogates[node]
            if (levels & (sides == NEITHER)).any() and not is_plain:
                return True
            for child, other in (node + 1, RIGHT), (nodes.links.right[node], LEFT):
                pending.append((child, reaching | {column: levels & (sides != other)}))
        return False


@dataclass
class FittedRpart:
    """A tree, with the node and the response of each training row, unless those were left out."""

    call: str
    schema: Schema
    control: Control
    costs: Costs
    nodes: Nodes
    cptable: Floats
    n_dropped: int
    where: Longs
    y: Floats
    index: pd.Index

    def final_nodes(self, x: Floats) -> Longs:
        return self.nodes.final_nodes(x, self.control.usesurrogate)

    @property
    def adjusted_counts(self) -> Floats:
        """The chance under the priors that a row is in each node and of each class."""
        totals = self.nodes.counts[0]
        return self.nodes.counts * (self.costs.prior / np.where(totals, totals, 1))

    @cached_property
    def shares(self) -> Floats:
        """Each node's probabilities, `(n_nodes, n_classes)`."""
        counts = self.adjusted_counts
        counts = np.where(counts.any(axis=1, keepdims=True), counts, 1.0)
        return counts / r_row_sums(counts)[:, None] if counts.size else counts

    def importance(self) -> pd.Series:
        """Return each column's improvements, and its surrogates' shares of others'."""
        nodes, (columns, figures, _) = self.nodes, self.nodes.splits
        owner = np.repeat(np.arange(len(nodes)), nodes.n_splits + nodes.n_surrogates)
        first = nodes.first_split[owner]
        gains = figures[first, GAIN] * (1.0 if self.schema.classes else nodes.risk[owner])
        parts = np.where(first == np.arange(len(first)), 1.0, figures[:, ADJUSTED])
        totals = np.bincount(columns, gains * parts, len(self.schema.names))
        return pd.Series(totals, self.schema.names, float, name="Improvement")

    def pruned(self, cp: float) -> "FittedRpart":
        nodes, places = self.nodes.pruned(cp)
        if len(nodes) == len(self.nodes):
            return replace(self)
        table = self.cptable[: 1 + np.count_nonzero(self.cptable[:-1, 0] > cp)].copy()
        table[-1, 0] = cp
        return replace(self, nodes=nodes, cptable=table, where=places[self.where])

    @cached_property
    def ensemble(self) -> SurrogateEnsemble:
        nodes, schema, order = self.nodes, self.schema, [0]
        assert schema.response is not None
        # A leaf stands on a last, empty split.
        own = np.where(nodes.is_leaf, -1, nodes.first_split)
        column, figures, sides = (np.pad(a, [(0, 1), (0, 0)][: a.ndim])[own] for a in nodes.splits)
        column[nodes.is_leaf] = LEAF
        for node in order:  # In `Trees`, the values below a cut always go left.
            children = [] if nodes.is_leaf[node] else [node + 1, nodes.links.right[node]]
            order += children[:: -1 if figures[node, BELOW] == RIGHT else 1]
        places, words = np.array(order), set_words(column[order], schema.n_levels)
        sides = np.where(sides == NEITHER, nodes.larger_side[:, None], sides)
        sets = pack_sets(sides[order] == LEFT)
        is_leaf, n_classes = nodes.is_leaf[order], len(schema.classes)
        trees = assemble(
            np.array([0, len(order)]),
            column[order],
            np.where(is_leaf, 1.0, np.nextafter(figures[order, CUT], -np.inf)),
            nodes.value[order] * (is_leaf | (not n_classes)),
            np.zeros(len(order), np.int32),
            sets[np.arange(sets.shape[1]) < words[:, None]],
            schema.n_levels,
            n_classes,
            leaf_vectors=self.shares[places[is_leaf]] if n_classes else None,
        )
        cutoff = np.ones(n_classes)
        voting = Votes(schema.response, cutoff) if n_classes else None
        by_loss = LeastLoss(schema.response, cutoff, MIN_SHARE, loss=self.costs.loss)
        outcome = by_loss if n_classes else Numbers(schema.response)
        how = schema.n_levels, outcome, nodes.weight[order], 1, None, voting
        return SurrogateEnsemble(trees, *how, fitted=self, places=places)


def _checked(costs: dict[str, Any], nodes: Nodes, **fields: Any) -> FittedRpart:
    """Build a tree from stored fields, and check all that routing relies on."""
    links, (column, figures, sides) = nodes.links, nodes.splits
    is_in_order = links.depth.max() <= MAX_DEPTH and links.numbers() == nodes.number.tolist()
    require(is_in_order, "the nodes are not in order")
    fitted = FittedRpart(costs=costs_of(**costs, counts=nodes.counts[0]), nodes=nodes, **fields)
    complexity, n_levels = nodes.complexity, fitted.schema.n_levels
    require((nodes.n_splits + nodes.n_surrogates).sum() == len(column), "nodes and splits disagree")
    require((complexity <= complexity[links.parent])[1:].all(), "complexity is not in order")
    require(fitted.control.usesurrogate <= 2, "control.usesurrogate is out of range")
    require(sides.shape[1] == n_levels.max(), "splits.sides has the wrong shape")
    is_cut = n_levels[column] == 0
    require((abs(figures[:, BELOW]) == is_cut).all(), "a split is of the wrong kind")
    require(len(fitted.cptable) and fitted.cptable.shape[1] in (3, 5), "cptable is not valid")
    return fitted


_WHOLE = Value(int, within=COUNT)
STORED = Record(
    _checked,
    schema=SUPERVISED_SCHEMA,
    call=Value(str),
    n_dropped=_WHOLE,
    control=Record(
        Control,
        **dict.fromkeys(["minsplit", "minbucket", "maxcompete", "maxsurrogate"], _WHOLE),
        **dict.fromkeys(["usesurrogate", "surrogatestyle", "maxdepth"], _WHOLE),
        xval=Value(
            int, within=COUNT, dump=lambda xval: len(np.unique(xval)) if np.ndim(xval) else xval
        ),
        cp=Value(float, within=FINITE),
    ),
    costs=Record(
        key="parms",
        prior=Array(np.float64, "n_classes", within=(0, 1)),
        loss=Array(np.float64, "n_classes", "n_classes", within=NOT_NEGATIVE),
        by_information=Value(bool),
    ),
    nodes=Record(
        Nodes,
        number=Array(np.int64, "n_nodes", within=(1, 2 ** (MAX_DEPTH + 1))),
        n_rows=Array(np.int64, "n_nodes", within=(0, 2**31)),
        n_splits=Array(np.int64, "n_nodes", within=(0, 2**31)),
        n_surrogates=Array(np.int64, "n_nodes", within=(0, 2**31)),
        weight=Array(np.float64, "n_nodes", within=FINITE),
        risk=Array(np.float64, "n_nodes", within=FINITE),
        complexity=Array(np.float64, "n_nodes", within=FINITE),
        value=Responses("n_nodes"),
        counts=Array(np.float64, "n_nodes", "n_classes", within=NOT_NEGATIVE),
        splits=Record(
            Splits,
            column=Array(np.int32, "n_all_splits", within=(0, "n_columns - 1")),
            figures=Array(np.float64, "n_all_splits", N_FIGURES, within=FINITE),
            sides=Array(np.int8, "n_all_splits", None, within=(LEFT, RIGHT)),
        ),
    ),
    cptable=Array(np.float64, None, None),
    where=Array(np.int64, "n_kept", within=(0, "n_nodes - 1"), key="rows.where"),
    y=Responses("n_kept", key="rows.y"),
    index=Labels("n_kept", key="rows.index"),
)
