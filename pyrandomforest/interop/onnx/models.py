"""A model as a whole graph: its inputs, its trees, and what it makes of their sums."""

import json
import math

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from pyrandomforest._util import VERSION
from pyrandomforest.interop.onnx.ensemble import (
    add_shares,
    add_sums,
    add_votes,
    file_size,
    require_room,
)
from pyrandomforest.interop.onnx.graph import DOUBLE, IR_VERSION, OPSETS, STRING, Graph, declare
from pyrandomforest.interop.onnx.inputs import read_inputs
from pyrandomforest.model.base import Model
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import LogOdds, Shares, Votes

_OUTPUTS = ("predicted", "prob")
_ROWS = "rows"


class _Writer:
    """A graph that reads a model's columns, and the trees that suit what it has read."""

    def __init__(self, model: Model, ensemble: Ensemble) -> None:
        schema, trees = model.schema, ensemble.trees
        if not isinstance(ensemble.outcome, Shares):
            trees = trees._replace(leaf_vectors=np.empty((0, 0)))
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
        self.inputs = read_inputs(self.graph, model, trees)
        require_room(file_size(self.graph, schema, self.inputs.trees, ensemble.n_levels))
        self.ensemble = self.graph, self.inputs.x, self.inputs.trees, ensemble.n_levels
        self._outputs: list[ValueInfoProto] = []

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
            producer_version=VERSION,
        )
        if self.schema.classes:
            helper.set_model_props(model, {"classes": json.dumps(self.schema.classes)})
        return model


def _row_sums(graph: Graph, table: str, width: int) -> str:
    """Sum each row of `(n_rows, width)` from left to right."""
    return graph.add("Gather", graph.add("CumSum", table, 1), [width - 1], axis=1)


def onnx_model(model: Model, ensemble: Ensemble) -> ModelProto:
    writer, outcome = _Writer(model, ensemble), ensemble.outcome
    add = writer.graph.add
    if not isinstance(outcome, Votes):
        values = add("Div", add_sums(*writer.ensemble), float(ensemble.divisor))
        if (line := ensemble.line) is not None:
            values = add("Sub", values, float(line.center))
            values = add("Add", float(line.offset), add("Mul", float(line.slope), values))
        if not isinstance(outcome, LogOdds):
            writer.put_numbers(values)
            return writer.model()
        odds_against = add("Exp", add("Mul", values, [-outcome.sign(0), -outcome.sign(1)]))
        shares = add("Reciprocal", add("Add", odds_against, 1.0))
        if outcome.predicts_classes:
            writer.put_classes(shares)
        else:
            writer.put_numbers(values)
        writer.put_probabilities(shares)
        return writer.model()
    n_classes = len(outcome.classes)
    if isinstance(outcome, Shares):
        sums = add_shares(*writer.ensemble, n_classes)
        strength = shares = add("Div", sums, _row_sums(writer.graph, sums, n_classes))
        if ensemble.voting is not None:
            strength = add_votes(*writer.ensemble, n_classes)
    else:
        strength = add_votes(*writer.ensemble, n_classes)
        shares = add("Div", strength, float(ensemble.trees.n_trees))
    writer.put_classes(add("Div", strength, np.asarray(outcome.cutoff)))
    writer.put_probabilities(shares)
    return writer.model()
