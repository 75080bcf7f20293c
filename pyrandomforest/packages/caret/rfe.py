"""`rfe`: recursive feature elimination with random forests."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, not_ported, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Label
from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.metrics import scores
from pyrandomforest.model.base import model_of
from pyrandomforest.model.resampling import fits_at_once, run_trials
from pyrandomforest.packages.caret.control import (
    Control,
    draw_resamples,
    given_resamples,
    require_whole_clusters,
    trainControl,
)
from pyrandomforest.packages.caret.importance import varImp
from pyrandomforest.packages.caret.summaries import postResample
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import INK, Axes, axes
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.printing import format_numbers, format_table
from pyrandomforest.rbase.random import draws_for

rfFuncs = "rfFuncs"
_METHODS = ("boot", "cv", "repeatedcv", "LGOCV")
_MAX_SHOWN, _REHEARSED_ROWS = 5, 10


@named_arguments
def rfeControl(
    functions: Any = rfFuncs,
    rerank: bool = False,
    method: str = "boot",
    *,
    number: int | None = None,
    repeats: int | None = None,
    verbose: bool = False,
    p: float = 0.75,
    index: Any = None,
    allowParallel: bool = True,
) -> Control:
    """Say how `rfe` resamples.

    Args:
        functions: `rfFuncs`, which is the only set of functions that is ported.
        rerank: Only False is ported: the predictors are ranked once in each resample.
        method: "boot", "cv", "repeatedcv" or "LGOCV".
        number, repeats, p, index, allowParallel: As in `trainControl`.
        verbose: Whether to print a line for each resample.

    >>> rfeControl(rfFuncs, method="cv", number=5).description
    'Cross-Validated (5 fold)'
    """
    if not (isinstance(functions, str) and functions == rfFuncs) or flag("rerank", rerank):
        raise not_ported("This kind of elimination", "Use functions=rfFuncs and rerank=False.")
    method = choice("method", method, _METHODS)
    own = {"verboseIter": verbose, "index": index, "allowParallel": allowParallel}
    return trainControl(method, number, repeats, p, **own)


@record
class Rfe(RList):
    """What `rfe` returns. `plot` draws it."""

    results: pd.DataFrame
    """The mean and standard deviation of each metric, for each number of `Variables`."""
    optsize: int
    """The best number of predictors."""
    optVariables: list[Label]
    """That many predictors, the most important first."""
    fit: RandomForest
    """The forest of those predictors on all the rows."""
    variables: pd.DataFrame
    """The predictors that each resample kept at each size, with their importance, `Overall`."""
    resample: pd.DataFrame
    """Each resample's metrics at the best size."""
    metric: str
    """The metric that chose the size."""
    control: Control
    """The resampling, with each resample's rows as `index`."""

    def predict(self, newdata: Any, type: str | None = None, **options: Any) -> Any:
        """Predict with `fit`, which reads only the predictors that were kept."""
        return self.fit.predict(newdata, *filter(None, [type]), **options)

    def __repr__(self) -> str:
        cells = [format_numbers(column, 4) for column in self.results.to_numpy().T]
        cells.append(["*" * (size == self.optsize) for size in self.results.Variables])
        table = format_table([""] * len(self.results), [*self.results, "Selected"], cells)
        top = self.optVariables[:_MAX_SHOWN]
        return (
            f"\nRecursive feature selection\n\nOuter resampling method: {self.control.description} "
            f"\n\nResampling performance over subset size:\n\n{table}\n\nThe top {len(top)} "
            f"variables (out of {self.optsize}):\n   {', '.join(map(str, top))}\n"
        )


def _eliminate(
    refits: Refits, sizes: list[int], rows: Longs, seed: int | None, n_jobs: int
) -> tuple[Floats, Longs, Floats]:
    """Return the metrics at each size, and the ranked columns with their importances."""
    whole = refits.training
    held, ranked = np.delete(np.arange(len(whole)), rows), np.arange(len(whole.x))
    if not len(held):
        raise ValueError("A resample leaves no row out. Give fewer rows in index, or lower p.")
    observed = whole.schema.decode_response(whole.targets[held])
    found, overall = list[pd.Series](), np.empty(0)
    for size in sizes:
        # R measures importance in every fit, and that takes draws from its stream.
        own = {"importance": seed is None or not found, "random_state": seed, "n_jobs": n_jobs}
        model = model_of(RandomForest(refits.fit(rows, ranked[:size], None, **own)))
        predicted = model.ensemble().predicted(whole.x[np.ix_(ranked[:size], held)], n_jobs)
        found.append(postResample(model.outcome.as_series(predicted, observed.index, ""), observed))
        if not len(overall):
            table = varImp(model).to_numpy()
            overall = np.array(list(map(r_mean, table)))
            ranked = np.argsort(-overall, kind="stable")
    return np.array(found), ranked, overall[ranked]


def _summarise(figures: Floats, sizes: list[int], metrics: list[str]) -> pd.DataFrame:
    """Average `(n_resamples, n_sizes, n_metrics)` over the resamples, with the least size first."""
    summary = np.hstack(list(np.apply_along_axis(scores.mean_and_sd, 0, figures)))
    table = pd.DataFrame(summary, columns=[*metrics, *(f"{name}SD" for name in metrics)])
    table.insert(0, "Variables", sizes)
    return table[::-1].reset_index(drop=True)


def rfe(
    x: Any,
    y: Any = None,
    sizes: Any = (4, 8, 16),
    metric: str | None = None,
    maximize: bool | None = None,
    rfeControl: Control | None = None,
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Rfe:
    """Choose how many predictors to keep by resampling, and fit a forest of the best ones.

    Each resample ranks the predictors by their permutation importance, and scores forests of the
    first few on the rows that it holds out. After `set_seed` the figures are R's. A formula's
    factors stay whole, where R would make dummy columns of them.

    Args:
        x: The predictors, or a formula.
        y: The response, or a formula's data.
        sizes: The numbers of predictors to try, beside all of them.
        metric: "RMSE", "Rsquared" or "MAE"; or "Accuracy" or "Kappa".
        maximize: Whether more of the metric is better. That is known for those above.
        rfeControl: The resampling, from `rfeControl`: 25 bootstrap resamples by default.
        random_state: A seed for the resamples and the parallel engine.
        n_jobs: The most threads to use.
        options: Any other arguments of `randomForest`, such as `ntree`.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> iris = load_dataset("iris")
    >>> set_seed(1)
    >>> control = rfeControl(rfFuncs, method="cv", number=2)
    >>> rfe(iris.iloc[:, :4], iris.Species, [1, 2], rfeControl=control, ntree=20).optVariables
    ['Petal.Length']
    """
    check_options(rfe, options, reserved=["xtest", "ytest", "importance", "keep_forest"])
    if not isinstance(control := rfeControl or trainControl(), Control):
        raise TypeError(f"rfeControl must come from rfeControl(), not be {rfeControl!r:.60}.")
    choice("The method of rfeControl", control.method, _METHODS)
    refits, threads = Refits.read("rfe", x, y, options), thread_count(n_jobs)
    rows = refits.training
    names, width = rows.schema.names, len(rows.x)
    counts = sorted({width, *(min(whole_number("sizes", k), width) for k in np.ravel(sizes))})[::-1]
    metrics = list(scores.CLASSIFICATION if rows.schema.classes else scores.REGRESSION)
    metric = metrics[0] if metric is None else choice("metric", metric, metrics)
    is_gain = scores.direction_of(metric) if maximize is None else flag("maximize", maximize)
    with draws_for(random_state) as (source, seed):
        if control.index is None:
            index = draw_resamples(control, rows, source)
        else:
            index = given_resamples("index", control.index, rows.index)
        require_whole_clusters(index, rows)
        few = min(_REHEARSED_ROWS, len(rows))  # R spends draws on some made-up predictions.
        for _ in range(2):
            source.sample(len(rows), few)
        source.runif(few * len(rows.schema.classes))
        seeds = None if seed is None else [[(seed + k + 1) % 2**64] for k in range(len(index))]
        how = {"at_once": fits_at_once(rows, options, is_serial=False), "unit": "resample"}
        score, splits = partial(_eliminate, refits), list(index.values())
        trials = []
        for trial in run_trials(score, [counts], splits, seeds, threads, **how):  # type: ignore[arg-type]
            control.say(f"-(rfe) {list(index)[trial.split]}")
            trials.append(trial.result)
        figures = np.array([trial[0] for trial in trials])
        results = _summarise(figures, counts, metrics)
        if results[metric].isna().all():
            raise ValueError(f"No resample has a {metric}. Choose from {listing(metrics)}.")
        best = int(results.Variables[(results[metric] * (1 if is_gain else -1)).idxmax()])
        variables = pd.concat(
            pd.DataFrame({"Overall": overall[:size], "var": ranked[:size]}).assign(
                Variables=size, Resample=name
            )
            for name, (_, ranked, overall) in zip(index, trials, strict=True)
            for size in counts
        ).reset_index(drop=True)
        means = variables.groupby("var").Overall.agg(r_mean)
        by_name = means[sorted(range(width), key=lambda place: text_order(str(names[place])))]
        kept = by_name.sort_values(ascending=False, kind="stable").index.to_numpy()[:best]
        final = refits.fit(None, kept, importance=True, random_state=seed, n_jobs=threads)
    at_best = pd.DataFrame(figures[:, counts.index(best)], columns=metrics)
    return Rfe(
        results=results,
        optsize=best,
        optVariables=[names[place] for place in kept],
        fit=RandomForest(final),
        variables=variables.assign(var=[names[place] for place in variables["var"]]),
        resample=at_best.assign(Resample=list(index)),
        metric=metric,
        control=replace(control, index=index),
    )


def predictors(x: Rfe) -> list[Label]:
    """Return the predictors that `x`, a result of `rfe`, kept.

    >>> from pyrandomforest import load_dataset
    >>> len(predictors(rfe("Species ~ .", load_dataset("iris"), 4, ntree=50, random_state=1)))
    4
    """
    if not isinstance(x, Rfe):
        raise TypeError(f"x must be a result of rfe(), not {type(x).__name__}.")
    return list(x.optVariables)


@plot.register
def _plot_rfe(x: Rfe, *, ax: Axes = None, **graphics: Any) -> None:
    par, ax, sizes = Graphics("plot", graphics), axes(ax), x.results.Variables
    par.draw(ax, sizes, x.results[x.metric], type="o")
    ax.plot(x.optsize, x.results[x.metric][sizes == x.optsize], "o", ms=11, mfc="none", c=INK)
    ax.xaxis.get_major_locator().set_params(integer=True)
    par.finish(ax, "", "Predictors", f"{x.metric} on held-out rows")
