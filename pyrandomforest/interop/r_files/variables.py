"""The schema of R's forest: what its file says of each variable, and what the user must add."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pyrandomforest._util.arguments import choice
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, Schema, Variable, as_label, as_series
from pyrandomforest.data.columns.labels import r_labels, repeated
from pyrandomforest.data.formula.evaluation import stored_expression
from pyrandomforest.data.formula.syntax import MAX_CHARACTERS, Node, deparse, quote_name, walk
from pyrandomforest.data.term_inputs import FACTOR_MAKERS, NUMBER_MAKERS
from pyrandomforest.interop.r_files.model_matrix import ModelMatrix
from pyrandomforest.interop.r_files.values import Value, as_node, vector_node
from pyrandomforest.interop.r_files.wrappers import WrappedForest
from pyrandomforest.storage.state import require

OWN_SCHEMA = "pyrandomforest"
"""The field in which `saveRDS` keeps the schema, since R's own fields cannot hold all of it."""

UNNAMED_PREFIX = "X"
"""ranger needs names, and R's `data.frame` calls the columns of a bare matrix X1, X2 and so on."""

R_CONSTANTS = {"pi": math.pi, "T": True, "F": False}

_NUMERIC = ("numeric", "logical", "nmatrix.1")
_TO_FACTOR = ("cut", *FACTOR_MAKERS)


def is_unnamed(schema: Schema) -> bool:
    return schema.formula is None and schema.names == list(range(len(schema.names)))


def r_names(schema: Schema, prefix: str = "") -> list[str]:
    """Return the predictors' names. R numbers the columns of a bare matrix from 1."""
    if is_unnamed(schema):
        return [f"{prefix}{place + 1}" for place in range(len(schema.names))]
    return list(map(str, schema.names))


def stored_schema(rf: Value) -> Schema | None:
    """Return the schema that `saveRDS` stored, if it wrote this forest."""
    return Schema.from_json(json.loads(rf[OWN_SCHEMA].text())) if rf[OWN_SCHEMA] else None


@dataclass
class ColumnHints:
    """The user's `levels` and `dates` by column name, and the names that a forest has used."""

    levels: dict[str, tuple[Label, ...]]
    dates: dict[str, str]
    used: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, levels: Any, dates: Any) -> "ColumnHints":
        for name, given in (("levels", levels), ("dates", dates)):
            if not isinstance(given, Mapping | None):
                raise TypeError(f"{name} must be a dict by column name, not {given!r:.60}.")
        hints = cls({}, {})
        for name, given in (levels or {}).items():
            labels = as_series(given, f"levels[{name!r}]")
            hints.levels[str(name)] = known = tuple(map(as_label, labels))
            if not known or repeated(known) or labels.isna().any():
                raise ValueError(f"levels[{name!r}] must list each of the column's labels once.")
        for name, kind in (dates or {}).items():
            hints.dates[str(name)] = choice(f"dates[{name!r}]", kind, ["Date", "POSIXct", "number"])
        return hints

    def refuse_unused(self) -> None:
        if unused := sorted({*self.levels, *self.dates} - self.used):
            raise ValueError(
                f"levels or dates names {listing(unused)}, but the file has no such predictor "
                "that lacks its labels or its class."
            )


class _Terms:
    """The class and the code of each variable of a formula. A fit on x and y has none."""

    def __init__(
        self, terms: Value, corrections: Mapping[str, str], with_na: Collection[str] = ()
    ) -> None:
        self.with_na = with_na  # The factors that have NA as a level.
        classes = terms.attribute("dataClasses")
        self.classes = dict(zip(classes.names(), classes.texts(), strict=True))
        self.classes.pop("(weights)", None)  # R lists them here, though they are no variable.
        self.classes |= {name: kind for name, kind in corrections.items() if name in self.classes}
        self.code = dict(zip(self.classes, terms.attribute("predvars").items()[1:], strict=True))
        self.characters_left = MAX_CHARACTERS

    def expression(self, name: str, known: Mapping[str, Variable]) -> str | None:
        """Return the code that computes a variable, or None if it is a column."""
        if name not in self.code or self.code[name].kind == "SYM":
            return None
        try:
            text = deparse(self._frozen(as_node(self.code[name]), known), exact=True)
            for part in walk(stored_expression(text)):
                self._check(part, known)
        except ValueError as fault:
            raise ValueError(
                f"the term {name:.80} cannot be computed for new rows ({str(fault).rstrip('.')}). "
                "In R, make it a column of the data and fit again"
            ) from None
        return text

    def _with_levels(self, call: Node, variable: Variable) -> Node:
        texts = r_labels(variable.levels)
        self.characters_left -= len(texts) + sum(map(len, texts))
        require(self.characters_left >= 0, "the formula is too long")
        return call._replace(args=(*call.args, Node("=", (vector_node(texts),), "levels")))

    def _frozen(self, node: Node, known: Mapping[str, Variable]) -> Node:
        """Make a term stand alone: `d$x` is `x`, `pi` a number, and codes list their levels."""
        if node.op == "$":
            return Node("name", value=node.value)
        if node.op == "name" and node.value in R_CONSTANTS and node.value not in self.classes:
            return Node("constant", value=R_CONSTANTS[node.value])
        args = tuple(self._frozen(each, known) for each in node.args)
        if node.op == "call" and node.value in NUMBER_MAKERS and len(args) == 1:
            column = known.get(args[0].value) if args[0].op == "name" else None
            if column and column.levels and self.classes.get(args[0].value) != "character":
                return self._with_levels(node._replace(args=args), column)
        return node._replace(args=args)

    def _check(self, node: Node, known: Mapping[str, Variable]) -> None:
        """Refuse a term that uses a factor's codes or a time's seconds, which the file lacks."""
        kinds = {self.classes.get(each.value) for each in node.args if each.op == "name"}
        kinds |= {"factor" for each in node.args if each.op == "call" and each.value in _TO_FACTOR}
        takes_codes = node.op in ("<", ">", "<=", ">=") or (
            node.op == "call" and node.value in ("ifelse", *NUMBER_MAKERS) and len(node.args) != 2
        )
        require(not (takes_codes and kinds & {"factor", "ordered"}), "it uses a factor's codes")
        require(node.op != "name" or node.value not in self.with_na, "it uses NA as a level")
        if node.op == "name" and self.classes.get(node.value) == "other":
            column = known.get(node.value)
            require(column and column.zone is None, "it uses a date or a time")


def _column(
    name: Label, ncat: int, labels: list[str | None], kind: str | None, hints: ColumnHints
) -> Variable | str:
    """Describe a predictor, or return "levels" or "dates" if the user must give that for it."""
    key = str(name)
    if labels:
        require(ncat in (1, len(labels)), f"the levels of {name!r} do not match its trees")
        levels = tuple(label for label in labels if label is not None)
        return Variable(name, "factor" if ncat > 1 else "ordered", levels)
    if key in hints.levels and kind not in _NUMERIC:
        hints.used.add(key)
        require(ncat in (1, len(hints.levels[key])), f"{name!r} had {ncat} levels in R")
        return Variable(name, "factor" if ncat > 1 else "ordered", hints.levels[key])
    if key in hints.dates and kind in (None, "other") and ncat == 1:
        hints.used.add(key)
        zone = "UTC" if hints.dates[key] == "POSIXct" else None
        return Variable(name, "number" if hints.dates[key] == "number" else "date", zone=zone)
    if ncat > 1 or kind in ("factor", "ordered", "character"):
        return "levels"
    return "dates" if kind == "other" else Variable(name, may_be_codes=kind is None)


def _require_hints(columns: Mapping[Label, Variable | str]) -> None:
    requests = []
    if names := [name for name, column in columns.items() if column == "levels"]:
        requests.append(
            f"R did not store the labels of {listing(names, 20)}. Give them as R's "
            f"levels(as.factor(column)) lists them: levels={{{names[0]!r}: [...]}}"
        )
    if names := [name for name, column in columns.items() if column == "dates"]:
        requests.append(
            f'R did not store the class of {listing(names, 20)}. Give it as "Date", "POSIXct" '
            f'or, for what R\'s as.numeric makes of it, "number": dates={{{names[0]!r}: "Date"}}'
        )
    require(not requests, ". ".join(requests))


def _predictors(model: WrappedForest, names: list[Label], hints: ColumnHints) -> list[Variable]:
    forest = model.forest["forest"]
    if not forest:  # Nothing can be predicted, so the names are all that matters.
        return [Variable(name) for name in names]
    labels = forest["xlevels"].items() or [forest["xlevels"]] * len(names)
    require(len(labels) == len(names), "xlevels has the wrong size")
    ncats = forest["ncat"].integers(len(names)).tolist()
    return read_predictors(model, names, ncats, labels, hints)


def read_predictors(
    model: WrappedForest,
    names: list[Label],
    ncats: list[int],
    labels: list[Value],
    hints: ColumnHints,
) -> list[Variable]:
    """Describe a forest's columns. `ncats` has the levels of each unordered factor, and else 1."""
    is_ranger = model.forest.inherits("ranger")
    stored = [*model.levels.items(), *zip(map(str, names), labels, strict=True)]
    with_na = {name for name, own in stored if None in model.labels(name, own)}
    terms = _Terms(model.terms, model.classes, with_na)
    made: dict[Label, int] = {}  # The positions of the dummies, contrasts and products.
    if model.contrasts is not None:
        matrix, names = ModelMatrix(model, terms.classes, list(map(str, names))), list(names)
        for place, name in enumerate(names):
            if (variable := matrix.variable(place)) is None:
                made[name] = place
            else:
                names[place] = variable
    columns = {}
    for name, ncat, own in zip(names, ncats, labels, strict=True):
        if name not in made:
            require(not model.terms or name in terms.code, "terms lacks a predictor")
            require(
                is_ranger or name not in with_na,
                f"the factor {name!r} has NA as a level. In R, give it a label",
            )
            levels, kind = model.labels(str(name), own), terms.classes.get(str(name))
            columns[name] = _column(name, ncat, levels, kind, hints)
    _require_hints(columns)
    known = {
        name: Variable(name, "factor", tuple(levels.keywords()))
        for name, levels in model.levels.items()
    }
    known |= {str(name): each for name, each in columns.items() if isinstance(each, Variable)}

    def code_of(name: str) -> str:
        require(terms.classes[name] != "other", f"an interaction uses the date or time {name!r}")
        code = terms.expression(name, known)
        return quote_name(name) if code is None else f"({code})"

    return [
        Variable(name, expression=matrix.expression(made[name], code_of))
        if name in made
        else replace(known[str(name)], expression=terms.expression(str(name), known))
        for name in names
    ]


def _response(model: WrappedForest, kind: str) -> Variable | None:
    if kind == "unsupervised":
        return None
    rf, terms = model.forest, _Terms(model.response_terms, {})
    name = next(iter(terms.code), "y")
    try:
        response = Variable(name, expression=terms.expression(name, {}))
    except ValueError:  # Predicting does not need it.
        response = Variable(name)
    if kind == "regression":
        return response
    classes, is_ordered = tuple(rf["classes"].texts()), rf["y"].inherits("ordered")
    return replace(response, kind="ordered" if is_ordered else "factor", levels=classes)


def _own_schema(rf: Value, names: list[str]) -> Schema | None:
    """Return the schema that `saveRDS` stored, unless names or labels were changed in R since."""
    if (schema := stored_schema(rf)) is None:
        return None
    xlevels = rf["forest"]["xlevels"].items()
    labels = [each.texts() if each.kind == "STR" else [] for each in xlevels]
    same = r_names(schema) == names
    same &= not rf["forest"] or labels == [r_labels(each.levels) for each in schema.predictors]
    same &= schema.response is None or r_labels(schema.classes) == rf["classes"].texts()
    return schema if same else None


def read_schema(model: WrappedForest, kind: str, hints: ColumnHints) -> Schema:
    """Return the schema of a `randomForest` whose type is `kind`."""
    rf = model.forest
    texts = rf["importance"].dimnames(0)
    require(texts, "importance, which names the predictors, is missing")
    require(not (twice := repeated(texts)), f"predictors share the name {listing(twice):.200}")
    if schema := _own_schema(rf, texts):
        return schema
    names = list[Label](texts)
    if not model.terms and texts == [str(place + 1) for place in range(len(texts))]:
        names = list(range(len(texts)))  # R's numbers for the columns of a bare matrix.
    predictors, response = _predictors(model, names, hints), _response(model, kind)
    formula = None
    if model.terms:
        right = " + ".join(each.expression or quote_name(each.name) for each in predictors)
        formula = f"{response.name if response else ''} ~ {right}".strip()[:MAX_CHARACTERS]
    return Schema(tuple(predictors), response, formula)
