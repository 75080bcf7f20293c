"""A forest or a gbm as a whole graph: its inputs, its trees, and what it makes of their sums."""

import json
import math
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from pyrandomforest import __version__
from pyrandomforest.companions.gbm.as_trees import as_trees
from pyrandomforest.companions.gbm.fitted import FittedGbm
from pyrandomforest.data import Schema
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.base import Forest
from pyrandomforest.interop.onnx.ensemble import add_shares, add_sums, add_votes
from pyrandomforest.interop.onnx.graph import DOUBLE, IR_VERSION, OPSETS, STRING, Graph, declare
from pyrandomforest.interop.onnx.inputs import before_logarithm, read_inputs
from pyrandomforest.interop.onnx.size import file_size, require_room
from pyrandomforest.trees.format import Trees

_OUTPUTS = ("predicted", "prob")
_ROWS = "rows"


class _Writer:
    """A graph that reads a model's columns, and the trees that suit what it has read."""

    def __init__(self, schema: Schema, trees: Trees, remedy: str) -> None:
        """`remedy` says how to make a smaller model of this kind."""
        for name in schema.inputs:
            if name in ("", *_OUTPUTS):
                raise ValueError(
                    f"The column {name!r} cannot be an ONNX input, whose name must not be empty or "
                    "that of an output. Rename it, and fit again."
                )
        prefix = "_"
        while any(name.startswith(prefix) for name in schema.inputs):
            prefix += "_"
        self.schema, self.graph = schema, Graph(prefix)
        self.inputs = read_inputs(self.graph, schema, len(trees.missing_go_to_left) > 0)
        require_room(file_size(self.graph, schema, trees), remedy)
        self.trees = trees._replace(nodes=trees.nodes.copy())
        column, threshold = self.trees.nodes["column"], self.trees.nodes["threshold"]
        for place, name in self.inputs.logarithms.items():
            threshold[column == place] = before_logarithm(name, threshold[column == place])
        self._outputs: list[ValueInfoProto] = []

    @property
    def ensemble(self) -> tuple[Graph, str, Trees, Any]:
        return self.graph, self.inputs.x, self.trees, self.schema.n_levels

    def _masked(self, values: str, missing: float | int) -> str:
        if self.inputs.unpredictable is None:
            return values
        return self.graph.add("Where", self.inputs.unpredictable, missing, values)

    def put_numbers(self, values: str) -> None:
        self.graph.add("Reshape", self._masked(values, math.nan), [-1], output="predicted")
        self._outputs.append(declare("predicted", DOUBLE, _ROWS))

    def put_classes(self, strength: str) -> None:
        """Predict the class with the most strength, `(n_rows, n_classes)`; in a tie, the first."""
        if "" in self.schema.classes and self.inputs.unpredictable is not None:
            raise ValueError(
                "The response has the class '', which in an ONNX output stands for no prediction. "
                "Rename that class, and fit again."
            )
        add, labels = self.graph.add, [*map(str, self.schema.classes), ""]
        winners = self._masked(add("ArgMax", strength, axis=1), len(labels) - 1)
        add("Gather", labels, add("Reshape", winners, [-1]), output="predicted")
        self._outputs.append(declare("predicted", STRING, _ROWS))

    def put_probabilities(self, values: str) -> None:
        self.graph.add("Identity", self._masked(values, math.nan), output="prob")
        self._outputs.append(declare("prob", DOUBLE, _ROWS, None))

    def model(self) -> ModelProto:
        inputs = [declare(name, kind, _ROWS, 1) for name, kind in self.inputs.types.items()]
        model = helper.make_model(
            helper.make_graph(self.graph.nodes, "pyrandomforest", inputs, self._outputs),
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="pyrandomforest",
            producer_version=__version__,
        )
        if self.schema.classes:
            helper.set_model_props(model, {"classes": json.dumps(self.schema.classes)})
        return model


def _row_sums(graph: Graph, table: str, width: int) -> str:
    """Sum each row of `(n_rows, width)` from left to right."""
    return graph.add("Gather", graph.add("CumSum", table, 1), [width - 1], axis=1)


def forest_model(forest: Forest, by_shares: bool) -> ModelProto:
    """With `by_shares`, a classifier averages its leaves' class shares instead of voting."""
    trees = kept_trees(forest)
    if not by_shares:
        trees = trees._replace(leaf_vectors=np.empty((0, 0)))
    writer = _Writer(forest.schema, trees, "Fit fewer trees, or smaller ones.")
    add, n_trees, n_classes = writer.graph.add, float(forest.n_trees), forest.n_classes
    if not n_classes:
        values = add("Div", add_sums(*writer.ensemble), n_trees)
        if (line := forest.bias_correction) is not None:
            center = forest.options.center
            values = add("Add", center + line[0], add("Mul", line[1], add("Sub", values, center)))
        writer.put_numbers(values)
        return writer.model()
    if by_shares:
        sums = add_shares(*writer.ensemble, n_classes)
        strength = shares = add("Div", sums, _row_sums(writer.graph, sums, n_classes))
    else:
        strength = add_votes(*writer.ensemble, n_classes)
        shares = add("Div", strength, n_trees)
    writer.put_classes(add("Div", strength, np.asarray(forest.options.cutoff)))
    writer.put_probabilities(shares)
    return writer.model()


def gbm_model(fitted: FittedGbm, n_trees: int) -> ModelProto:
    writer = _Writer(fitted.schema, as_trees(fitted, n_trees).trees, "Give a lower n_trees.")
    add = writer.graph.add
    writer.put_numbers(link := add("Add", add_sums(*writer.ensemble), float(fitted.start)))
    if fitted.settings.bernoulli:
        odds_against = add("Exp", add("Mul", link, [1.0, -1.0]))
        writer.put_probabilities(add("Reciprocal", add("Add", odds_against, 1.0)))
    return writer.model()
