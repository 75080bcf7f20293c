"""`vimp`: permutation importance, with confidence intervals from subsamples of the data."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import confidence_level, named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest._util.sparse import as_dense
from pyrandomforest._util.threads import in_order, spans, thread_count
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.errors import OutOfBag, probabilities, routed
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.calibration import Line
from pyrandomforest.engine.clusters import clusters_of, shuffled_rows
from pyrandomforest.engine.fit import Execution, add_trees, new_forest
from pyrandomforest.engine.forest import PARALLEL, Forest, OutputOptions
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.metrics.concordance import concordance
from pyrandomforest.model.base import Model, forest_of, model_of
from pyrandomforest.model.growing import with_rows
from pyrandomforest.model.resampling import run_trials
from pyrandomforest.rbase.arithmetic import rows_by_code
from pyrandomforest.rbase.random import Stream, draws_for
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.totals import sum_shares

_N_SUBSAMPLES, _SUBSAMPLE_TREES = 30, 100
_N_SHUFFLES, _SUBSAMPLE_SHUFFLES = 6, 3
"""The subsamples have no more shuffles or trees, so the intervals cover that chance too."""
_MAX_SUBSAMPLE = 2_000
"""A subsample has half the clusters, or fewer if they would have more rows than this."""
_MIN_CLUSTERS = 10


class Vimp(pd.DataFrame):
    """The table that `vimp` returns, which `plot` draws."""

    @property
    def _constructor(self) -> type["Vimp"]:
        return Vimp


def _oob_error(forest: Forest, x: Floats) -> float:
    """Return the out-of-bag squared error, Brier score or 1 less the concordance, on these rows."""
    rows, n_classes = forest.rows, forest.n_classes
    sums, times = np.zeros((len(rows), n_classes) if n_classes else len(rows)), np.zeros(len(rows))
    for _, some, leaves in routed(forest, x, only_oob=True):
        is_out = leaves != NO_LEAF
        if n_classes:
            sum_shares(some, leaves, sums)
        else:
            sums += np.where(is_out, some.value[some.starts[:-1, None] + leaves], 0).sum(axis=0)
        times += is_out.sum(axis=0)
    if not (scored := (times > 0) & (rows.relative_weights > 0)).any():
        return math.nan
    y, sums = rows.targets[scored], sums[scored]
    if forest.task == Task.SURVIVAL:
        return 1 - concordance(sums / times[scored], y)
    if n_classes:
        shares = probabilities(sums)
        shares = forest.calibration.apply(shares) if forest.calibration else shares
        losses = np.square(shares - (y[:, None] == np.arange(n_classes))).sum(axis=1) / 2
    else:
        losses = np.square((forest.output_line or Line()).apply(sums / times[scored]) - y)
    return float(np.average(losses, weights=rows.relative_weights[scored]))


def _importances(forest: Forest, groups: list[Longs], orders: list[Longs], n_jobs: int) -> Floats:
    """Return how much the error rises when each group's columns take these orders of the rows."""
    x, used = as_dense(forest.rows.x), np.unique(kept_trees(forest).nodes["column"])
    before = _oob_error(forest, x)

    def measure(some: range) -> list[float]:
        shuffled, found = x.copy(), []
        for columns in groups[some.start : some.stop]:
            errors = []
            for order in orders if np.isin(columns, used).any() else ():
                shuffled[columns] = x[np.ix_(columns, order)]
                errors.append(_oob_error(forest, shuffled))
            shuffled[columns] = x[columns]
            found.append(float(np.mean(errors or before)) - before)
        return found

    parts = spans(0, len(groups), -(-len(groups) // n_jobs))
    return np.concatenate(list(in_order(measure, parts, n_jobs)))


def _subsample(rows: TrainingSet, share: float, source: Stream) -> Longs:
    """Draw a share of the clusters or, without any, that share of each class's rows."""
    counted = np.flatnonzero(rows.relative_weights)
    if rows.clusters is not None:
        known = np.unique(rows.clusters[counted])
        drawn = known[source.sample(len(known), round(share * len(known)))]
        return counted[np.isin(rows.clusters[counted], drawn)]
    classes = rows.targets[counted] * bool(rows.schema.classes)
    strata = [counted[each] for each in rows_by_code(classes)]
    parts = [each[source.sample(len(each), math.ceil(share * len(each)))] for each in strata]
    return np.sort(np.concatenate(parts))


def _params_for(params: TreeParams, whole: TrainingSet, chosen: Longs) -> TreeParams:
    """Scale the bags and nodes to some of the rows, and drop the settings of a missing class."""
    strata = whole.stratum_codes
    drawable = whole.relative_weights > 0
    before, after = np.bincount(strata, drawable), np.bincount(strata[chosen], drawable[chosen])
    present, classes = np.unique(strata[chosen]), np.unique(whole.targets[chosen]).astype(np.intp)
    sizes = (params.sampsize[present] * after[present] // before[present]).astype(np.int64)
    by_class = {name: getattr(params, name) for name in ("classwt", "class_costs")}
    own: dict[str, Any] = {name: each[classes] for name, each in by_class.items() if len(each)}
    for name in "nodesize", "min_node_size", "min_bucket":  # Or large nodes would never split.
        own[name] = math.ceil(getattr(params, name) * len(chosen) / drawable.sum())
    return params._replace(sampsize=np.maximum(sizes, 1), shuffled_copies=False, **own)


def _on_subsample(forest: Forest, groups: list[Longs], share: float, seed: int) -> Floats:
    """Grow a smaller forest of the same kind on a subsample, and measure its importances."""
    source, n_strata = Stream(seed), len(forest.params.sampsize)
    whole = replace(forest.rows, strata_levels=tuple(range(n_strata)))  # Files lack the labels.
    part = whole.take(chosen := _subsample(whole, share, source))
    if len(part.schema.classes) == 1 or (forest.task == Task.SURVIVAL and part.targets.max() < 0):
        return np.full(len(groups), np.nan)  # There is nothing to predict.
    options = OutputOptions(np.ones(len(part.schema.classes)), center=forest.options.center)
    small = new_forest(part, forest.params, options, [KeptTrees], PARALLEL)
    small[OutOfBag].is_scored = False
    for params, count in forest.tree_settings():
        if n_trees := math.ceil(count * min(1, _SUBSAMPLE_TREES / forest.n_trees)):
            small.params = _params_for(params, whole, chosen)
            add_trees(small, n_trees, Execution(seed, 1, shows_progress=False))
    if part.schema.classes == whole.schema.classes:
        small.calibration, small.bias_correction = forest.calibration, forest.bias_correction
    orders = [shuffled_rows(clusters_of(part), source) for _ in range(_SUBSAMPLE_SHUFFLES)]
    return _importances(small, groups, orders, 1)


def _read_groups(model: Model, groups: Any) -> dict[Any, Longs]:
    """Return the trees' columns that each predictor, or each named group of them, gives."""
    names, sources = list(map(str, model.schema.names)), model.sources()
    if groups is None:
        groups = {name: [name] for name in model.schema.names}
    if not isinstance(groups, Mapping) or not groups:
        raise TypeError('groups must be a dict of lists, such as {"size": ["height", "weight"]}.')
    places, found = {name: place for place, name in enumerate(names)}, {}
    columns_of: list[list[int]] = [[] for _ in names]
    for column, own in enumerate(sources):
        for place in own:
            columns_of[place].append(column)
    for title, members in groups.items():
        members = list(map(str, members if is_list_like(members) else [members]))
        if unknown := [name for name in members if name not in places]:
            hint = suggestion(unknown[0], names) or f" The predictors are {listing(names)}."
            raise ValueError(
                f"The group {title!r} has {unknown[0]!r}, which is no predictor.{hint}"
            )
        chosen = {places[name] for name in members}
        columns = sorted({column for place in chosen for column in columns_of[place]})
        if others := {names[p] for column in columns for p in sources[column] if p not in chosen}:
            raise ValueError(
                f"An interaction or a principal component joins {title!r} to "
                f"{listing(sorted(others))}. Put them in one of the groups."
            )
        found[title] = np.array(columns, np.int64)
    return found


def _forest_with_rows(model: Model, data: Any) -> Forest:
    forest = forest_of(model.fit, "fit")
    model.ensemble()  # This says if it has no trees or no response.
    oob = forest.get(OutOfBag)
    if oob is None or oob.packed_masks is None or oob.given_bags or forest.params.lacks_sampling:
        raise ValueError(
            "vimp needs the forest's bags and its way of drawing them. A forest lacks those if it "
            "is from R, had inbag, or was saved without its weights or with keep_rows=False. "
            "Fit it again."
        )
    if not (forest := with_rows(model, forest, data, None)).rows.has_x:
        raise ValueError("A saved or pickled forest lacks its table. Pass it: vimp(fit, data).")
    if not oob.packed_masks.any():
        raise ValueError("No row of this forest is out of bag, so importance cannot be measured.")
    return forest


@named_arguments
def vimp(
    fit: Any,
    data: Any = None,
    groups: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Vimp:
    """Return each predictor's `importance`, with the `lower` and `upper` ends of its interval.

    The importance is how much the out-of-bag error rises when the predictor is shuffled. That error
    is the mean squared error, the Brier score, or in survival 1 less the concordance. The interval
    says how the figure would vary with a new sample of data. It comes from smaller forests on
    subsamples of the rows, or of the `clusters`, after Ishwaran and Lu (2019). `plot` draws it.

    Args:
        fit: A forest that was fitted here, without `inbag`, and that still has its rows.
        data: The training table, if the forest was loaded or pickled.
        groups: Lists of predictors that are shuffled together, in a dict by name. By default each
            predictor is measured by itself.
        level: The confidence level.
        random_state: A seed for the shuffles and the subsamples.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("Sales ~ .", load_dataset("Carseats"), ntree=100, random_state=1)
    >>> table = vimp(rf, random_state=1)
    >>> bool(table.lower["Price"] > 0), bool(table.lower["Urban"] > 0)
    (True, False)
    """
    from scipy.special import stdtrit

    model, threads = model_of(fit, "fit"), thread_count(n_jobs)
    level = confidence_level(level)
    forest, columns = _forest_with_rows(model, data), _read_groups(model, groups)
    rows, sets = forest.rows, list(columns.values())
    clusters, unit = clusters_of(rows), "rows" if rows.clusters is None else "clusters"
    if (count := len(np.unique(clusters[rows.relative_weights > 0]))) < _MIN_CLUSTERS:
        raise ValueError(
            f"vimp needs at least {_MIN_CLUSTERS} {unit} that count, but there are {count}."
        )
    share = min(0.5, max(_MAX_SUBSAMPLE / len(rows), 2 * _MIN_CLUSTERS / count))
    with draws_for(random_state) as (source, _):
        orders = [shuffled_rows(clusters, source) for _ in range(_N_SHUFFLES)]
        seeds = source.sample(2**31 - 1, _N_SUBSAMPLES).tolist()
    estimates = _importances(forest, sets, orders, threads)

    def measure(candidate: None, seed: int, random_state: int | None, n_jobs: int) -> Floats:
        return _on_subsample(forest, sets, share, seed)

    # A subsample is drawn from its seed, so the seeds also stand for the splits.
    how: dict[str, Any] = {"at_once": threads, "may_fail": True, "unit": "subsample"}
    trials = run_trials(measure, [None], seeds, [[seed] for seed in seeds], threads, **how)
    found = np.array([trial.result for trial in trials if trial.fault is None])
    found = found[~np.isnan(found).any(axis=1)]
    if 2 * len(found) < _N_SUBSAMPLES:
        raise ValueError(
            f"Only {len(found)} of {_N_SUBSAMPLES} subsamples could be scored, and half are "
            "needed. The data has too few events, or too few clusters of some class."
        )
    variance = found.var(axis=0, ddof=1) * share / (1 - share)
    margin = stdtrit(min(len(found), count) - 1, (1 + level) / 2) * np.sqrt(variance)
    margin = np.where(variance > 0, margin, abs(estimates))  # No subsample bears it out.
    limits = {"lower": estimates - margin, "upper": estimates + margin}
    return Vimp({"importance": estimates, **limits}, pd.Index(list(columns), tupleize_cols=False))
