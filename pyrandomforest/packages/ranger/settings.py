"""Reading ranger's arguments, with its defaults, its rounding and its seeds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, flag, number, scalar, whole_number
from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest._util.threads import MAX_THREADS, thread_count
from pyrandomforest.data import Schema, TrainingSet, by_label
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.data.survival import event_times
from pyrandomforest.data.task import Task
from pyrandomforest.engine.fit import Execution
from pyrandomforest.engine.growers.params import (
    MAX_DEPTH,
    MAX_DRAWS,
    MAX_RANDOM_SPLITS,
    MAX_SET_LEVELS,
    NO_LIMIT,
    TreeParams,
)
from pyrandomforest.packages.ranger.fitted import Modes
from pyrandomforest.rbase.random import follows_r, read_seed, stream

_OTHER_RULES = "hellinger maxstat beta poisson C auc C_ignore_ties auc_ignore_ties"
_USUAL_RULES = {Task.REGRESSION: "variance", Task.CLASSIFICATION: "gini", Task.SURVIVAL: "logrank"}


def _not_ported(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} is not ported from ranger yet.")


def refuse_unported(given: Mapping[str, Any]) -> None:
    if np.any(np.asarray(given["regularization_factor"]) != 1):
        raise _not_ported("Regularization (regularization_factor)")
    if flag("holdout", given["holdout"]):
        raise _not_ported("Hold-out mode (holdout=True)")


def read_splitrule(splitrule: Any, task: Task) -> str:
    usual, splitrule = _USUAL_RULES[task], scalar(splitrule)
    if isinstance(splitrule, str) and splitrule in _OTHER_RULES.split():
        raise _not_ported(f"splitrule={splitrule!r}")
    return usual if splitrule is None else choice("splitrule", splitrule, [usual, "extratrees"])


def read_importance(importance: object) -> str:
    modes = ["none", "impurity", "impurity_corrected", "impurity_unbiased", "permutation"]
    mode = choice("importance", "none" if importance is None else importance, modes)
    return mode.replace("unbiased", "corrected")  # ranger's other name for it.


def read_factor_mode(value: Any, splitrule: str, is_seeded_as_in_r: bool) -> str:
    """Read `respect_unordered_factors`. Only a fit that is seeded as in R has R's default."""
    name, value = "respect_unordered_factors", scalar(value)
    if value is None:
        return "ignore" if is_seeded_as_in_r and splitrule != "extratrees" else "partition"
    if isinstance(value, str):
        return choice(name, value, ["ignore", "order", "partition"])
    return "order" if flag(name, value) else "ignore"


def _count(name: str, value: Any, default: int, most: int = NO_LIMIT) -> int:
    """Read a size, for which None and 0 mean the default. A fraction is cut off."""
    if value is None:
        return default
    if is_list_like(scalar(value)):
        if name in ("min_node_size", "min_bucket"):
            raise _not_ported(f"A {name} for each class")
    elif 0 < number(name, value) < 1:
        raise ValueError(f"{name} is a count, so {value} cannot be a share. Give a whole number.")
    return int(number(name, value, 0, most)) or default


def read_limits(given: Mapping[str, Any], splitrule: str, min_bucket: int = 1) -> dict[str, Any]:
    """Return the fields of `TreeParams` that ranger and the estimators have in common."""
    n_random = given.get("num_random_splits", 1)
    n_random = whole_number("num_random_splits", n_random, most=MAX_RANDOM_SPLITS)
    return {
        "max_depth": _count("max_depth", given["max_depth"], NO_LIMIT, MAX_DEPTH),
        "min_bucket": _count("min_bucket", given["min_bucket"], min_bucket),
        "num_random_splits": n_random if splitrule == "extratrees" else 0,
    }


def _read_always_split(names: Any, schema: Schema) -> Longs:
    places = {str(name): place for place, name in enumerate(schema.names)}
    names = [] if names is None else list(names) if is_list_like(names) else [names]
    for name in names:
        if str(name) not in places:
            raise ValueError(
                f"always_split_variables names {name!r}, which is not a predictor."
                + suggestion(name, places)
            )
    return np.array(sorted({places[str(name)] for name in names}), np.int64)


def _read_column_weights(value: Any, schema: Schema) -> Floats:
    if value is None:
        return np.empty(0)
    if not isinstance(value, Mapping) and np.ndim(value) > 1:
        if len(value) > 1:
            raise _not_ported("A list of split_select_weights for each tree")
        value = np.asarray(value)[0]
    weights = by_label("split_select_weights", value, schema.names, "predictors")
    if not ((weights >= 0) & (weights <= 1)).all():
        raise ValueError(f"split_select_weights must be from 0 to 1, not {listing(weights)}.")
    return weights


def _read_mtry(mtry: Any, width: int, weights: Floats, always: Longs, is_survival: bool) -> int:
    usual = math.isqrt(width - 1) + 1 if is_survival else math.isqrt(width)
    mtry = _count("mtry", mtry(width) if callable(mtry) else mtry, usual)
    drawable = weights > 0 if len(weights) else np.ones(width, bool)
    drawable[always] = False
    if mtry > drawable.sum():
        which = " that have a positive weight" * (len(weights) > 0)
        which += " outside always_split_variables" * (len(always) > 0)
        raise ValueError(
            f"mtry is {mtry:,}, but there are only {drawable.sum():,} predictors{which}. Lower it."
        )
    return mtry


def _read_class_weights(value: Any, schema: Schema) -> Floats:
    if value is None:
        return np.empty(0)
    if not schema.classes:
        raise ValueError("class_weights is for classification, but the response has no classes.")
    weights = by_label("class_weights", value, schema.classes, "classes")
    if not weights.any() or not ((weights >= 0) & (weights <= 1e100)).all():
        raise ValueError(
            f"class_weights must be from 0 to 1e100, and not all 0, but are {listing(weights)}."
        )
    return weights


def read_given_bags(inbag: Any, n_trees: int, n_rows: int) -> Ints:
    """Check `inbag`, and return a copy of it, `(n_trees, n_rows)`."""
    shapes = [np.shape(bag) for bag in inbag] if is_list_like(inbag) else []
    if shapes != [(n_rows,)] * n_trees:
        raise ValueError(
            f"inbag must have a list for each of the {n_trees:,} trees (num_trees), with a count "
            f"for each of the {n_rows:,} training rows."
        )
    counts = np.asarray(inbag, np.float64)
    sizes = counts.sum(axis=1)
    if not ((counts >= 0) & (counts == np.floor(counts))).all():
        raise ValueError("inbag must hold counts: whole numbers that are at least 0.")
    if not 1 <= sizes.min() <= sizes.max() <= MAX_DRAWS:
        raise ValueError(f"Each bag of inbag must draw from 1 to {MAX_DRAWS:,} rows.")
    return counts.astype(np.int32, "C")


def _by_class(fractions: Any, replaces: bool, rows: TrainingSet) -> tuple[Longs, TrainingSet]:
    classes, codes = rows.schema.classes, rows.targets.astype(np.int32)
    if not classes:
        raise ValueError("Without classes, sample_fraction must be one number.")
    shares = by_label("sample_fraction", fractions, classes, "classes")
    sizes = np.floor(len(rows) * shares + 0.5)
    if not ((shares >= 0) & (shares <= 1)).all() or not sizes.any():
        raise ValueError(
            f"sample_fraction must be from 0 to 1 and draw some row, but is {listing(shares)}."
        )
    for label, size, available in zip(classes, sizes, np.bincount(codes), strict=True):
        if size > available and not replaces:
            raise ValueError(
                f"sample_fraction asks for {size:,.0f} rows of the class {label!r}, which has "
                f"{available:,}. Each fraction is of all the rows. Lower it, or pass replace=True."
            )
    drawn, weights = sizes > 0, rows.weights
    if not drawn.all():  # A stratum needs draws, so these classes join another, with no weight.
        weights = np.where(drawn[codes], 1.0 if weights is None else weights, 0.0)
    strata = np.maximum(np.cumsum(drawn) - 1, 0).astype(np.int32)[codes]
    levels = tuple(label for label, is_drawn in zip(classes, drawn, strict=True) if is_drawn)
    rows = replace(rows, strata=strata, strata_levels=levels, weights=weights)
    return sizes[drawn].astype(np.int64), rows


def _read_time_points(given: Any, y: Floats) -> Floats:
    """Return the event times, or so many of them evenly spread, or the times that are given."""
    points = event_times(y)
    if given is None:
        return points
    if is_list_like(given):
        column = read_vector(given, "time_interest")
        days = column.values if column.kind == "duration" else given
        points = np.unique([number("time_interest", each, 0) for each in days])
        if not len(points):
            raise ValueError("time_interest is empty. Give the times, or how many there are.")
        return points
    count = math.ceil(min(number("time_interest", given, 1), len(points)))
    return points[np.unique(np.linspace(1, len(points), count).round()).astype(int) - 1]


def _read_bags(
    given: Mapping[str, Any], replaces: bool, n_trees: int, rows: TrainingSet
) -> tuple[Longs, TrainingSet]:
    """Return the draws from each stratum, and the rows with the strata or bags in force."""
    fraction = scalar(given["sample_fraction"])
    is_by_class = is_list_like(fraction)
    rows = replace(rows, strata=None, strata_levels=())
    if given["inbag"] is not None:
        if is_by_class or rows.weights is not None:
            raise ValueError("inbag fixes the bags, so drop case_weights and sample_fraction.")
        bags = read_given_bags(given["inbag"], n_trees, len(rows))
        return np.array([bags.sum(axis=1).max()], np.int64), replace(rows, inbag=bags)
    if is_by_class:
        return _by_class(fraction, replaces, rows)
    fraction = (1 if replaces else 0.632) if fraction is None else fraction
    size = int(len(rows) * number("sample_fraction", fraction, 0, 1))
    if not size:
        raise ValueError(f"sample_fraction={fraction} draws none of {len(rows):,} rows. Raise it.")
    if not replaces and rows.weights is not None and size > np.count_nonzero(rows.weights):
        raise ValueError(
            f"sample_fraction asks for {size:,} rows, but only {np.count_nonzero(rows.weights):,} "
            "have positive case_weights. Lower it, or pass replace=True."
        )
    return np.array([size], np.int64), rows


def read_params(
    given: Mapping[str, Any], rows: TrainingSet, n_trees: int, modes: Modes, probability: bool
) -> tuple[TreeParams, TrainingSet]:
    """Read `ranger`'s tree settings. Also return the rows, with the strata or bags in force."""
    schema, replaces = rows.schema, modes.replace
    sampsize, rows = _read_bags(given, replaces, n_trees, rows)
    weights = _read_column_weights(given["split_select_weights"], schema)
    always = _read_always_split(given["always_split_variables"], schema)
    is_survival, times = schema.task == Task.SURVIVAL, given["time_interest"]
    if times is not None and not is_survival:
        raise ValueError('time_interest is for a survival forest, as in "Surv(time, status) ~ .".')
    usual_size = 3 if is_survival else 10 if probability else 1 if schema.classes else 5
    params = TreeParams(
        mtry=_read_mtry(given["mtry"], len(schema.names), weights, always, is_survival),
        nodesize=0,
        replace=replaces or rows.inbag is not None,
        sampsize=sampsize,
        na_learn=schema.learns_missing,
        class_shares=probability,
        min_node_size=_count("min_node_size", given["min_node_size"], usual_size),
        column_weights=weights,
        always_split=always,
        class_costs=_read_class_weights(given["class_weights"], schema),
        max_set_levels=0 if modes.factors == "order" else MAX_SET_LEVELS,
        time_points=_read_time_points(times, rows.targets) if is_survival else np.empty(0),
        **read_limits(given, modes.splitrule, 3 if is_survival else 1),
    )
    return params, rows


def read_threads(num_threads: Any) -> int:
    """None and 0 mean every core."""
    if num_threads is None:
        return thread_count(None)
    return thread_count(whole_number("num_threads", num_threads, -1, MAX_THREADS) or None)


def is_seeded_as_in_r(seed: Any, random_state: Any) -> bool:
    """Say whether a call is seeded as an R script's would be: by `seed`, or by `set_seed`."""
    if seed is not None and random_state is not None:
        raise ValueError("seed and random_state each fix the forest. Give only one of them.")
    return seed is not None or follows_r(random_state)


def read_seeding(
    seed: Any, num_threads: Any, client: Any = None, random_state: Any = None
) -> Execution:
    """Return the seed and whether it is one of ranger's. With neither seed, R's stream may give it.

    `seed=0` is an unpredictable one. ranger's have 32 bits, and are never 0.
    """
    if seed is not None:
        seed = (seed if type(seed) is int else int(number("seed", seed))) % 2**64
    elif follows_r(random_state):
        with stream() as source:
            seed = int(source.runif(1)[0] * (2**31 - 1))
    else:
        seed = 0
    own, threads = seed % 2**32 or seed or read_seed(random_state), read_threads(num_threads)
    return Execution(own, threads, client=client, follows_ranger=seed % 2**32 > 0)
