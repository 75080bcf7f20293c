"""R's `ranger` objects as forests of this package."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, named_arguments
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.messages import warn
from pyrandomforest.data import Label, Schema, Variable, as_label, match_labels
from pyrandomforest.data.columns.labels import r_labels, repeated
from pyrandomforest.data.survival import surv_name
from pyrandomforest.engine.accumulators.importance import ImpurityDecrease
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.forest import MAX_TREES, PARALLEL, OutputOptions
from pyrandomforest.engine.growers.params import NO_LIMIT, TreeParams
from pyrandomforest.engine.settings import read_cutoff
from pyrandomforest.interop.r_files.randomforest_reader import origin
from pyrandomforest.interop.r_files.trees import (
    MAX_R_LEVELS,
    concatenated,
    covariate_levels,
    has_missing_sides,
    is_ordered,
    read_ranger_trees,
)
from pyrandomforest.interop.r_files.values import Value, as_integers, call_text
from pyrandomforest.interop.r_files.variables import (
    UNNAMED_PREFIX,
    ColumnHints,
    r_names,
    read_predictors,
    stored_schema,
)
from pyrandomforest.interop.r_files.wrappers import WrappedForest
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.ranger.curves import sparse_curves, sums_in_order
from pyrandomforest.packages.ranger.fitted import Modes, RangerForest, read_ranger
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.packages.ranger.prediction import labelled
from pyrandomforest.storage.state import require

_PROBABILITY = "Probability estimation"
_ERRORS = ("prediction.error", "r.squared")


def _response(rf: Value, values: Floats) -> Variable:
    """Describe the response. `values` has the sorted numbers that stand for its classes."""
    name, labels = rf["dependent.variable.name"].text() or "y", rf["forest"]["levels"]
    if rf["treetype"].text() == "Survival":
        status = rf["status.variable.name"].text()
        return Variable(surv_name((name, status) if status else ("time", "status")), "survival")
    if not len(values):
        return Variable(name)
    if not labels:
        return Variable(name, "factor", tuple(map(as_label, values.tolist())))
    texts, codes = labels.texts(), as_integers(values, "class.values")
    require(1 <= codes[0] <= codes[-1] <= len(texts), "class.values is out of range")
    return Variable(name, "factor", tuple(texts[code - 1] for code in codes))


def _predictors(model: WrappedForest, names: list[str], hints: ColumnHints) -> list[Variable]:
    kept = model.forest["forest"]
    labels = [kept["covariate.levels"][name] for name in names]
    ncats = [
        1 if ordered else len(model.labels(name, own)) or len(hints.levels.get(name, ())) or 2
        for name, ordered, own in zip(names, is_ordered(kept), labels, strict=True)
    ]
    require(max(ncats) <= MAX_R_LEVELS, "a factor has more levels than ranger can partition")
    predictors = read_predictors(model, list[Label](names), ncats, labels, hints)
    if kept["covariate.levels"]:  # It has the labels of every factor and text column.
        return [replace(each, may_be_codes=False) for each in predictors]
    return predictors


def _own_schema(rf: Value, names: list[str], labels: list[list[str | None]]) -> Schema | None:
    """Return the schema that `saveRDS` stored, unless names or labels were changed in R since."""
    if (schema := stored_schema(rf)) is None:
        return None
    classes = rf["forest"]["levels"].texts()
    same = r_names(schema, UNNAMED_PREFIX) == names
    same &= [covariate_levels(each) for each in schema.predictors] == labels
    return schema if same and classes in ([], r_labels(schema.classes)) else None


def _schema(model: WrappedForest, classes: Floats, hints: ColumnHints) -> tuple[Schema, list[int]]:
    """Return the schema, and the code of each predictor's level NA, or 0 if it has none."""
    rf, kept = model.forest, model.forest["forest"]
    names = kept["independent.variable.names"].texts()
    require(names and not repeated(names), "the predictors' names are missing or repeated")
    levels = kept["covariate.levels"]
    labels = [model.labels(name, levels[name]) for name in names]
    na_codes = [each.index(None) + 1 if None in each else 0 for each in labels]
    schema = _own_schema(rf, names, labels)
    if schema is None:
        predictors, incomplete = _predictors(model, names, hints), has_missing_sides(kept)
        response = _response(rf, classes)
        schema = Schema(tuple(predictors), response, None, "learn", incomplete or any(na_codes))
    require(len(schema.classes) == len(classes), "class.values does not match the classes")
    return schema, na_codes


def _places(labels: list[Any], schema: Schema) -> Ints:
    """Return where each of the forest's classes is among R's labels, or -1."""
    return np.array(match_labels(list(schema.classes), labels), np.int32)


def _predictions(rf: Value, forest: RangerForest) -> Floats:
    given, n_rows, schema = rf["predictions"], forest.modes.n_rows, forest.schema
    if forest.params.class_shares:
        names: list[Any] = given.dimnames(1)
        if forest.modes.numeric_classes:
            names = rf["forest"]["class.values"].numbers().tolist()
        return given.numbers(n_rows, len(names)).take(_places(names, schema), axis=1)
    if not forest.n_classes:
        return given.numbers(n_rows)
    known: Any = _places(given.attribute("levels").texts(), schema) + 1
    known = schema.classes if forest.modes.numeric_classes else known
    codes = {float(number): code for code, number in enumerate(known)}
    return np.array([codes.get(number, -1) for number in given.numbers(n_rows).tolist()], float)


def _confusion(table: Value, schema: Schema) -> Floats:
    """Return the counts by class, and then those of any rows that were never out of bag."""
    true, predicted = table.dimnames(0), table.dimnames(1)
    counts = np.pad(table.numbers(len(true), len(predicted)), (0, 1))  # For the place -1.
    counts = counts[_places(true, schema)]
    scored = counts[:, _places(predicted, schema)]
    unscored = counts.sum(axis=1) - scored.sum(axis=1)
    return np.column_stack([scored, unscored]) if unscored.any() else scored


def _figures(rf: Value, forest: RangerForest) -> dict[str, np.ndarray]:
    n_rows, n_trees, schema = forest.modes.n_rows, forest.n_trees, forest.schema
    errors = [rf[name].numbers(1)[0] if rf[name] else np.nan for name in _ERRORS]
    found = {"errors": np.array(errors)}
    if len(rf["chf"]):
        hazards = rf["chf"].numbers(n_rows, len(forest.params.time_points))
        found |= {"predictions": sums_in_order(hazards), "oob_chf": sparse_curves(hazards)}
    elif len(rf["predictions"]):
        found["predictions"] = _predictions(rf, forest)
    if table := rf["confusion.matrix"]:
        found["confusion"] = _confusion(table, schema)
    if rf["variable.importance"]:
        found["importance"] = rf["variable.importance"].numbers(len(schema.names))
    if local := rf["variable.importance.local"]:
        found["local_importance"] = local.numbers(n_rows, len(schema.names))
    if rf["inbag.counts"]:
        counts = concatenated(rf["inbag.counts"].items(), [n_rows] * n_trees)
        found["inbag"] = as_integers(counts, "inbag.counts").reshape(n_trees, n_rows).astype(float)
    if sampled := rf["random.node.values"]:
        values = sampled.numbers(len(sampled) // n_trees, n_trees).T
        sizes = np.diff(forest[KeptTrees].trees.starts)
        require(values.shape[1] >= sizes.max(), "random.node.values has the wrong size")
        found["node_responses"] = values[np.arange(values.shape[1]) < sizes[:, None]]
    if sampled := rf["random.node.values.oob"]:
        found["oob_responses"] = sampled.numbers(n_rows, len(sampled) // n_rows)
    return found


def _setting(rf: Value, name: str, default: int = 0) -> int:
    """Read a size. Of one for each class, the largest stands for all."""
    return int(rf[name].numbers().max()) if len(rf[name]) else default


def as_ranger(model: WrappedForest, hints: ColumnHints) -> RangerForest:
    """Convert R's forest, and put it through all the checks that `load` makes."""
    rf, kept = model.forest, model.forest["forest"]
    treetype, n_trees = rf["treetype"].text(), rf["num.trees"].integer()
    classifies = treetype in ("Classification", _PROBABILITY)
    require(classifies or treetype in ("Regression", "Survival"), "its treetype is unknown")
    require(kept, "the forest has no trees. In R, fit it with write.forest = TRUE")
    require(0 < n_trees <= MAX_TREES, "num.trees is out of range")
    classes = np.sort(kept["class.values"].numbers()) if classifies else np.empty(0)
    schema, na_codes = _schema(model, classes, hints)
    params = TreeParams(
        mtry=rf["mtry"].integer(),
        na_learn=True,
        class_shares=treetype == _PROBABILITY,
        max_depth=_setting(rf, "max.depth") or NO_LIMIT,
        min_node_size=_setting(rf, "min.node.size"),
        num_random_splits=_setting(rf, "num.random.splits"),
        time_points=kept["unique.death.times"].numbers() if treetype == "Survival" else np.empty(0),
    )
    modes = Modes(
        n_rows=rf["num.samples"].integer(),
        splitrule=rf["splitrule"].text(),
        importance=rf["importance.mode"].text().replace("unbiased", "corrected"),
        factors="partition" if schema.n_levels.any() else "ignore",
        replace=bool(_setting(rf, "replace", 1)),
        numeric_classes=len(classes) > 0 and not kept["levels"],
    )
    options = OutputOptions(read_cutoff(None, schema.classes))
    call = call_text(rf["call"], "ranger")
    forest = RangerForest(schema, params, options, PARALLEL, call, n_trees, modes=modes)
    forest.put(ImpurityDecrease(np.full(len(schema.names), np.nan)))
    forest.put(KeptTrees(read_ranger_trees(kept, schema, na_codes, classes, params)))
    require(forest[KeptTrees].trees.n_trees == n_trees, "num.trees does not match the trees")
    forest.runs = (origin(forest),)
    try:
        forest.figures = _figures(rf, forest)
    except ValueError as fault:  # People cut these results down, to make the file small.
        warn(f"The forest predicts, but its other results are left out, since {fault}.")
    return read_ranger(Ranger(forest)._state())


_CLASSES = ("response", "class", "raw")


class RangerClassifier(Ranger):
    """A `Ranger` that predicts classes even if it is a probability forest, as its wrapper did."""

    _kind = "ranger classifier"

    @named_arguments
    @on_any_data
    def predict(
        self,
        data: Any = None,
        predict_all: bool = False,
        num_trees: int | None = None,
        type: str = "response",
        se_method: str = "infjack",
        quantiles: Any = (0.1, 0.5, 0.9),
        what: Callable[[Floats], Any] | None = None,
        seed: int | None = None,
        num_threads: int | None = None,
        verbose: bool = True,
    ) -> Any:
        """Predict as `Ranger.predict` does, but give a Series of classes, or a table for "prob".

        "class" and "raw" are the names of tidymodels and caret for "response".
        """
        kind = choice("type", type, [*_CLASSES, "prob", "se", "terminalNodes"])
        forest = self._fitted
        if kind == "prob" and not forest.params.class_shares:
            raise ValueError(
                'type="prob" needs a probability forest. In R, fit it with classProbs = TRUE in '
                "caret's trainControl, or with probability = TRUE in tidymodels."
            )
        own = "response" if kind in (*_CLASSES, "prob") else kind
        others = se_method, quantiles, what, seed, num_threads, verbose
        result = super().predict(data, predict_all, num_trees, own, *others)
        if own != "response" or predict_all:
            return result
        table = result.predictions
        if kind == "prob" or not forest.params.class_shares:
            return table
        winners = np.argmax(table.to_numpy(), axis=1)  # In R too, a tie goes to the first class.
        return labelled(forest, winners, table.index)
