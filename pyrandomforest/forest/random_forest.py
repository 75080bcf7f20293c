"""`randomForest()`: R's arguments, translated for the one fit."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import flag, named_arguments, number, whole_number
from pyrandomforest._util.calls import records_call
from pyrandomforest._util.messages import warn
from pyrandomforest.data import Schema, TrainingSet, caller_scope, formula_or_table, read_training
from pyrandomforest.forest import checks
from pyrandomforest.forest.accumulators.errors import OutOfBag
from pyrandomforest.forest.accumulators.importance import LocalImportance, PermutationImportance
from pyrandomforest.forest.accumulators.proximity import Proximity
from pyrandomforest.forest.accumulators.trees import InBag, KeptTrees
from pyrandomforest.forest.base import (
    MAX_PERMUTATIONS,
    MAX_TREES,
    Accumulator,
    Forest,
    OutputOptions,
)
from pyrandomforest.forest.fit import fit
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.prediction import warn_of_unpredicted_rows
from pyrandomforest.forest.settings import has_r_digits, read_cutoff, read_execution, read_params
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.random import follows_r


def read_rows(function: str, given: Mapping[str, Any], keep_missing: bool = False) -> TrainingSet:
    """Read those of `randomForest`'s arguments that describe the training rows."""
    training = read_training(
        *formula_or_table(function, *map(given.get, ("x", "y", "formula", "data"))),
        **{name: given.get(name) for name in ("subset", "na_action", "weights", "strata")},
        scope=caller_scope(),
        keep_missing=keep_missing,
        can_learn=True,
    )
    if follows_r(given.get("random_state")) and has_r_digits(training.schema):
        checks.warn_of_text(training)
    return training


def read_test_set(schema: Schema, xtest: Any, ytest: Any) -> TrainingSet | None:
    if xtest is None:
        if ytest is not None:
            raise ValueError("ytest was given but xtest is missing. Pass the test predictors too.")
        return None
    if schema.response is None:
        raise ValueError("xtest needs a response to predict, and an unsupervised forest has none.")
    x, index = schema.encode(xtest, "xtest")
    y = None if ytest is None else schema.encode_response(ytest, "ytest", index)
    if y is not None and len(y) != len(index):
        raise ValueError(f"xtest has {len(index):,} rows but ytest has {len(y):,} values.")
    if not len(index) or (not schema.learns_missing and np.isnan(x).any(axis=0).all()):
        raise ValueError("xtest has no complete row. Fit with na_action=na_learn, or fill it in.")
    warn_of_unpredicted_rows(schema, x, index, "xtest")
    return TrainingSet.of(schema, x, y, index)


@named_arguments
@records_call
def randomForest(
    x: Any = None,
    y: Any = None,
    xtest: Any = None,
    ytest: Any = None,
    ntree: int = 500,
    mtry: float | None = None,
    weights: Any = None,
    replace: bool = True,
    classwt: Any = None,
    cutoff: Any = None,
    strata: Any = None,
    sampsize: Any = None,
    nodesize: float | None = None,
    maxnodes: float | None = None,
    importance: bool = False,
    localImp: bool = False,
    nPerm: int = 1,
    proximity: bool | None = None,
    oob_prox: bool | None = None,
    norm_votes: bool = True,
    do_trace: bool | int = False,
    keep_forest: bool | None = None,
    corr_bias: bool = False,
    keep_inbag: bool = False,
    *,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    na_action: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> RandomForest:
    """Grow a random forest: `randomForest(formula, data)`, `(x, y)`, or `(x)` for unsupervised.

    A categorical or text response means classification, and a numeric one regression. After
    `set_seed` the forest is R's, bit for bit. Otherwise it grows on all cores.

    Args:
        x: A formula, or the predictors as a DataFrame, array or dict.
        y: The response, or a formula's data.
        xtest: Test predictors, scored after each tree. The results are in `rf.test`.
        ytest: Their response.
        ntree: The number of trees.
        mtry: The columns tried at each split: p/3 in regression, else sqrt(p).
        weights: Each row's weight in drawing the bags, or a column's name.
        replace: Whether bags are drawn with replacement.
        classwt: The classes' priors, in level order or as a dict by label.
        cutoff: The winning class has the most votes for its cutoff.
        strata: Each row's stratum, or a column's name. The classes by default.
        sampsize: The draws in a bag, or from each stratum. n, or 0.632 n without replacement.
        nodesize: The largest node left unsplit: 5 in regression, else 1.
        maxnodes: The most leaves in a tree.
        importance: Whether to measure permutation importance.
        localImp: Whether to measure it for each row too.
        nPerm: The shuffles of each column in each tree.
        proximity: Whether to find how often rows share a leaf. True if unsupervised.
        oob_prox: Whether only trees with both rows out of bag count. As `proximity` by default.
        norm_votes: Whether `votes` holds shares or counts.
        do_trace: Print the errors after every tree, or every so many.
        keep_forest: Whether to keep the trees. True if there is a response and no `xtest`.
        corr_bias: Whether to correct a regression's bias by a straight line.
        keep_inbag: Whether to keep how often each bag drew each row.
        formula: The formula, by R's keyword.
        data: The table in which the formula's names are looked up.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        na_action: `na_fail` (the default), `na_omit`, `na_exclude`, `na_roughfix`, or
            `na_learn`, with which the trees split on missing values.
        random_state: A seed for the parallel engine, which it selects even after `set_seed`.
        n_jobs: The most threads to use. Every core by default.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(71)
    >>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
    >>> rf.confusion
                setosa  versicolor  virginica  class.error
    setosa          50           0          0         0.00
    versicolor       0          47          3         0.06
    virginica        0           4         46         0.08
    """
    arguments = dict(locals())
    training = read_rows("randomForest", arguments)
    test_set = read_test_set(training.schema, xtest, ytest)
    return RandomForest(fit_by_arguments(training, arguments, test_set))


DEFAULTS = {name: each.default for name, each in inspect.signature(randomForest).parameters.items()}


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
    execution = read_execution(has_r_digits(schema), *how)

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
    checks.warn_of_unscored_rows(forest[OutOfBag].scores.times[: len(training)])
    return forest
