"""Reading a tree of R's rpart."""

from dataclasses import fields

import numpy as np
import pandas as pd

from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.interop.r_files.values import Value, call_text
from pyrandomforest.interop.r_files.variables import ColumnHints, read_predictors
from pyrandomforest.interop.r_files.wrappers import WrappedForest
from pyrandomforest.packages.rpart.fitted import FittedRpart
from pyrandomforest.packages.rpart.model import Rpart
from pyrandomforest.packages.rpart.nodes import Nodes, Splits
from pyrandomforest.packages.rpart.search import BELOW, CUT, NEITHER
from pyrandomforest.packages.rpart.settings import Control, costs_of
from pyrandomforest.storage.state import require


def _matrix(value: Value) -> np.ndarray:
    return value.numbers(*value.attribute("dim").integers(2))


def _schema(model: WrappedForest, names: list[str], hints: ColumnHints) -> Schema:
    tree, xlevels = model.forest, model.forest.attribute("xlevels")
    labels, ordered = [xlevels[name] for name in names], tree["ordered"].numbers(len(names))
    ncats = [
        1 if is_ordered else max(len(own), 1)
        for own, is_ordered in zip(labels, ordered, strict=True)
    ]
    # caret fits on columns that it has made, and keeps their names in backticks.
    given = list[Label](name.strip("`") for name in names)
    predictors = read_predictors(model, given, ncats, labels, hints)
    classes = tuple(tree.attribute("ylevels").texts())
    name = next(iter(model.response_terms.attribute("dataClasses").names()), "y")
    response = Variable(name, "factor", classes) if classes else Variable(name)
    return Schema(tuple(predictors), response, incomplete=True).handling("learn")


def _splits(tree: Value, names: list[str], schema: Schema) -> Splits:
    table, places = tree["splits"], {name: place for place, name in enumerate(names)}
    column = np.array([places[name] for name in table.dimnames(0)], np.int32)
    given = table.numbers(len(column), 5) if table else np.empty((0, 5))
    count, ncat, improve, index, adj = given.T
    figures = np.column_stack([count, improve, index, ncat, adj])
    sides = np.zeros((len(column), schema.n_levels.max()), np.int8)
    sets = _matrix(tree["csplit"]) if tree["csplit"] else np.empty((0, 0))
    for split in np.flatnonzero(ncat > 1):
        n_levels = len(schema.predictors[column[split]].levels)
        require(1 <= index[split] <= len(sets) and ncat[split] == n_levels, "csplit is not valid")
        own = sets[int(index[split]) - 1, : int(ncat[split])] - 2
        if schema.n_levels[column[split]]:
            sides[split, : len(own)], figures[split, BELOW] = own, NEITHER
        else:  # R stores the cut of an ordered factor as its two sets.
            figures[split, [CUT, BELOW]] = np.count_nonzero(own == own[0]) + 0.5, own[0]
    return Splits(column, figures, sides)


def _node_numbers(names: Value, count: int) -> np.ndarray:
    """Read the frame's row names. R stores 1 to n as NA and -n."""
    numbers = np.array(names.texts(), float) if names.kind == "STR" else names.numbers()
    return (np.arange(1, count + 1) if np.isnan(numbers[0]) else numbers).astype(np.int64)


def as_rpart(model: WrappedForest, hints: ColumnHints) -> Rpart:
    """Convert R's tree, and put it through all the checks that `load` makes."""
    tree, frame = model.forest, model.forest["frame"]
    method = tree["method"].text()
    if method not in ("class", "anova"):
        raise ValueError(f"its rpart has the method {method!r:.40}, which is not ported")
    names = tree["terms"].attribute("dataClasses").names()[1:]
    used = set(tree["ordered"].names())
    names = [name for name in names if {name, f"`{name}`"} & used] if used else names
    schema, count = _schema(model, names, hints), len(frame["n"])
    size = len(schema.classes)
    counts, prior, loss = np.empty((count, 0)), np.empty(0), np.empty((0, 0))
    if size:
        known = len(tree["parms"]["prior"])  # R leaves out the last classes if no row has them.
        counts = frame["yval2"].numbers(count, 2 * known + 2)[:, 1 : known + 1]
        counts = np.pad(counts, [(0, 0), (0, size - known)])
        prior, loss = np.pad(tree["parms"]["prior"].numbers(), (0, size - known)), 1 - np.eye(size)
        loss[:known, :known] = tree["parms"]["loss"].numbers(known, known)
    is_split = np.array(frame["var"].texts()) != "<leaf>"
    nodes = Nodes(
        number=_node_numbers(frame.attribute("row.names"), count),
        n_rows=frame["n"].integers(count).astype(np.int64),
        weight=frame["wt"].numbers(count),
        risk=frame["dev"].numbers(count),
        value=frame["yval"].numbers(count) - bool(size),
        counts=counts,
        complexity=frame["complexity"].numbers(count),
        n_splits=is_split * (1 + frame["ncompete"].integers(count).astype(np.int64)),
        n_surrogates=is_split * frame["nsurrogate"].integers(count).astype(np.int64),
        splits=_splits(tree, names, schema),
    )
    settings = {each.name: tree["control"][each.name].numbers()[0] for each in fields(Control)}
    control = Control(**{name: own if name == "cp" else int(own) for name, own in settings.items()})
    by_information = bool(size and tree["parms"]["split"].numbers()[0] == 2)
    costs = costs_of(prior, loss, by_information, counts[0])
    parts = schema, control, costs, nodes, _matrix(tree["cptable"]), len(tree["na.action"])
    no_rows = np.empty(0, np.int64), np.empty(0), pd.RangeIndex(0)
    fit = Rpart(FittedRpart(call_text(tree["call"], "rpart"), *parts, *no_rows))
    return Rpart._read(fit._state())
