"""`randomForest()` itself."""

from typing import Any

import numpy as np

from pyrandomforest.arguments import flag, named_arguments, whole_number
from pyrandomforest.arithmetic import r_mean
from pyrandomforest.calls import records_call
from pyrandomforest.data import Schema, caller_scope, read_training
from pyrandomforest.forest import cautions
from pyrandomforest.forest.blank import Wanted, blank
from pyrandomforest.forest.fit import add_trees
from pyrandomforest.forest.fitted import R_STREAM, Fitted
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.scores import Rows
from pyrandomforest.forest.settings import (
    MOST_TREES,
    choose_engine,
    class_labels,
    read_cutoff,
    read_mtry,
    read_recipe,
    read_seed,
    read_trace,
)
from pyrandomforest.messages import warn
from pyrandomforest.threads import thread_count
from pyrandomforest.trees.routing import complete_rows


def _sort_out(x: Any, y: Any, formula: Any, data: Any) -> tuple[Any, Any, Any]:
    """Return the formula or table, the response and the data, however they were passed."""
    if formula is not None:
        if not isinstance(formula, str):
            raise TypeError(f'formula must be text, such as "y ~ .", not {type(formula).__name__}.')
        if x is not None and (data is not None or y is not None):
            raise TypeError("Give either formula and data, or x and y, not both.")
        x, y = formula, y if x is None else x
    if x is None:
        raise TypeError("randomForest() needs a formula and data, or predictors x.")
    if isinstance(x, str) and y is not None:
        if data is not None:
            raise TypeError("A formula names its own response, so it takes data but no y.")
        return x, None, y
    return x, y, data


def _test_rows(schema: Schema, xtest: Any, ytest: Any) -> Rows | None:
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
    incomplete = np.count_nonzero(~complete_rows(x))
    if incomplete == len(index):
        raise ValueError("xtest has no complete row. Fill its gaps, with na_roughfix for example.")
    if incomplete:
        warn(
            f"{incomplete:,} rows of xtest have a missing value. They get no prediction and are "
            "left out of the test errors."
        )
    return Rows(index, y, x)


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
        na_action: `na_fail` (the default), `na_omit`, `na_exclude` or `na_roughfix`.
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
    ntree = whole_number("ntree", ntree, most=MOST_TREES)
    threads, trace = thread_count(n_jobs), read_trace(do_trace)
    engine, seed = choose_engine(random_state, client), read_seed(random_state)
    training = read_training(
        *_sort_out(x, y, formula, data),
        subset=subset,
        na_action=na_action,
        weights=weights,
        strata=strata,
        scope=caller_scope(),
    )
    schema = training.schema
    classes, supervised = class_labels(schema), training.y is not None
    test = _test_rows(schema, xtest, ytest)
    response = np.repeat([0.0, 1.0], len(training.index)) if training.y is None else training.y
    if schema.response is not None and not classes:
        cautions.check_response(schema.response.name, response)
    cautions.check_predictors(training)
    if engine == R_STREAM:
        cautions.warn_of_text(training)
    corr_bias, localImp = flag("corr_bias", corr_bias), flag("localImp", localImp)
    center = 0.0
    # R grows its trees on the centred response, and states a bias correction about the mean.
    if not classes and (engine == R_STREAM or corr_bias):
        center = r_mean(response)
    if schema.response is not None and engine == R_STREAM and not classes:
        cautions.check_centring(schema.response.name, response, center)
    if corr_bias and classes:
        warn("corr_bias has no effect in classification.")

    def chosen(name: str, value: bool | None, default: bool) -> bool:
        return default if value is None else flag(name, value)

    wanted = Wanted(
        trees=chosen("keep_forest", keep_forest, supervised and test is None),
        inbag=flag("keep_inbag", keep_inbag),
        permutations=flag("importance", importance) | localImp,
        local=localImp,
        proximity=chosen("proximity", proximity, not supervised),
        line=corr_bias and not classes,
    )
    settings = Fitted(
        schema=schema,
        call="",
        engine=engine,
        ntree=0,
        mtry=read_mtry(mtry, schema),
        cutoff=read_cutoff(cutoff, classes),
        norm_votes=flag("norm_votes", norm_votes),
        purity=np.zeros(len(schema.predictors)),
        recipe=read_recipe(
            training,
            nodesize=nodesize,
            maxnodes=maxnodes,
            replace=replace,
            sampsize=sampsize,
            classwt=classwt,
            nPerm=nPerm,
        ),
        oob_prox=chosen("oob_prox", oob_prox, wanted.proximity),
        center=center,
        padding=training.padding,
    )
    fitted = blank(settings, Rows(training.index, response, training.x), test, wanted, ntree)
    add_trees(fitted, ntree, seed, threads, trace, client)
    cautions.warn_of_unscored_rows(fitted)
    return RandomForest(fitted)
