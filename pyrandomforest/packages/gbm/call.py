"""`gbm`: its arguments, the folds of its cross-validation, and the fit itself."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import records_call
from pyrandomforest._util.messages import listing, progress
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import MAX_THREADS, in_order, spans, thread_count
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.engine.forest import MAX_TREES
from pyrandomforest.packages.gbm.boosting import Booster, BoostingResult, GbmInput, Settings
from pyrandomforest.packages.gbm.model import MAX_DEPTH, FittedGbm, Gbm
from pyrandomforest.packages.gbm.trees import add_trees, layout
from pyrandomforest.packages.inputs import read_formula, row_weights
from pyrandomforest.rbase.arithmetic import r_row_sums, r_sum
from pyrandomforest.rbase.random import Stream, draws_for, follows_r

_LARGEST_SEED = 2**31 - 1


def _start_fit(given: GbmInput, rows: str = "the training rows") -> Booster:
    """Start a fit, or say why these training rows cannot have one."""
    count, settings = given.n_train, given.settings
    if count * settings.bag_fraction <= 2 * settings.n_minobsinnode + 1:
        raise ValueError(
            f"The data set is too small: {rows} ({count:,}) times bag_fraction must exceed "
            f"2 * n_minobsinnode + 1, which is {2 * settings.n_minobsinnode + 1:,}. Lower "
            "n_minobsinnode or raise bag_fraction."
        )
    if settings.bernoulli and np.ptp(given.y[:count]) == 0:
        raise ValueError(
            f"Bernoulli needs both classes, but {rows} hold only one. With train_fraction the "
            "first rows train, so shuffle data that is sorted."
        )
    return Booster(given)


def _fold(given: GbmInput, held: Longs) -> Booster:
    rows = np.concatenate([np.delete(np.arange(given.n_train), held), held])
    x, y, w = given.x.take(rows, axis=1), given.y[rows], given.w[rows]
    fold = given._replace(x=x, y=y, w=w, n_train=len(rows) - len(held))
    return _start_fit(fold, "a fold's training rows")


def _cross_validate(
    given: GbmInput,
    folds: int,
    source: Stream,
    threads: int,
    continue_stream: bool,
    advance: Callable[[int], None],
) -> tuple[Floats, Floats]:
    """Return the held-out loss after each tree, and the held-out predictions at its least.

    With `continue_stream`, `source` goes on from the last fold's stream, as with R's `n.cores=1`.
    """
    member = source.sample(given.n_train) % folds
    seeds = -_LARGEST_SEED + (2 * _LARGEST_SEED + 1) * source.runif(folds)
    streams = [Stream(int(seed)) for seed in seeds]
    losses, models = [], []
    for group in spans(0, folds, threads):
        held = [np.flatnonzero(member == fold) for fold in group]
        boosters = [_fold(given, rows) for rows in held]
        fits = [each.batches(streams[k].state) for k, each in zip(group, boosters, strict=True)]
        # Each fit goes on by a batch at a time, so that Ctrl-C waits for none to finish.
        while done := sum(in_order(lambda fit: len(next(fit, ())), fits, threads)):
            advance(done)
        for rows, booster in zip(held, boosters, strict=True):
            losses.append(len(rows) * booster.result.valid_error)
            models.append((rows, booster.start, booster.result.trees))
    if continue_stream:
        source.state[:] = streams[-1].state
    mean, fitted = r_row_sums(np.column_stack(losses)) / given.n_train, np.empty(given.n_train)
    for rows, start, trees in models:
        f = np.full(len(rows), start)
        add_trees(trees, range(mean.argmin() + 1), given.x.take(rows, axis=1), given.n_levels, f)
        fitted[rows] = f
    return mean, fitted


def _trace(result: BoostingResult, trees: range, settings: Settings) -> None:
    if trees.start == 0:
        print("Iter   TrainDeviance   ValidDeviance   StepSize   Improve")
    for tree in trees:
        if tree < 10 or (tree + 1) % 20 == 0 or tree + 1 == settings.n_trees:
            print(
                f"{tree + 1:6} {result.train_error[tree]:13.4f} {result.valid_error[tree]:15.4f} "
                f"{settings.shrinkage:10.4f} {result.oobag_improve[tree]:9.4f}",
                flush=True,
            )


def _grow_all(
    booster: Booster, source: Stream, verbose: bool, advance: Callable[[int], None]
) -> None:
    """Grow the main fit's trees. `advance` is told how many each batch adds."""
    result = booster.result
    for trees in booster.batches(source.state):
        new = slice(trees.start, trees.stop)
        figures = result.train_error[new], result.trees.gain[new], result.trees.value[new], result.f
        if not all(np.isfinite(each).all() for each in figures):
            raise ValueError("The loss overflowed. Rescale the response, or lower shrinkage.")
        if verbose:
            _trace(result, trees, booster.settings)
        advance(len(trees))
    if verbose:
        print()


_MIN_RANGE = 1e-140
_PORTED = ("gaussian", "bernoulli")
_OTHERS = "laplace tdist huberized adaboost poisson coxph quantile pairwise multinomial"


def _read_distribution(distribution: Any) -> str | None:
    name = distribution.get("name") if isinstance(distribution, Mapping) else distribution
    if distribution is not None and not isinstance(name, str):
        raise TypeError(
            f"distribution must be a name, not {type(distribution).__name__}. As in R it comes "
            "second, so pass the table as data=."
        )
    if name in _OTHERS.split():
        raise not_ported(f'distribution="{name}"', 'There are "gaussian" and "bernoulli".')
    return None if name is None else choice("distribution", name, _PORTED)


def _is_bernoulli(distribution: str | None, schema: Schema, y: Floats) -> bool:
    assert schema.response is not None
    name, values = schema.response.name, np.unique(y)
    if len(schema.classes) > 2:
        raise not_ported(
            f"Boosting with more than two classes, as {name!r} has,",
            "Use randomForest, or model one class against the rest.",
        )
    if distribution is None:
        distribution = "bernoulli" if len(values) == 2 else "gaussian"
        print(f"Distribution not specified, assuming {distribution} ...")
    if distribution == "gaussian" and schema.classes:
        raise ValueError(f'The response {name!r} has classes, so use distribution="bernoulli".')
    if distribution == "bernoulli" and not np.isin(values, (0, 1)).all():
        raise ValueError(
            f"Bernoulli requires the response to be 0 or 1, but {name!r} holds "
            f'{listing(values.tolist(), 4)}. Recode it, or use distribution="gaussian".'
        )
    if 0 < values[-1] - values[0] < _MIN_RANGE:
        raise ValueError(
            f"The response {name!r} is too small to square in 64 bits. Rescale it, for example by "
            "dividing by its largest value."
        )
    return distribution == "bernoulli"


def _without_unused_levels(schema: Schema, x: Floats) -> Schema:
    """Drop the levels that no row has, as R does. `x` is recoded in place."""
    predictors = list(schema.predictors)
    for place, (variable, codes) in enumerate(zip(predictors, x, strict=True)):
        if variable.levels and (known := ~np.isnan(codes)).any():
            used, new_codes = np.unique(codes[known], return_inverse=True)
            codes[known] = new_codes + 1
            levels = tuple(variable.levels[int(code) - 1] for code in used)
            fill = variable.fill and float(np.searchsorted(used, variable.fill) + 1)
            predictors[place] = replace(variable, levels=levels, absent=(), fill=fill)
    return replace(schema, predictors=tuple(predictors))


def _share(name: str, value: Any) -> float:
    if (share := number(name, value, 0, 1)) == 0:
        raise ValueError(f"{name} must be above 0.")
    return share


@unported_arguments("var_monotone", "offset")
@named_arguments
@records_call
def gbm(
    formula: str,
    distribution: Any = None,
    data: Any = None,
    weights: Any = None,
    *,
    n_trees: int = 100,
    interaction_depth: int = 1,
    n_minobsinnode: int = 10,
    shrinkage: float = 0.1,
    bag_fraction: float = 0.5,
    train_fraction: float = 1.0,
    cv_folds: int = 0,
    keep_data: bool = True,
    verbose: bool = False,
    class_stratify_cv: bool | None = None,
    n_cores: int | None = None,
    subset: Any = None,
    na_action: Any = None,
    random_state: Any = None,
) -> Gbm:
    """Fit boosted trees, as R's package gbm does. After `set_seed` they are R's, bit for bit.

    Args:
        formula: Such as "y ~ .". Predictors may have missing values.
        distribution: "gaussian", or "bernoulli" for a response of 0 and 1 or of two classes.
        data: The table in which the formula's names are looked up.
        weights: Each row's weight, or a column's name.
        n_trees: The number of trees.
        interaction_depth: The number of splits in a tree.
        n_minobsinnode: The fewest rows of the bag in a leaf.
        shrinkage: The share of each tree's prediction that is added.
        bag_fraction: The share of the training rows that each tree is grown on.
        train_fraction: The share of the rows, from the first, that train. The rest validate.
        cv_folds: If above 1, the folds of a cross-validation, which gives `cv_error`.
        keep_data: Whether to keep the predictors in memory, for `predict` without `newdata`.
        verbose: Whether to print the losses as the trees grow.
        class_stratify_cv: Only False is ported.
        n_cores: The most threads for the folds. After `set_seed`, 1 changes the draws, as in R.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        na_action: `na_omit` or `na_roughfix`. By default missing predictors are kept.
        random_state: A seed that leaves R's stream alone.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(1)
    >>> boosted = gbm("medv ~ .", "gaussian", load_dataset("Boston"), interaction_depth=4)
    >>> print(round(boosted.train_error[-1], 9))
    4.309039022
    """
    arguments = dict(locals())
    _read_distribution(distribution)  # The table is often passed in its place.
    training = read_formula(
        "gbm", formula, data, subset=subset, weights=weights, na_action=na_action, keep_missing=True
    )
    schema = _without_unused_levels(training.schema, training.x)
    return fit_encoded(replace(training, schema=schema), arguments)


DEFAULTS = {name: each.default for name, each in inspect.signature(gbm).parameters.items()}


def fit_encoded(training: TrainingSet, arguments: Mapping[str, Any]) -> Gbm:
    """Fit encoded rows with `gbm`'s arguments, except those that describe the data."""
    options, schema, x, y = {**DEFAULTS, **arguments}, training.schema, training.x, training.targets
    n_cores, random_state = options["n_cores"], options["random_state"]
    if flag("class_stratify_cv", options["class_stratify_cv"] or False):
        raise not_ported("class_stratify_cv=True")
    verbose = flag("verbose", options["verbose"])
    keep_data = flag("keep_data", options["keep_data"])
    if n_cores is not None:
        n_cores = whole_number("n_cores", n_cores, most=MAX_THREADS)
    depth = whole_number("interaction_depth", options["interaction_depth"], most=MAX_DEPTH)
    settings = Settings(
        n_trees=whole_number("n_trees", options["n_trees"], most=MAX_TREES),
        interaction_depth=depth,
        n_minobsinnode=whole_number("n_minobsinnode", options["n_minobsinnode"]),
        shrinkage=number("shrinkage", options["shrinkage"], least=0),
        bag_fraction=_share("bag_fraction", options["bag_fraction"]),
        bernoulli=_is_bernoulli(_read_distribution(options["distribution"]), schema, y),
    )
    train_fraction = _share("train_fraction", options["train_fraction"])
    count = int(train_fraction * len(y))
    folds = whole_number("cv_folds", options["cv_folds"], least=0, most=count)
    total = settings.n_trees * (1 + folds * (folds > 1))
    shapes = layout(total, settings.interaction_depth, schema.n_levels)
    size = sum(8.0 * np.prod(shape) for _, shape in shapes)
    require_memory(size, f"{total:,} trees", "Lower n_trees.")

    if not (weights := row_weights(training)).all():
        raise ValueError("gbm's weights must be above 0. Leave the other rows out with subset.")
    weights = weights * len(weights) / r_sum(weights)
    given = GbmInput(x, schema.n_levels, y, weights, count, settings)
    booster, done = _start_fit(given), 0
    cv_error = cv_fitted = None
    with draws_for(random_state) as (source, _), progress(total, show=not verbose) as report:

        def advance(trees: int) -> None:
            nonlocal done
            report(done := done + trees)

        if folds > 1:
            continue_stream = n_cores == 1 and follows_r(random_state)
            own = x[:, :count].copy()  # The folds see only these rows, and only their levels.
            part = given._replace(x=own, n_levels=_without_unused_levels(schema, own).n_levels)
            cv_error, cv_fitted = _cross_validate(
                part, folds, source, thread_count(n_cores), continue_stream, advance
            )
        _grow_all(booster, source, verbose, advance)
    fitted = FittedGbm(
        schema=schema,
        call="",
        settings=settings,
        start=booster.start,
        result=booster.result,
        ranges=np.column_stack([np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)]),
        index=training.index,
        n_train=count,
        train_fraction=train_fraction,
        cv_folds=folds,
        cv_error=cv_error,
        cv_fitted=cv_fitted,
        x=x if keep_data else None,
    )
    return Gbm(fitted)
