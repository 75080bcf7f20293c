"""A model as a whole graph: its inputs, its trees, and what it makes of their sums."""

import json
import math
from functools import singledispatch

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from pyrandomforest._util import VERSION
from pyrandomforest.engine.calibration import SHARE_OFFSET
from pyrandomforest.engine.residuals import origin_of
from pyrandomforest.interop.onnx.ensemble import add_shares, add_sums, add_votes
from pyrandomforest.interop.onnx.graph import DOUBLE, IR_VERSION, OPSETS, STRING, Graph, declare
from pyrandomforest.interop.onnx.inputs import read_inputs
from pyrandomforest.interop.onnx.size import file_size, require_room
from pyrandomforest.model.base import Model
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.intervals import IntervalScale, squared
from pyrandomforest.model.outcome import Binary, CalibratedShares, Numbers, Outcome, Shares, Votes

_OUTPUTS = ("predicted", "prob")
_LIMITS = ("lwr", "upr")
_ROWS = "rows"


class Writer:
    """A graph that reads a model's columns, and the trees that suit what it has read."""

    def __init__(self, model: Model, ensemble: Ensemble, multiples: IntervalScale | None) -> None:
        schema, trees = model.schema, ensemble.trees
        if not ensemble.outcome.has_leaf_vectors:
            trees = trees._replace(leaf_vectors=np.empty((0, 0)))
        for name in schema.inputs:
            if name in ("", *_OUTPUTS, *(_LIMITS if multiples else ())):
                raise ValueError(
                    f"The column {name!r} cannot be an ONNX input, whose name must not be empty or "
                    "that of an output. Rename it, and fit again."
                )
        prefix = "_"
        while any(name.startswith(prefix) for name in schema.inputs):
            prefix += "_"
        self.schema, self.ensemble, self.graph = schema, ensemble, Graph(prefix)
        self.inputs = read_inputs(self.graph, model, trees)
        size = file_size(self.graph, schema, self.inputs.trees, ensemble.n_levels)
        require_room(size * (2 if multiples else 1))
        # The first arguments of `add_sums`, `add_votes` and `add_shares`.
        self.trees = self.graph, self.inputs.x, self.inputs.trees, ensemble.n_levels
        self._outputs: list[ValueInfoProto] = []

    def _masked(self, values: str, missing: float | int) -> str:
        if self.inputs.unpredictable is None:
            return values
        return self.graph.add("Where", self.inputs.unpredictable, missing, values)

    def put_numbers(self, values: str, name: str = "predicted") -> None:
        self.graph.add("Reshape", self._masked(values, math.nan), [-1], output=name)
        self._outputs.append(declare(name, DOUBLE, _ROWS))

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


def _combined_values(writer: Writer, mean: str = "") -> str:
    """Add what `Ensemble.combine` gives, `(n_rows, 1)`. `mean` is the trees' mean, if known."""
    add, ensemble = writer.graph.add, writer.ensemble
    values = mean or add("Div", add_sums(*writer.trees), float(ensemble.divisor))
    if (line := ensemble.line) is None:
        return values
    values = add("Sub", values, float(line.center))
    return add("Add", float(line.offset), add("Mul", float(line.slope), values))


@singledispatch
def put_outputs(outcome: Outcome, writer: Writer) -> None:
    """Add the outputs that `predict` gives. Each kind of outcome registers its own."""
    raise TypeError(f"ONNX has no outputs for a model that predicts {type(outcome).__name__}.")


@put_outputs.register
def _put_numbers(outcome: Numbers, writer: Writer) -> None:
    writer.put_numbers(_combined_values(writer))


@put_outputs.register
def _put_binary(outcome: Binary, writer: Writer) -> None:
    add, values = writer.graph.add, _combined_values(writer)
    intercepts, slopes = np.transpose([outcome.output_line(which) for which in range(2)])
    shares = add("Add", add("Mul", values, slopes), intercepts)
    if outcome.logit:
        shares = add("Reciprocal", add("Add", add("Exp", add("Neg", shares)), 1.0))
    if outcome.predicts == "class":
        writer.put_classes(shares)
    elif outcome.predicts == "probability":
        writer.put_numbers(add("Gather", shares, [outcome.modelled], axis=1))
    else:
        writer.put_numbers(values)
    writer.put_probabilities(shares)


@put_outputs.register
def _put_votes(outcome: Votes, writer: Writer) -> None:
    add, votes = writer.graph.add, add_votes(*writer.trees, len(outcome.classes))
    writer.put_classes(add("Div", votes, np.asarray(outcome.cutoff)))
    writer.put_probabilities(add("Div", votes, float(writer.ensemble.trees.n_trees)))


def _normalised(writer: Writer, sums: str) -> str:
    add, last = writer.graph.add, len(writer.ensemble.outcome.classes) - 1
    return add("Div", sums, add("Gather", add("CumSum", sums, 1), [last], axis=1))  # Left to right.


@put_outputs.register
def _put_calibrated(outcome: CalibratedShares, writer: Writer) -> None:
    add, (slope, mean, _) = writer.graph.add, outcome.calibration
    shares = _normalised(writer, add_shares(*writer.trees, len(mean)))
    ratios = add("Div", add("Add", shares, SHARE_OFFSET), mean + SHARE_OFFSET)
    chances = _normalised(writer, add("Mul", add("Pow", ratios, slope), mean))
    writer.put_classes(add("Div", chances, np.asarray(outcome.cutoff)))
    writer.put_probabilities(chances)


@put_outputs.register
def _put_shares(outcome: Shares, writer: Writer) -> None:
    add, n_classes = writer.graph.add, len(outcome.classes)
    shares = _normalised(writer, add_shares(*writer.trees, n_classes))
    strength = shares if writer.ensemble.voting is None else add_votes(*writer.trees, n_classes)
    writer.put_classes(add("Div", strength, np.asarray(outcome.cutoff)))
    writer.put_probabilities(shares)


def _put_interval(writer: Writer, multiples: IntervalScale) -> None:
    """Add what `predict_interval` gives."""
    (graph, x, trees, n_levels), count = writer.trees, float(writer.ensemble.divisor)
    add = graph.add
    mean = add("Div", add_sums(*writer.trees), count)
    mean_square = add("Div", add_sums(graph, x, squared(trees), n_levels), count)
    gap = add("Sub", mean, origin_of(trees))
    variance = add("Max", add("Sub", mean_square, add("Mul", gap, gap)), 0.0)
    scale = add("Add", add("Sqrt", add("Mul", variance, count / (count - 1))), multiples.offset)
    writer.put_numbers(fit := _combined_values(writer, mean))
    for name, multiple in zip(_LIMITS, multiples[:2], strict=True):
        writer.put_numbers(add("Add", fit, add("Mul", scale, multiple)), name)


def onnx_model(model: Model, ensemble: Ensemble, multiples: IntervalScale | None) -> ModelProto:
    """Return the graph of a model that predicts with this ensemble."""
    ensemble.require_plain_routes(None)
    writer = Writer(model, ensemble, multiples)
    if multiples is None:
        put_outputs(ensemble.outcome, writer)
    else:
        _put_interval(writer, multiples)
    return writer.model()
