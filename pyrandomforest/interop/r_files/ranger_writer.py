"""A ranger forest as a `ranger` object of R's."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.labels import r_labels
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.quantiles import one_response_a_leaf
from pyrandomforest.interop.r_files.randomforest_writer import (
    build_matrix,
    build_response,
    call_name,
    refuse_equal_labels,
)
from pyrandomforest.interop.r_files.serialization import build
from pyrandomforest.interop.r_files.trees import covariate_levels, is_written_as_set, tree_vectors
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA, UNNAMED_PREFIX, r_names
from pyrandomforest.model.ensemble import leaf_values
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.packages.ranger.prediction import quantile_table
from pyrandomforest.packages.ranger.settings import read_threads
from pyrandomforest.trees.format import LEAF, Trees, take
from pyrandomforest.trees.hazards import mean_hazards

_PERCENTS = np.arange(101) / 100
"""R interpolates between the values that it is given, so it finds whole percents as they are."""


def _refuse_what_r_cannot_read(forest: RangerForest, trees: Trees) -> None:
    """Refuse terms, durations and times without a zone. R's ranger reads only raw numbers."""
    for column, variable in enumerate(forest.schema.predictors):
        if variable.expression is not None:
            raise ValueError(
                f"R's ranger computes no terms, so it cannot compute {variable.name!s:.80}. Make "
                "that a column of the data and fit again, or write the forest with save()."
            )
        if variable.kind == "duration":
            raise ValueError(
                f"R's ranger ignores the unit of a duration such as {variable.name!r}. Make it a "
                "number and fit again."
            )
        lacks_zone = variable.kind == "date" and variable.zone is None
        if lacks_zone and not forest.params.num_random_splits:
            thresholds = trees.nodes["threshold"][trees.nodes["column"] == column]
            if (thresholds[np.isfinite(thresholds)] % 0.5).any():
                raise ValueError(
                    f"R's times have a time zone, and {variable.name!r} has none. Give it one "
                    "with .dt.tz_localize() and fit again."
                )


def _written_schema(schema: Schema) -> Schema:
    """Return the schema of the trees as R gets them, in which every split takes missing values.

    A level that no training row had counts as missing, which only a set of levels can express.
    """
    if not schema.learns_missing:
        predictors = (replace(each, absent=()) for each in schema.handling("learn").predictors)
        return replace(schema, predictors=tuple(predictors), missing="learn")
    predictors = (
        replace(each, kind="factor") if each.absent else each for each in schema.predictors
    )
    return replace(schema, predictors=tuple(predictors))


def _leaf_vectors(forest: RangerForest, tree: Trees, size: int) -> tuple[Any, ...]:
    """Return the class shares or the curve of each of R's `size` nodes. A split's is empty."""
    leaves = np.flatnonzero(tree.nodes["column"] == LEAF).astype(np.int32)
    if n_points := len(forest.params.time_points):
        table = mean_hazards(tree, leaves[None], n_points, in_order=True)
    else:
        table = np.array([leaf_values(tree, leaves[None], k)[0] for k in range(forest.n_classes)]).T
    vectors: list[Any] = [build(np.empty(0))] * size
    for leaf, own in zip(leaves, table, strict=True):
        vectors[leaf] = own
    return tuple(vectors)


def _forest(forest: RangerForest, trees: Trees, written: Schema) -> dict[str, Any]:
    schema, names, lists = forest.schema, r_names(written, UNNAMED_PREFIX), dict[str, list[Any]]()
    classes, times = np.array(forest.class_numbers, float), Ranger(forest).unique_death_times
    what, remedy = "R's curve for each leaf", "Use save(), or fit with time_interest."
    require_memory(12 * len(trees.value) * len(forest.params.time_points), what, remedy)
    for number in range(forest.n_trees):
        tree = take(trees, number, number + 1)
        leaves = classes[tree.value.astype(np.intp)] if forest.n_classes else tree.value
        vectors = tree_vectors(tree, schema, written, leaves if times is None else leaves * 0)
        if forest.params.class_shares or times is not None:
            name = "terminal.class.counts" if times is None else "chf"
            vectors[name] = _leaf_vectors(forest, tree, len(vectors["split.values"]))
        for name, vector in vectors.items():
            lists.setdefault(name, []).append(vector)
    levels = [covariate_levels(each) or None for each in written.predictors]
    return {
        "num.trees": float(forest.n_trees),
        **{name: tuple(vectors) for name, vectors in lists.items()},
        "is.ordered": np.array([not is_written_as_set(each) for each in written.predictors]),
        "class.values": classes if forest.n_classes else None,
        "levels": None if forest.modes.numeric_classes else r_labels(schema.classes) or None,
        "unique.death.times": times,
        "independent.variable.names": names,
        "treetype": forest.treetype,
        "covariate.levels": dict(zip(names, levels, strict=True)),
    }


def _quantile_fields(forest: RangerForest, trees: Trees) -> dict[str, Any]:
    picked, out_of_bag = map(forest.figures.get, ("node_responses", "oob_responses"))
    if TrainingLeaves in forest.results:
        picked = one_response_a_leaf(forest, trees) if picked is None else picked
        index, n_jobs = forest.rows.index, read_threads(None)
        out_of_bag = quantile_table(forest, None, index, _PERCENTS, None, n_jobs).to_numpy()
    if picked is None:
        return {}
    sizes = np.diff(trees.starts)
    table = np.full((forest.n_trees, sizes.max()), np.nan)
    table[np.arange(sizes.max()) < sizes[:, None]] = picked
    return {"random.node.values": table.T, "random.node.values.oob": out_of_bag}


def _predictions(fit: Ranger, forest: RangerForest) -> Any:
    if isinstance(values := fit.predictions, pd.DataFrame):
        return build_matrix(values, None, r_labels(values.columns))
    if values is not None and forest.modes.numeric_classes:
        return values.to_numpy()
    return build_response(values, forest.schema, None)


def _confusion(table: pd.DataFrame | None) -> Any:
    if table is None:
        return None
    classes = r_labels(table.index)  # A last column, NA, has the rows that were never out of bag.
    labels = {"true": classes, "predicted": [*classes, None][: table.shape[1]]}
    return build(table.to_numpy(), {"dimnames": labels, "class": "table"})


def _r_list(fields: dict[str, Any], kind: str) -> Any:
    """Build a list of the class `kind`, without the fields that are None."""
    return build({name: each for name, each in fields.items() if each is not None}, {"class": kind})


def as_r_ranger(forest: RangerForest) -> Any:
    """Return all that R would hold, which leaves out the training predictors."""
    fit, written = Ranger(forest), _written_schema(forest.schema)
    assert written.response is not None
    refuse_equal_labels([*written.predictors, written.response])
    names, bags = r_names(written, UNNAMED_PREFIX), fit.inbag_counts
    if (importance := fit.variable_importance) is not None:
        importance = build(importance.to_numpy(), {"names": names})
    fields = {
        "predictions": _predictions(fit, forest),
        "unique.death.times": fit.unique_death_times,
        "chf": build_matrix(fit.chf),
        "survival": build_matrix(fit.survival),
        "num.trees": float(fit.num_trees),
        "num.independent.variables": float(len(names)),
        "mtry": float(fit.mtry),
        "min.node.size": float(fit.min_node_size),
        "variable.importance": importance,
        "variable.importance.local": build_matrix(fit.variable_importance_local, None, names),
        "prediction.error": fit.prediction_error,
        "inbag.counts": None if bags is None else tuple(bags.astype(float)),
        "confusion.matrix": _confusion(fit.confusion_matrix),
        "splitrule": fit.splitrule,
        "num.random.splits": fit.num_random_splits,
        "treetype": fit.treetype,
        "r.squared": fit.r_squared,
        "call": call_name(fit.call, "ranger"),
        "importance.mode": fit.importance_mode,
        "num.samples": fit.num_samples,
        "replace": fit.replace,
        "dependent.variable.name": str(fit.dependent_variable_name),
        "status.variable.name": fit.status_variable_name,
        "max.depth": float(fit.max_depth),
        OWN_SCHEMA: json.dumps(written.to_json()),
    }
    if kept := forest.get(KeptTrees):
        _refuse_what_r_cannot_read(forest, kept.trees)
        fields["forest"] = _r_list(_forest(forest, kept.trees, written), "ranger.forest")
        fields |= _quantile_fields(forest, kept.trees)
    return _r_list(fields, "ranger")
