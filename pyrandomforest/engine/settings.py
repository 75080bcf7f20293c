"""`randomForest`'s arguments: their defaults, their checks, and the fit that they describe."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import flag, number, scalar, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import (
    Label,
    Schema,
    TrainingSet,
    by_label,
    caller_scope,
    formula_or_table,
    read_training,
)
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine import checks
from pyrandomforest.engine.accumulators.importance import LocalImportance, PermutationImportance
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.fit import Execution, fit
from pyrandomforest.engine.forest import (
    MAX_PERMUTATIONS,
    MAX_TREES,
    Accumulator,
    Forest,
    OutputOptions,
)
from pyrandomforest.engine.growers.params import MAX_DRAWS, MAX_SET_LEVELS, NO_LIMIT, TreeParams
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.random import follows_r, read_seed, stream

DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["x", "y", "xtest", "ytest", "formula", "data", "subset", "na_action"]),
    **dict.fromkeys(["mtry", "weights", "classwt", "cutoff", "strata", "sampsize", "nodesize"]),
    **dict.fromkeys(["clusters", "maxnodes", "proximity", "oob_prox", "keep_forest"]),
    **dict.fromkeys(["random_state", "n_jobs", "client"]),
    **dict.fromkeys(["importance", "localImp", "do_trace", "corr_bias", "keep_inbag"], False),
    **{"ntree": 500, "replace": True, "nPerm": 1, "norm_votes": True},
}
"""The arguments of `randomForest`, which every function that fits such forests passes on."""


def has_r_digits(rows: TrainingSet) -> bool:
    """Say whether R's randomForest could fit these rows."""
    if rows.clusters is not None:
        return False
    return not rows.schema.learns_missing and rows.schema.n_levels.max() <= MAX_SET_LEVELS


def read_execution(
    r_could_fit: bool, random_state: Any, n_jobs: Any, client: Any, do_trace: Any = False
) -> Execution:
    """Choose the engine, and check the arguments that say how it runs.

    After `set_seed`, a fit that has no digits of R's to match takes its seed from R's stream.
    """
    if r_could_fit and follows_r(random_state) and client is not None:
        raise ValueError(
            "After set_seed, trees draw from R's stream one after another, so they cannot grow on "
            "a cluster. Pass random_state, or call set_seed(None)."
        )
    do_trace = scalar(do_trace)
    if isinstance(do_trace, bool | np.bool_) or not isinstance(do_trace, numbers.Real):
        do_trace = int(flag("do_trace", do_trace))
    how = thread_count(n_jobs), int(number("do_trace", do_trace, least=0)), client
    if not follows_r(random_state):
        return Execution(read_seed(random_state), *how)
    with stream() as source:
        return Execution(None if r_could_fit else int(source.runif(1)[0] * 2**32), *how)


def read_mtry(mtry: Any, schema: Schema) -> int:
    """Return the number of columns to try at each split, with R's default and rounding."""
    width = len(schema.predictors)
    if mtry is None:
        return math.isqrt(width) if schema.task.classifies else max(1, width // 3)
    given = number("mtry", mtry)
    used = max(1, min(width, round(given)))
    if not 1 <= given <= width:
        warn(
            f"invalid mtry: reset to within valid range. {given:g} became {used}, of {width} "
            "columns."
        )
    return used


def _per_class(name: str, value: Any, classes: Sequence[Label]) -> Floats | None:
    if value is None:
        return None
    if not classes:
        warn(f"{name} has no effect in regression. {HOW_TO_CLASSIFY}")
        return None
    values = by_label(name, value, classes, "classes")
    with np.errstate(over="ignore"):
        if not (values > 0).all() or not np.isfinite(values.sum()):
            raise ValueError(f"{name} must be positive and finite, not {listing(values)}.")
    return values


def read_cutoff(cutoff: Any, classes: Sequence[Label]) -> Floats:
    """Return each class's cutoff, `(n_classes,)`: equal by default, and at most 1 in all."""
    values = _per_class("cutoff", cutoff, classes)
    if values is None:
        return np.ones(len(classes)) / len(classes)
    total = math.fsum(values)
    return values / total if total > 1 else values


def _read_sampsize(sampsize: Any, replace: bool, rows: TrainingSet) -> tuple[Longs, TrainingSet]:
    """Return the draws from each stratum, and the rows with the strata that they are drawn from."""
    is_whole = not isinstance(sampsize, Mapping) and np.size(np.asarray(sampsize, object)) == 1
    if rows.y is None and not (is_whole and rows.strata is None and rows.weights is None):
        raise ValueError("An unsupervised forest takes one sampsize, and no strata or weights.")
    if is_whole:
        n_rows = len(rows.targets)
        usual = n_rows if replace else math.ceil(0.632 * n_rows)
        sizes = np.array([usual if sampsize is None else number("sampsize", sampsize)])
        if rows.strata is not None:
            warn("strata has no effect unless sampsize has one number for each stratum.")
            rows = dataclasses.replace(rows, strata=None, strata_levels=())
    else:
        if rows.strata is None and not rows.schema.classes:
            raise ValueError(
                "In regression, a sampsize with several numbers needs strata to go with it."
            )
        if rows.strata is None:
            strata = rows.targets.astype(np.int32)
            rows = dataclasses.replace(rows, strata=strata, strata_levels=rows.schema.classes)
        sizes = by_label("sampsize", sampsize, rows.strata_levels, "strata")
    checks.check_bag(sizes, replace, rows)
    return sizes.astype(np.int64), rows


def read_params(given: Mapping[str, Any], rows: TrainingSet) -> tuple[TreeParams, TrainingSet]:
    """Read `randomForest`'s tree settings. Also return the rows, with the strata in force."""
    classes, replace = rows.schema.class_labels, flag("replace", given["replace"])
    sampsize, rows = _read_sampsize(given["sampsize"], replace, rows)
    classwt = _per_class("classwt", given["classwt"], classes)

    def count(name: str, default: int, least: int, most: int) -> int:
        return default if given[name] is None else int(min(number(name, given[name], least), most))

    params = TreeParams(
        mtry=read_mtry(given["mtry"], rows.schema),
        nodesize=count("nodesize", 1 if classes else 5, 0, MAX_DRAWS),
        maxnodes=count("maxnodes", NO_LIMIT, 2 if classes else 1, NO_LIMIT),
        replace=replace,
        sampsize=sampsize,
        classwt=np.empty(0) if classwt is None else classwt,
        na_learn=rows.schema.learns_missing,
    )
    return params, rows


def read_rows(
    function: str, given: Mapping[str, Any], keep_missing: bool = False, compact: bool = False
) -> TrainingSet:
    """Read those of `randomForest`'s arguments that describe the training rows."""
    training = read_training(
        *formula_or_table(function, *map(given.get, ("x", "y", "formula", "data"))),
        **{name: given.get(name) for name in ("subset", "na_action", "weights", "strata")},
        clusters=given.get("clusters"),
        scope=caller_scope(),
        survival=False,
        drops_unlabelled=False,
        keep_missing=keep_missing,
        can_learn=True,
        compact=compact,
    )
    if follows_r(given.get("random_state")) and has_r_digits(training):
        checks.warn_of_text(training)
    return training


def fit_by_arguments(
    training: TrainingSet,
    arguments: Mapping[str, Any],
    test_set: TrainingSet | None = None,
    also: Collection[type[Accumulator]] = (),
    **tree_params: Any,
) -> Forest:
    """Fit encoded rows with `randomForest`'s arguments, except those that describe the data.

    `also` has any results that are wanted beyond R's, and `tree_params` any fields of `TreeParams`.
    """
    given, schema = {**DEFAULTS, **arguments}, training.schema
    n_trees = whole_number("ntree", given["ntree"], most=MAX_TREES)
    how = [given[name] for name in ("random_state", "n_jobs", "client", "do_trace")]
    execution = read_execution(has_r_digits(training), *how)

    def chosen(name: str, default: bool | None = None) -> bool:
        return flag(name, default if given[name] is None else given[name])

    corr_bias, center = chosen("corr_bias"), 0.0
    if schema.response is not None and not schema.classes:
        checks.check_response(schema.response.name, training.targets)
        # R grows its trees on the centred response, and states a bias correction about the mean.
        if execution.seed is None or corr_bias:
            center = r_mean(training.targets)
        if execution.seed is None:
            checks.check_centring(schema.response.name, training.targets, center)
    elif corr_bias:
        warn("corr_bias has no effect in classification.")
    checks.check_predictors(training)
    wanted: dict[Any, bool] = {
        KeptTrees: chosen("keep_forest", training.y is not None and test_set is None),
        InBag: chosen("keep_inbag"),
        PermutationImportance: chosen("importance") | chosen("localImp"),
        LocalImportance: chosen("localImp"),
        Proximity: chosen("proximity", training.y is None),
    }
    options = OutputOptions(
        cutoff=read_cutoff(given["cutoff"], schema.class_labels),
        norm_votes=chosen("norm_votes"),
        oob_prox=chosen("oob_prox", wanted[Proximity]),
        n_permutations=max(1, int(number("nPerm", given["nPerm"], 0, MAX_PERMUTATIONS))),
        corr_bias=corr_bias and not schema.task.classifies,
        center=center,
    )
    params, training = read_params(given, training)
    kinds = [*also, *(kind for kind, is_wanted in wanted.items() if is_wanted)]
    params = params._replace(**tree_params)
    forest = fit(training, params, options, kinds, n_trees, execution, test_set)
    checks.warn_of_unscored_rows(forest)
    return forest
