"""The part of a graph that turns the original columns into the trees', as `Model.encode` does.

IEEE 754 fixes the result of every operator that is used here, so each runtime rounds as we do.
It does not fix a logarithm's. So that is never computed, and its splits move to its argument.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.labels import Label, as_label, match_labels, r_labels
from pyrandomforest.data.formula.evaluation import Sources, evaluate
from pyrandomforest.data.formula.syntax import Node, names_in, walk
from pyrandomforest.data.term_inputs import FACTOR_MAKERS, LABELLED_KINDS
from pyrandomforest.data.variables import Variable
from pyrandomforest.interop.onnx.graph import DOUBLE, INT64, STRING, Graph
from pyrandomforest.model.base import Model
from pyrandomforest.model.dummies import COMPLEMENT, Dummies
from pyrandomforest.model.steps import (
    Indicators,
    Logarithm,
    Lookup,
    Projection,
    Recode,
    Rescale,
    Step,
)
from pyrandomforest.trees.format import Trees

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_COMPARISONS |= {"==": "Equal"}
_FUNCTIONS = {"sqrt": "Sqrt", "abs": "Abs", "floor": "Floor", "ceiling": "Ceil"}
_EXTREMES = {"pmin()": "Less", "pmax()": "Greater"}
_LOGARITHMS = {"log": 0.0, "log2": 0.0, "log10": 0.0, "log1p": -1.0}
"""The least number that each takes."""
_INEXACT = "which each runtime rounds in its own way"
_PARAMETERS = {"ifelse": ("test", "yes", "no"), "cut": ("x", "breaks"), "%in%": ("x", "table")}
_TRUTHS = ["FALSE", "TRUE"]
"""The levels of a logical variable in R's files. Its input is a number all the same."""


class Inputs(NamedTuple):
    types: dict[str, int]
    """The element type of each input, by its name."""
    x: str
    """The columns that `trees` read, `(n_rows, n_columns)`, with NaN where missing."""
    trees: Trees
    """The model's trees, with each split on a logarithm moved to its argument."""
    unpredictable: str | None
    """Marks, as `(n_rows, 1)`, the rows that get no prediction. None if all get one."""


def _refuse(term: Label, cause: str) -> ValueError:
    return ValueError(
        f"The term {term!r} cannot be written as ONNX: {cause}. Compute it as a column "
        "of the data, and fit again."
    )


def _parts(node: Node) -> tuple[str, dict[Any, Node]]:
    """Return an operator and its operands by position, or a function and its arguments by name."""
    while node.op == "(":
        node = node.args[0]
    if node.op == "%in%":  # A fit here stores it as a call, and R's files as an operator.
        node = Node("call", node.args, node.op)
    if node.op != "call":
        return node.op, dict(enumerate(node.args)) or {0: node}
    named = {each.value: each.args[0] for each in node.args if each.op == "="}
    free = [name for name in _PARAMETERS.get(node.value, ("x", "other")) if name not in named]
    positional = [each for each in node.args if each.op != "="]
    named |= zip([*free, *range(len(positional))], positional, strict=False)
    return _parts(named["x"]) if node.value == "I" else (f"{node.value}()", named)


def _constant(node: Node) -> Any:
    """Return a constant's value, or None for any other expression."""
    op, args = _parts(node)
    if op == "-" and len(args) == 1 and isinstance(value := _constant(args[0]), float):
        return -value
    return args[0].value if op == "constant" else None


def _constants(node: Node | None, takes_na: bool = False) -> list[Any]:
    """Return the values of a vector such as `c(1, 2)`, or none if they are not all constants."""
    if node is None:
        return []
    values = list(map(_constant, node.args if _parts(node)[0] == "c()" else [node]))
    return [] if None in values or (any(map(pd.isna, values)) and not takes_na) else values


def _computed_here(node: Node, inner: Node, values: Floats) -> Column:
    """Evaluate an expression as `predict` does, given the values of a part of it."""

    def named(each: Node) -> Node:
        if each == inner:
            return Node("name", value="x")
        return each._replace(args=tuple(map(named, each.args)))

    return evaluate(named(node), Sources(pd.DataFrame({"x": values}), {}))[0]


def _logarithm(node: Node) -> tuple[str, Node] | None:
    """Find the logarithm, and its argument, that a term only shifts, scales and fills."""
    op, args = _parts(node)
    if op[:-2] in _LOGARITHMS and args.keys() == {"x"}:
        return op[:-2], args["x"]
    if op == "ifelse()" and _parts(args["test"]) == ("is.na()", {"x": args["no"]}):
        return None if names_in(args["yes"]) else _logarithm(args["no"])
    shifts = op == "sum" and not any(map(names_in, list(args.values())[1:]))
    scales = op == "/" and isinstance(divisor := _constant(args[1]), float) and divisor > 0
    return _logarithm(args[0]) if shifts or scales else None


def _text_columns(variables: Sequence[Variable]) -> Iterator[str]:
    """Yield the columns that are known to hold labels. A term in R's file lists their levels."""
    for variable in variables:
        yield from (each.name for each in variable.term_inputs if each.kind in LABELLED_KINDS)
        for op, args in map(_parts, walk(variable.node)):
            if op == "as.numeric()" and _constants(args.get("levels")) not in ([], _TRUTHS):
                yield from names_in(args["x"]) if args["x"].op == "name" else ()


def _spellings(levels: Sequence[Label]) -> dict[str, int]:
    """Return the position of the level that each text stands for."""
    numbers = [repr(float(level)) for level in levels if type(level) is int]
    texts = [*map(str, levels), *r_labels(levels), *numbers, "true", "false", "True", "False"]
    places = zip(texts, match_labels(texts, levels), strict=True)
    return {text: place for text, place in places if place >= 0}


def _filled(graph: Graph, column: str, fill: str | float | None) -> str:
    return column if fill is None else graph.add("Where", graph.add("IsNaN", column), fill, column)


class _Term:
    """Adds the operators that compute one predictor. A truth is 1, 0 or NaN, as in R."""

    def __init__(self, graph: Graph, variable: Variable, types: dict[str, int]) -> None:
        self.graph, self.variable, self.types = graph, variable, types
        self.logarithm = _logarithm(variable.node)
        self._fills: dict[str, Any] = {}

    def _input(self, name: str, kind: int) -> str:
        if self.types.setdefault(name, kind) != kind:
            cause = f"the model reads {name!r} both as labels and as numbers"
            raise _refuse(self.variable.name, cause)
        return name

    def _is_text(self, node: Node) -> bool:
        op, args = _parts(node)
        return op == "name" and self.types.get(args[0].value) == STRING

    def _lookup(self, node: Node, values: dict[str, float], other: float) -> str:
        """Give each text of a column a small whole number, or NaN. `other` is for any other."""
        op, args = _parts(node)
        if op[:-2] in FACTOR_MAKERS:
            if args.keys() & {"other", "labels"}:
                raise _refuse(self.variable.name, "it renames its levels")
            op, args = _parts(args["x"])
        if op == "cut()" and len(breaks := _constants(args["breaks"])) > 1:
            # Whichever ends are closed, an interval starts at a break or at the next double.
            starts = np.unique([*breaks, *np.nextafter(breaks, np.inf)])
            cut = _computed_here(node, args["x"], np.append(-np.inf, starts))
            table = cut.lookup([values.get(str(level), other) for level in cut.levels])
            passed = self._compare("GreaterOrEqual", self.number(args["x"]), starts)
            codes = self.graph.add("Add", self.graph.add("ReduceSum", passed, [1]), 1.0)
            return _by_code(self.graph, codes, table)
        if op != "name":
            raise _refuse(self.variable.name, "it computes a factor")
        name = args[0].value
        if "" in values:
            raise ValueError(
                f"The column {name!r} has the label '', which in an ONNX input stands for a "
                "missing value. Rename that label or make it missing, and fit again."
            )
        missing = math.nan
        if name in self._fills:
            texts = _spellings([as_label(self._fills[name])])
            missing = next((values[text] for text in texts if text in values), other)
        values = values | {"": missing}
        found = self.graph.add(
            "LabelEncoder",
            self._input(name, STRING),
            keys_strings=list(values),
            values_floats=list(map(float, values.values())),
            default_float=missing if math.isnan(other) else other,
        )
        return self.graph.add("Cast", found, to=DOUBLE)

    def _codes(self, node: Node, levels: Sequence[Label], left_out: Sequence[Label] = ()) -> str:
        """Return a factor's codes from 1. A text that is no level, or is `left_out`, is missing."""
        codes = {
            text: k + 1.0 for text, k in _spellings(levels).items() if levels[k] not in left_out
        }
        return self._lookup(node, codes, 0.0 if self.variable.takes_unseen else math.nan)

    def _compare(self, operator: str, a: str, b: str | float | Floats) -> str:
        add = self.graph.add
        truth = add("Cast", add(operator, a, b), to=DOUBLE)
        return add("Where", add("Or", add("IsNaN", a), add("IsNaN", b)), math.nan, truth)

    def _not(self, a: str) -> str:
        return self._compare("Equal", a, 0.0)

    def _and(self, a: str, b: str) -> str:
        add = self.graph.add
        either_false = add("Or", add("Equal", a, 0.0), add("Equal", b, 0.0))
        return add("Where", either_false, 0.0, self._not(add("Add", self._not(a), self._not(b))))

    def _choose(self, test: str, yes: str, no: str) -> str:
        add = self.graph.add
        chosen = add("Where", add("Equal", test, 0.0), no, yes)
        return add("Where", add("IsNaN", test), math.nan, chosen)

    def number(self, node: Node) -> str:
        """Add an expression's operators, and return its value, `(n_rows, 1)`."""
        add, number, (op, args) = self.graph.add, self.number, _parts(node)
        if op == "name":
            name = args[0].value
            return _filled(self.graph, self._input(name, DOUBLE), self._fills.get(name))
        if op == "constant" and not isinstance(args[0].value, str):
            return self.graph.constant(float(args[0].value))
        if op == "sum":
            signs = next(each for each in walk(node) if each.op == "sum").value
            total = number(args[0])
            for place, sign in enumerate(signs[1:], 1):
                total = add(_OPERATORS[sign], total, number(args[place]))
            return total
        if op in ("+", "-") and len(args) == 1:
            return add("Neg", number(args[0])) if op == "-" else number(args[0])
        if op == "/" and _constant(args[0]) == 1:  # ONNX Runtime would turn 1 / a * b into b / a.
            return add("Reciprocal", number(args[1]))
        if op in _OPERATORS:
            return add(_OPERATORS[op], number(args[0]), number(args[1]))
        if op == "^" and _constant(args[1]) == 2:
            return add("Mul", base := number(args[0]), base)
        if op[:-2] in _FUNCTIONS:
            return add(_FUNCTIONS[op[:-2]], number(args["x"]))
        if self.logarithm == (op[:-2], args.get("x")):  # A stand-in, missing where it would be.
            values = number(args["x"])
            return add("Where", add("Less", values, _LOGARITHMS[op[:-2]]), math.nan, values)
        figures = [*_constants(args.get("center")), *_constants(args.get("scale"))]
        if op == "scale()" and list(map(type, figures)) == [float, float]:
            return add("Div", add("Sub", number(args["x"]), figures[0]), figures[1])
        if op == "as.numeric()" and args.keys() == {"x"}:
            return number(args["x"])
        if op == "as.numeric()" and (levels := _constants(args.get("levels"))):
            if levels == _TRUTHS and not self._is_text(args["x"]):
                return add("Add", number(args["x"]), 1.0)
            return self._codes(args["x"], levels)
        return self._logical(op, args)

    def _logical(self, op: str, args: dict[Any, Node]) -> str:
        add, number = self.graph.add, self.number
        if op == "!=":
            return self._not(self._logical("==", args))
        if op == "==" and isinstance(label := _constant(args[1]), str):
            if label in _TRUTHS and not self._is_text(args[0]):
                return self._compare("Equal", number(args[0]), float(label == "TRUE"))
            return self._lookup(args[0], dict.fromkeys(_spellings([label]), 1.0), 0.0)
        if op in _COMPARISONS:
            return self._compare(_COMPARISONS[op], number(args[0]), number(args[1]))
        if op == "!":
            return self._not(number(args[0]))
        if op == "&":
            return self._and(number(args[0]), number(args[1]))
        if op == "|":
            return self._not(self._and(self._not(number(args[0])), self._not(number(args[1]))))
        if op == "is.na()":
            x = args["x"]
            tested = self._lookup(x, {}, 0.0) if self._is_text(x) else number(x)
            return add("Cast", add("IsNaN", tested), to=DOUBLE)
        if op == "ifelse()":
            return self._choose(*(number(args[name]) for name in _PARAMETERS["ifelse"]))
        if op in _EXTREMES and not args.keys() & {"na_rm", "na.rm"}:
            return functools.reduce(
                lambda a, b: self._choose(self._compare(_EXTREMES[op], a, b), a, b),
                map(number, args.values()),
            )
        if op == "%in%()" and (values := _constants(args["table"], takes_na=True)):
            tests = (add("Greater", self._matches(args["x"], value), 0.0) for value in values)
            return add("Cast", functools.reduce(functools.partial(add, "Or"), tests), to=DOUBLE)
        part = "text" if op == "constant" else op if op.endswith("()") else repr(op)
        raise _refuse(self.variable.name, f"it uses {part}, which has no exact translation")

    def _matches(self, x: Node, value: Any) -> str:
        """Give 1 where `x` is a constant, which may be NA, and otherwise 0 or NaN."""
        if pd.isna(value):
            return self._logical("is.na()", {"x": x})
        return self._logical("==", {0: x, 1: Node("constant", value=value)})

    def _refilled(self, compute: Callable[[], str]) -> str:
        """Compute from the columns that `na_roughfix` fills, as `Variable.refilled` does."""
        fills = [each for each in self.variable.term_inputs if each.fill is not None]
        self._fills = {each.name: each.fill for each in fills if each.always_filled}
        values = compute()
        if len(self._fills) == len(fills):
            return values
        self._fills = {each.name: each.fill for each in fills}
        return _filled(self.graph, values, compute())

    def column(self, skips_absent: bool) -> str:
        """Return the predictor, `(n_rows, 1)`. With `skips_absent`, unused levels are missing."""
        variable, node = self.variable, self.variable.node
        if any(each.kind in ("date", "duration") for each in variable.term_inputs):
            raise _refuse(variable.name, "it computes with a date or a duration")
        if variable.levels:
            left_out = variable.absent if skips_absent else ()
            values = self._refilled(lambda: self._codes(node, variable.levels, left_out))
        else:
            values = self._refilled(lambda: self.number(node))
        return _filled(self.graph, values, variable.fill)

    def argument(self) -> str:
        """Return the argument of the term's logarithm, with NaN where it has none."""
        assert self.logarithm is not None
        call = Node("call", self.logarithm[1:], self.logarithm[0])
        return self._refilled(lambda: self.number(call))

    def from_argument(self, values: Floats) -> Floats:
        """Compute the predictor here, given values of that argument."""
        assert self.logarithm is not None
        found = _computed_here(self.variable.node, self.logarithm[1], values).values
        fill = self.variable.fill
        return found if fill is None else np.where(np.isnan(found), fill, found)


@functools.singledispatch
def add_step(step: Step, graph: Graph, columns: list[str]) -> list[str]:
    """Add what `step.apply` does to columns, each `(n_rows, 1)`, and return the new ones."""
    raise NotImplementedError(f"{type(step).__name__} has no ONNX operators.")


def _by_code(graph: Graph, codes: str, values: Floats) -> str:
    """Return each row's entry of `values`, `(n_levels,)`. A missing code stays missing."""
    places = graph.add("Cast", _filled(graph, codes, 0.0), to=INT64)
    return graph.add("Gather", np.append(np.nan, values), places)


@add_step.register
def _add_dummies(step: Dummies, graph: Graph, columns: list[str]) -> list[str]:
    @functools.cache
    def part(place: int, k: int) -> str:
        if (table := step.codings[place]) is None:
            return graph.add("Sub", 1.0, columns[place]) if k == COMPLEMENT else columns[place]
        if len(levels := np.flatnonzero(table[:, k])) > 1 or table[:, k].sum() != 1:
            return _by_code(graph, columns[place], table[:, k])
        # A table for each of a factor's 0/1 columns would grow as the square of its levels.
        is_level = graph.add("Cast", graph.add("Equal", columns[place], levels + 1.0), to=DOUBLE)
        return graph.add("Add", is_level, graph.add("Sub", columns[place], columns[place]))

    multiply = functools.partial(graph.add, "Mul")
    return [functools.reduce(multiply, (part(*each) for each in own)) for own in step.parts]


@add_step.register
def _add_rescale(step: Rescale, graph: Graph, columns: list[str]) -> list[str]:
    add, figures = graph.add, (step.kept, step.shift, step.divisor, step.offset, step.fill)
    return [
        _filled(graph, add("Add", add("Div", add("Sub", columns[k], shift), divisor), offset), fill)
        for k, shift, divisor, offset, fill in zip(*figures, strict=True)
    ]


@add_step.register
def _add_recode(step: Recode, graph: Graph, columns: list[str]) -> list[str]:
    changed = {k: _by_code(graph, columns[k], codes) for k, codes in step.new_codes().items()}
    return [changed.get(k, column) for k, column in enumerate(columns)]


@add_step.register
def _add_lookup(step: Lookup, graph: Graph, columns: list[str]) -> list[str]:
    add, columns = graph.add, list(columns)
    for column, keys, values, other in step.tables:
        own = columns[column]
        places = add("ReduceSum", add("Cast", add("Greater", own, keys), to=INT64), [1])
        is_key = add("Equal", own, add("Gather", np.append(keys, np.nan), places))
        found = add("Where", is_key, add("Gather", np.append(values, np.nan), places), float(other))
        columns[column] = add("Where", add("IsNaN", own), math.nan, found)
    return columns


@add_step.register
def _add_logarithm(step: Logarithm, graph: Graph, columns: list[str]) -> list[str]:
    return columns  # They are missing where it is. Their splits are moved.


@add_step.register
def _add_indicators(step: Indicators, graph: Graph, columns: list[str]) -> list[str]:
    add = graph.add
    return columns + [add("Cast", add("IsNaN", columns[k]), to=DOUBLE) for k in step.columns]


@add_step.register
def _add_projection(step: Projection, graph: Graph, columns: list[str]) -> list[str]:
    add, pairs = graph.add, zip(step.columns, step.loadings, strict=True)
    terms = (add("Mul", columns[column], weights) for column, weights in pairs)
    sums = functools.reduce(functools.partial(add, "Add"), terms)
    components = (add("Gather", sums, [k], axis=1) for k in range(step.loadings.shape[1]))
    return [*(columns[column] for column in step.others), *components]


def _step_types(model: Model) -> list[set[type]]:
    """List, for each of the trees' columns, which of `Logarithm` and `Lookup` went into it."""
    found: list[set[type]] = [set() for _ in model.schema.predictors]
    for step in model.steps:
        found = [set().union(*(found[each] for each in own)) for own in step.sources()]
        for column in step.columns if isinstance(step, Logarithm | Lookup) else ():
            found[column].add(type(step))
    return found


def _bisect(function: Callable[[Floats], Floats], least: float, limits: Floats) -> Floats:
    """Return the largest doubles, from `least` on, at which a rising function is within limits."""

    def doubles(ranks: np.ndarray) -> Floats:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    # Doubles of one sign are in the order of their bits.
    low = np.full(len(limits), -np.float64(abs(least)).view(np.int64))
    high = np.full(len(limits), np.float64(math.inf).view(np.int64) + 1)
    while (low + 1 < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        held = function(doubles(middle)) <= limits
        low, high = np.where(held, middle, low), np.where(held, high, middle)
    return doubles(low)


def _move_splits(trees: Trees, model: Model, column: int, place: int, term: _Term) -> Trees:
    """Move a column's splits to the predictor at `place`, or to its own logarithm's argument."""

    @np.errstate(all="ignore")
    def column_of(arguments: Floats) -> Floats:
        x = np.ones((len(model.schema.predictors), len(arguments)))
        x[place] = term.from_argument(arguments) if term.logarithm else arguments
        return model.transform(x)[column]

    least = _LOGARITHMS[term.logarithm[0]] if term.logarithm else -math.inf
    nodes, sides = trees.nodes.copy(), trees.missing_go_to_left
    splits = nodes["column"] == column
    if not np.isnan(fill := column_of(np.array([np.nan]))[0]):  # No argument need give the fill.
        sides = np.where(splits, fill <= nodes["threshold"], sides if len(sides) else False)
    limits, places = np.unique(nodes["threshold"][splits], return_inverse=True)
    nodes["threshold"][splits] = _bisect(column_of, least, limits)[places]
    return trees._replace(nodes=nodes, missing_go_to_left=sides)


def read_inputs(graph: Graph, model: Model, trees: Trees) -> Inputs:
    """Add the reading of a model's predictors, and then its steps."""
    schema = model.schema
    types: dict[str, int] = dict.fromkeys(_text_columns(schema.predictors), STRING)
    terms = [_Term(graph, variable, types) for variable in schema.predictors]
    columns = predictors = [term.column(schema.learns_missing) for term in terms]
    for step in model.steps:
        columns = add_step(step, graph, columns)
    unpredictable = None
    if not len(trees.missing_go_to_left):
        add = graph.add
        is_missing = add("Cast", add("IsNaN", add("Concat", *columns, axis=1)), to=INT64)
        unpredictable = add("Greater", add("ReduceSum", is_missing, [1]), 0)
    for column, (sources, made) in enumerate(zip(model.sources(), _step_types(model), strict=True)):
        if Logarithm in made:
            if len(sources) > 1 or Lookup in made or schema.predictors[sources[0]].levels:
                cause = f"its logarithm, {_INEXACT}, is mixed with components, numbering or dummies"
                raise _refuse(model.columns.names[column], cause)
            columns[column] = predictors[sources[0]]
            trees = _move_splits(trees, model, column, sources[0], terms[sources[0]])
        for place in (place for place in sources if terms[place].logarithm):
            if len(sources) > 1:
                raise _refuse(model.columns.names[column], f"it multiplies a logarithm, {_INEXACT}")
            columns[column] = terms[place].argument()
            trees = _move_splits(trees, model, column, place, terms[place])
    types = {name: types[name] for name in schema.inputs}
    return Inputs(types, graph.add("Concat", *columns, axis=1), trees, unpredictable)
