"""The part of a graph that reads the original columns, as `Schema.encode` does."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.labels import Label, match_labels, r_labels
from pyrandomforest.data.formula.functions import BY_ROW
from pyrandomforest.data.formula.syntax import Node
from pyrandomforest.data.variables import Variable
from pyrandomforest.interop.onnx.graph import DOUBLE, STRING, Graph

# IEEE 754 fixes the results of these, so every runtime rounds them as we do.
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_FUNCTIONS = {"sqrt": "Sqrt", "abs": "Abs", "floor": "Floor", "ceiling": "Ceil", "I": "Identity"}
_LOGARITHMS = {"log": 0.0, "log2": 0.0, "log10": 0.0, "log1p": -1.0}
"""The least number that each takes. Runtimes round these differently, so none is computed."""
_FACTOR_MAKERS = ("factor", "as.factor", "ordered", "as.ordered")


class Inputs(NamedTuple):
    types: dict[str, int]
    """The element type of each input, by its name."""
    x: str
    """The encoded predictors, `(n_rows, n_predictors)`, with NaN where missing."""
    unpredictable: str | None
    """Marks, as `(n_rows, 1)`, the rows that get no prediction. None if all get one."""
    logarithms: dict[int, str]
    """The predictors that `x` holds before their logarithm is taken, and its name."""


def _refuse(variable: Variable, cause: str) -> ValueError:
    return ValueError(
        f"The term {variable.name!r} cannot be written as ONNX: {cause}. Compute it as a column "
        "of the data, and fit again."
    )


def _spellings(variable: Variable, left_out: tuple[Label, ...]) -> dict[str, int]:
    """Return the code of each text that stands for a level, other than those `left_out`."""
    levels = variable.levels
    numbers = [repr(float(level)) for level in levels if type(level) is int]
    truths = ["true", "false"] * any(isinstance(level, bool) for level in levels)
    texts = [*map(str, levels), *r_labels(levels), *numbers, *truths]
    places = zip(texts, match_labels(texts, levels), strict=True)
    return {text: k + 1 for text, k in places if k >= 0 and levels[k] not in left_out}


class _Reader:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.types: dict[str, int] = {}

    def column(self, variable: Variable, name: str, kind: int) -> str:
        if self.types.setdefault(name, kind) != kind:
            raise _refuse(variable, f"the model reads {name!r} both as labels and as numbers")
        return name

    def codes(self, variable: Variable, left_out: tuple[Label, ...]) -> str:
        """Return a factor's codes from 1. Any other text gets 0."""
        node = variable.node
        if node.op == "call" and node.value in _FACTOR_MAKERS:
            first, *others = node.args
            if any(each.op != "=" or each.value == "labels" for each in others):
                raise _refuse(variable, "it renames its levels")
            node = first.args[0] if first.op == "=" and first.value == "x" else first
        if node.op != "name":
            raise _refuse(variable, "it computes a factor")
        codes = _spellings(variable, left_out)
        if "" in codes:
            raise ValueError(
                f"The column {node.value!r} has the label '', which in an ONNX input stands for a "
                "missing value. Rename that label or make it missing, and fit again."
            )
        return self.graph.add(
            "LabelEncoder",
            self.column(variable, node.value, STRING),
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=0,
        )

    def number(self, variable: Variable, node: Node) -> str:
        add, args = self.graph.add, node.args
        if node.op == "name":
            return self.column(variable, node.value, DOUBLE)
        if node.op == "=" and node.value == "x":  # A stored call names its arguments.
            return self.number(variable, args[0])
        if node.op == "constant" and not isinstance(node.value, str):
            return self.graph.constant(float(node.value))
        if node.op == "^" and args[1] == Node("constant", value=2.0):
            return add("Mul", base := self.number(variable, args[0]), base)
        is_function = node.op == "call" and node.value in _FUNCTIONS and len(args) == 1
        if not (is_function or node.op in ("(", "sum", *_OPERATORS)):
            part = f"{node.value}()" if node.op == "call" else repr(node.value or node.op)
            raise _refuse(variable, f"it uses {part}")
        first, *others = (self.number(variable, each) for each in args)
        if is_function:
            return add(_FUNCTIONS[node.value], first)
        if not others:
            return add("Neg", first) if node.op == "-" else first
        signs = node.value[1:] if node.op == "sum" else node.op
        for sign, other in zip(signs, others, strict=True):
            first = add(_OPERATORS[sign], first, other)
        return first


def read_inputs(graph: Graph, schema: Schema, routes_missing: bool) -> Inputs:
    """Add the reading of the columns, for trees that do or do not take missing values."""
    reader, add, columns, logarithms = _Reader(graph), graph.add, [], {}
    for place, variable in enumerate(schema.predictors):
        node = variable.node
        if variable.fill is not None and node.op != "name":
            raise _refuse(variable, "na_roughfix fills the columns inside it")
        if variable.levels:
            codes = reader.codes(variable, variable.absent if schema.learns_missing else ())
            column = add("Where", add("Greater", codes, 0), add("Cast", codes, to=DOUBLE), math.nan)
        elif any(
            each.kind not in ("number", "logical", "integer") for each in variable.term_inputs
        ):
            raise _refuse(variable, "it computes with a column that does not hold numbers")
        elif node.op == "call" and node.value in _LOGARITHMS and len(node.args) == 1:
            logarithms[place], column = node.value, reader.number(variable, node.args[0])
            column = add("Where", add("Less", column, _LOGARITHMS[node.value]), math.nan, column)
        else:
            column = reader.number(variable, node)
        if variable.fill is not None:
            column = add("Where", add("IsNaN", column), variable.fill, column)
        columns.append(column)
    x = add("Concat", *columns, axis=1)
    unpredictable = None if routes_missing else graph.any_in_row(add("IsNaN", x))
    return Inputs(reader.types, x, unpredictable, logarithms)


def _bisect(holds: Callable[[Floats], np.ndarray], least: float, count: int) -> Floats:
    """Return the largest doubles, from `least` on, for which a falling condition holds."""

    def doubles(ranks: np.ndarray) -> Floats:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    # Doubles of one sign are in the order of their bits.
    low = np.full(count, -np.float64(abs(least)).view(np.int64))
    high = np.full(count, np.float64(math.inf).view(np.int64) + 1)
    while (low + 1 < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        held = holds(doubles(middle))
        low, high = np.where(held, middle, low), np.where(held, high, middle)
    return doubles(low)


def before_logarithm(name: str, thresholds: Floats) -> Floats:
    """Return the thresholds that split numbers exactly as these split their logarithms."""
    distinct, places = np.unique(thresholds, return_inverse=True)
    with np.errstate(all="ignore"):
        return _bisect(
            lambda x: BY_ROW[name](Column(x)).values <= distinct, _LOGARITHMS[name], len(distinct)
        )[places]
