"""`tune_grid`, `fit_resamples` and `last_fit`, and what they found."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.messages import listing, quietly, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import as_frame, caller_scope, factor
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.metrics.scores import mean_and_sd
from pyrandomforest.model.base import model_of
from pyrandomforest.model.resampling import fits_at_once, run_trials
from pyrandomforest.model.steps import Recode
from pyrandomforest.packages.caret.splits import numbered
from pyrandomforest.packages.tidymodels import metrics as yardstick
from pyrandomforest.packages.tidymodels.metrics import MetricSet, complete_rows, metric_set
from pyrandomforest.packages.tidymodels.models import ModelSpec, draw_seed
from pyrandomforest.packages.tidymodels.parameters import Parameters, flat_parameters, space_filling
from pyrandomforest.packages.tidymodels.splits import Resamples, Split
from pyrandomforest.packages.tidymodels.workflows import Prepared, Workflow, workflow
from pyrandomforest.rbase.random import Stream, draws_for, follows_r, own_stream

_MAX_WARNINGS = 3


class Control(NamedTuple):
    """The settings of a search."""

    save_pred: bool = False


@named_arguments
def control_grid(
    save_pred: bool = False,
    verbose: bool = False,
    allow_par: bool = True,
    parallel_over: Any = None,
) -> Control:
    """Say whether a search keeps its held-out predictions, by `save_pred`.

    `control_resamples` is another name for it. `verbose`, `allow_par` and `parallel_over` have no
    effect: a search uses all cores, and a long one shows its progress.

    >>> control_grid(save_pred=True)
    Control(save_pred=True)
    """
    return Control(flag("save_pred", save_pred))


@dataclass(frozen=True, eq=False, repr=False)
class TuneResults:
    """What `tune_grid` or `fit_resamples` found. `.config` names each candidate."""

    parameters: Parameters
    metrics: MetricSet
    _figures: pd.DataFrame
    _predictions: pd.DataFrame | None

    def collect_metrics(self, summarize: bool = True) -> pd.DataFrame:
        """Return each metric's mean and standard error for each candidate, or every figure."""
        if not flag("summarize", summarize):
            return self._figures.copy()
        keys, rows = [*(each.id for each in self.parameters), ".metric", ".estimator"], []
        for (config, _), own in self._figures.groupby([".config", ".metric"]):
            (mean, sd), n = mean_and_sd(own[".estimate"].to_numpy()), own[".estimate"].count()
            rows.append((*own[keys].iloc[0], mean, n, sd / math.sqrt(n or 1), config))
        return pd.DataFrame(rows, columns=[*keys, "mean", "n", "std_err", ".config"])

    @unported_arguments("summarize")
    def collect_predictions(self, parameters: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the held-out predictions, of all candidates or of those in `parameters`.

        `.row` is a row's position, from 0, in the table that was split.
        """
        if (table := self._predictions) is None:
            raise ValueError("No predictions were kept. Pass control=control_grid(save_pred=True).")
        if parameters is None or not (ids := [each.id for each in self.parameters]):
            return table.copy()
        return table.merge(as_frame(parameters, "parameters")[ids].drop_duplicates())

    def show_best(self, metric: str | None = None, n: int = 5) -> pd.DataFrame:
        """Return the `n` best candidates by a `metric`, which is the first one by default."""
        by_name = {each.name: each for each in self.metrics}
        chosen = by_name[choice("metric", metric or self.metrics[0].name, list(by_name))]
        table = self.collect_metrics()
        table = table[(table[".metric"] == chosen.name) & table["mean"].notna()]
        if table.empty:
            raise ValueError(f"No resample has a figure for {chosen.name}. Use another metric.")
        table = table.sort_values("mean", ascending=not chosen.maximize, kind="stable")
        return table.head(whole_number("n", n)).reset_index(drop=True)

    def select_best(self, metric: str | None = None) -> pd.DataFrame:
        """Return the parameters of the best candidate, as a table of one row."""
        return self.show_best(metric, 1)[[*(each.id for each in self.parameters), ".config"]]

    def __repr__(self) -> str:
        return f"# Resampling results\n{self.collect_metrics()}"


@dataclass(frozen=True, eq=False, repr=False)
class LastFit(TuneResults):
    """What `last_fit` found. It also has the `extract_*` methods of its workflow."""

    _workflow: Workflow

    def collect_metrics(self, summarize: bool = True) -> pd.DataFrame:
        """Return each metric on the test rows."""
        return self._figures.drop(columns="id")

    def extract_workflow(self) -> Workflow:
        """Return the workflow that was fitted to the training rows."""
        return self._workflow

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("extract_"):
            raise AttributeError(f"The result of last_fit() has no {name!r}.")
        return getattr(self._workflow, name)


class _Search:
    """The candidates of a workflow, and how each is judged on a split."""

    def __init__(self, flow: Workflow, grid: pd.DataFrame, metrics: Any, final: bool) -> None:
        self.flow, self.final, self.scope = flow, final, caller_scope()
        is_numeric = flow.extract_spec_parsnip().mode == "regression"
        usual = yardstick.accuracy, yardstick.roc_auc, yardstick.brier_class
        metrics = metrics or ((yardstick.rmse, yardstick.rsq) if is_numeric else usual)
        self.metrics = metric_set(*(metrics if isinstance(metrics, tuple | list) else [metrics]))
        self.kinds = list(dict.fromkeys(each.kind for each in self.metrics))
        tuned = [(place is None, parameter.id) for place, _, parameter in flow._tuned()]
        of_recipe, of_model = ([name for own, name in tuned if own == k] for k in (False, True))
        pre, mod = _configs("pre", grid, of_recipe), _configs("mod", grid, of_model)
        rows = grid.to_dict("records") or [{}]
        # They are fitted in the grid's order, but a recipe is prepped once for all that share it.
        self.candidates = {
            f"{pre[k]}_{mod[k]}_post0": (pre[k], {name: rows[k][name] for _, name in tuned})
            for k in np.argsort(pd.factorize(np.array(pre))[0], kind="stable")
        }

    def score(
        self, split: Split, seed: int | None, n_jobs: int, only: str | None = None
    ) -> tuple[list[Any], Workflow]:
        """Fit every candidate, or `only` one. Return their figures, and the last fit."""
        found, last, rows = [], None, split.out_id
        training, held_out = split.training(), split.testing()
        for config in [only] if only else self.candidates:
            pre, values = self.candidates[config]
            flow = self.flow.finalize_workflow(values)
            if is_new := pre != last:
                ready, last = flow._prepare(training, self.scope), pre
            fit = flow._fit_prepared(ready, seed, n_jobs, self.final)
            if unknown := [kind for kind in self.kinds if kind not in fit._kinds]:
                raise TypeError(f"The model has no {unknown[0]} predictions. Use other metrics.")
            if is_new:
                truth = _outcome(ready, held_out)
                x = model_of(fit).encode(held_out, "the held-out rows").x
                columns = model_of(fit).columns
            own = Recode(columns, model_of(fit).columns).apply(x)  # ranger may order the levels.
            table = fit._predicted(own, truth.index, self.kinds, n_jobs)
            figures = [each.row(_scored(table, truth, each.kind)) for each in self.metrics]
            found.append((values, config, figures, table.join(truth).assign(**{".row": rows})))
        return found, fit

    def tables(self, ids: pd.DataFrame, found: Mapping[int, Any], saves: bool) -> tuple[Any, Any]:
        """Return the figures and any predictions, candidate by candidate."""
        figures, predictions, labels = [], [], ids.to_dict("records")
        for place in np.argsort(list(self.candidates)):
            for split, own in found.items():
                values, config, rows, table = own[place]
                named = (dict(zip(yardstick.COLUMNS, row, strict=True)) for row in rows)
                figures += [labels[split] | values | row | {".config": config} for row in named]
                if saves:
                    *guesses, truth, row = table.columns
                    table = table.assign(**labels[split], **values, **{".config": config})
                    predictions.append(table[[*guesses, *ids, truth, row, *values, ".config"]])
        return pd.DataFrame(figures), pd.concat(predictions, ignore_index=True) if saves else None


def _configs(prefix: str, grid: pd.DataFrame, names: list[str]) -> list[str]:
    """Name each row of a grid by the rank of its values in some columns."""
    if not names:
        return [f"{prefix}0"] * max(len(grid), 1)
    groups = grid.groupby(names, observed=True)
    return np.array(list(numbered(prefix, range(groups.ngroups))))[groups.ngroup()].tolist()


def _outcome(ready: Prepared, held_out: pd.DataFrame) -> pd.Series:
    """Return the outcome of held-out rows, on the scale on which the model predicts it."""
    [field] = [each for each in ready.recipe._inputs or () if each.role == "outcome"]
    given = replace(ready.recipe, steps=())._encoded(held_out, [field], False)[1][0]
    [field], [values] = ready.recipe._encoded(held_out, [field], False)
    return field.variable.decode(np.where(np.isnan(given), np.nan, values))  # A fill is no truth.


def _scored(table: pd.DataFrame, truth: pd.Series, kind: str) -> yardstick.Predicted:
    if kind == "numeric":
        return complete_rows(truth.to_numpy(), table[".pred"].to_numpy(), ())
    classes = truth.cat.categories
    if kind == "prob":
        estimate = table.reindex(columns=[f".pred_{k}" for k in classes], fill_value=0.0).to_numpy()
    else:
        estimate = read_column(table[".pred_class"].cat.set_categories(classes), "").values - 1
    return complete_rows(read_column(truth, "").values - 1, estimate, tuple(classes))


def _arguments(object: Any, args: tuple[Any, ...], given: dict[str, Any]) -> tuple[Any, ...]:
    """Return the workflow and the splits. A model comes with a preprocessor before them."""
    values = [*args, *(each for each in given.values() if each is not None)]
    if isinstance(object, ModelSpec) and len(values) == 2:
        return workflow(values[0], object), values[1]
    if not isinstance(object, Workflow) or len(values) != 1:
        raise TypeError(
            f"Give a workflow and {[*given][-1]}, or a model, a recipe or formula, and "
            f"{[*given][-1]}. The other arguments go by name."
        )
    return object, values[0]


def _read_grid(grid: Any, ids: list[str]) -> pd.DataFrame:
    """Read a table of candidates, in whose names a dot and an underscore are the same."""
    table = as_frame(grid, "grid").rename(columns=lambda name: str(name).replace(".", "_"))
    table = table.rename(columns={name.replace(".", "_"): name for name in ids})
    if sorted(table.columns) != sorted(ids) or table.empty or table.isna().any(axis=None):
        raise ValueError(f"grid must have just the columns {listing(ids)}, with no missing value.")
    return table


@named_arguments
def tune_grid(
    object: Workflow | ModelSpec,
    *args: Any,
    preprocessor: Any = None,
    resamples: Resamples | None = None,
    grid: Any = 10,
    param_info: Parameters | None = None,
    metrics: Any = None,
    control: Control | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> TuneResults:
    """Judge each candidate for the arguments marked `tune()` on every resample.

    The recipe is prepped on each resample's own training rows. After `set_seed` the figures are
    R's, on any number of cores.

    Args:
        object: A workflow, or a model.
        args: The resamples or, with a model, the preprocessor and then the resamples.
        preprocessor: A model's recipe or formula, by name.
        resamples: The splits, as from `vfold_cv`, by name.
        grid: A table with a column for each parameter, or a number of candidates to spread over
            their ranges.
        param_info: Those ranges, if they are not the usual ones.
        metrics: The result of `metric_set`. By default `accuracy`, `roc_auc` and `brier_class`, or
            `rmse` and `rsq`.
        control: The result of `control_grid`.
        random_state: A seed for the parallel engine, which it selects even after `set_seed`.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset, tidymodels as tm
    >>> model = tm.rand_forest("classification", mtry=tm.tune(), trees=20)
    >>> folds = tm.vfold_cv(load_dataset("iris"), 3)
    >>> tune_grid(model, "Species ~ .", folds, grid=2).collect_metrics().mtry.unique().tolist()
    [1, 4]
    """
    flow, resamples = _arguments(
        object, args, {"preprocessor": preprocessor, "resamples": resamples}
    )
    if not isinstance(resamples, Resamples) or not isinstance(control, Control | None):
        raise TypeError("resamples must be as from vfold_cv(), and control from control_grid().")
    parameters, on_stream = flow.extract_parameter_set_dials(), follows_r(random_state)
    if param_info is not None:
        parameters = parameters.update(**{p.id: p for p in flat_parameters([param_info])})
    ids, threads = [each.id for each in parameters], thread_count(n_jobs)
    if ids and isinstance(grid, dict) and not grid:
        raise ValueError(f"{listing(ids)} is still tune(). Use tune_grid, or finalize_workflow.")
    size, first = None, {}
    if not ids:
        grid = pd.DataFrame()
    elif np.ndim(grid) == 0 and not isinstance(grid, Mapping):
        size = whole_number("grid", grid, most=10_000)
        first = {each.id: each.finalize([[0]]).values(2)[1] for each in parameters}
    else:
        grid = _read_grid(grid, ids)
        first = grid.iloc[0].to_dict()
    # A dry run finds faults before the search, and counts the predictors for `mtry`.
    with own_stream(Stream(1)), quietly():
        dry_run = flow.finalize_workflow(first)._prepare(resamples.splits[0].data, caller_scope())
    if size is not None:
        if on_stream and len(ids) == 1:
            draw_seed()  # R draws one for a random design, and later digits depend on that.
        grid = space_filling(parameters.finalize(dry_run.training.x.T[:1]), size)
    search, data = _Search(flow, grid, metrics, False), _with_fixed_levels(resamples, dry_run)
    with draws_for(random_state) as (source, _):
        streams = source.substreams(len(resamples))
    held: list[list[str]] = [[] for _ in streams]
    saves = bool(control and control.save_pred)

    def score(_: Any, place: int, unused: Any, n_threads: int) -> list[Any]:
        split, found = Split(data, resamples.splits[place].in_id), []
        # With a lone resample, R starts each candidate from the beginning of the stream.
        for only in search.candidates if on_stream and len(resamples) == 1 else [None]:
            with own_stream(own := copy.deepcopy(streams[place])), quietly(held[place]):
                seed = None if on_stream else int(own.runif(1)[0] * 2**32)
                found += search.score(split, seed, n_threads, only)[0]
        return found if saves else [(*each[:3], None) for each in found]

    is_serial = on_stream and flow.extract_spec_parsnip().engine == "randomForest"
    at_once = fits_at_once(dry_run.training, {}, is_serial)
    places = range(len(resamples))
    seeds = [[0] for _ in places]  # Each resample has its stream already.
    trials = run_trials(
        score, [None], places, seeds, threads, at_once=at_once, may_fail=True, unit="resample"
    )
    found = {trial.split: trial.result for trial in trials if trial.result}
    for message in list(dict.fromkeys(each for own in held for each in own))[:_MAX_WARNINGS]:
        warn(f"In a resample: {message}")
    return TuneResults(parameters, search.metrics, *search.tables(resamples.ids, found, saves))


def _with_fixed_levels(resamples: Resamples, dry_run: Prepared) -> pd.DataFrame:
    """Give levels to the outcome's text, and to any that a resample has only missing values of."""
    data, changed = resamples.splits[0].data, {}
    for each in dry_run.recipe._inputs or ():
        if each.variable.levels and each.name in data and data[each.name].dtype != "category":
            known = data[each.name].notna().to_numpy()
            if each.role == "outcome" or not all(known[s.in_id].any() for s in resamples.splits):
                changed[each.name] = factor(data[each.name])
    return data.assign(**changed)


def fit_resamples(object: Workflow | ModelSpec, *args: Any, **options: Any) -> TuneResults:
    """Judge one workflow, `object`, on every resample. `args` and `options` are as in `tune_grid`.

    >>> from pyrandomforest import load_dataset, tidymodels as tm
    >>> model = tm.rand_forest("regression", trees=20)
    >>> folds = tm.vfold_cv(load_dataset("Boston"), 3)
    >>> fit_resamples(model, "medv ~ .", folds).collect_metrics()[".metric"].tolist()
    ['rmse', 'rsq']
    """
    return tune_grid(object, *args, grid={}, **options)


@named_arguments
def last_fit(
    object: Workflow | ModelSpec,
    *args: Any,
    preprocessor: Any = None,
    split: Split | None = None,
    metrics: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> LastFit:
    """Fit a workflow to the training rows of a `split`, and judge it once on the test rows.

    `object`, `args`, `preprocessor`, `metrics`, `random_state` and `n_jobs` are as in `tune_grid`.

    >>> from pyrandomforest import load_dataset, tidymodels as tm
    >>> model = tm.rand_forest("regression", trees=20)
    >>> split = tm.initial_split(load_dataset("Boston"))
    >>> len(last_fit(model, "medv ~ .", split).collect_predictions())
    127
    """
    flow, split = _arguments(object, args, {"preprocessor": preprocessor, "split": split})
    if not isinstance(split, Split):
        raise TypeError("split must come from initial_split().")
    search = _Search(flow, pd.DataFrame(), metrics, True)
    with draws_for(random_state) as (source, seed), own_stream(source):
        found, fit = search.score(split, seed, thread_count(n_jobs))
    tables = search.tables(pd.DataFrame({"id": ["train/test split"]}), {0: found}, True)
    return LastFit(Parameters(), search.metrics, *tables, fit)


for _kind in ModelSpec, Workflow:
    for _search in tune_grid, fit_resamples, last_fit:
        setattr(_kind, _search.__name__, _search)
