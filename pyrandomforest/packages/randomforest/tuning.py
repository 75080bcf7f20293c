"""`tuneRF`, which searches for the `mtry` with the least out-of-bag error."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import flag, number, whole_number
from pyrandomforest._util.fields import call_text
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.forest import MAX_TREES
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.engine.settings import read_mtry
from pyrandomforest.model.resampling import run_trials
from pyrandomforest.packages.randomforest.call import read_test_set
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import Axes, axes
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import draws_for

_USUAL_TREES = 50


def _search(
    errors_at: Callable[[list[float]], Iterator[float]],
    schema: Schema,
    start: float,
    factor: float,
    improve: float,
    log: Callable[[str], None],
) -> pd.Series:
    """Step down from `start` and then up, while each step gains enough. Return the errors by mtry.

    `errors_at` yields the error at each of some values of `mtry`, and fits only when it is asked.
    """
    width, errors = len(schema.predictors), dict[float, float]()

    def within(mtry: float) -> float:
        return min(max(mtry, 1), width)

    def record(mtry: float, error: float) -> None:
        shown = (
            f"{format_number(round(100 * error, 2))}%" if schema.classes else format_number(error)
        )
        separator = "\t" if errors else " "
        log(f"mtry = {format_number(mtry)} {separator}OOB error = {shown} ")
        errors[mtry] = error

    steps: dict[str, Callable[[float], float]] = {
        "left": lambda mtry: math.ceil(within(mtry / factor)),
        "right": lambda mtry: math.floor(within(mtry * factor)),
    }
    [reference] = errors_at([start])  # The error that the next step must improve on.
    start = within(int(start) if start % 1 == 0 else start)
    record(start, reference)
    if width > 1 and all(step(start) == start for step in steps.values()):
        warn(f"stepFactor={factor:g} allows no step from mtry={start:g}. Try 2.")
    for direction, step in steps.items():
        log(f"Searching {direction} ...")
        untried, mtry = list[float](), start
        while (mtry := step(mtry)) not in (*errors, *untried):
            untried.append(mtry)
        for mtry, error in zip(untried, errors_at(untried), strict=True):
            record(mtry, error)
            gain = 1 - error / reference if reference else 0.0
            log(f"{format_number(gain)} {format_number(improve)} ")
            if gain < improve or not reference:
                break
            if gain > improve:
                reference = error
    return pd.Series(errors).sort_index()


def _plot_tuning(errors: pd.Series, classifies: bool, ax: Axes) -> None:
    """Draw the out-of-bag error against each `mtry` that was tried."""
    par, ax = Graphics("tuneRF", {"log": "x"}), axes(ax)
    par.draw(ax, errors.index, errors.to_numpy(), type="o")
    measure = "error rate" if classifies else "mean squared error"
    par.finish(ax, f"The least error is at mtry = {errors.idxmin():g}", "mtry", f"OOB {measure}")
    ax.set_xticks(errors.index, [f"{mtry:g}" for mtry in errors.index])
    ax.set_xticks([], minor=True)


def tuneRF(
    x: Any,
    y: Any = None,
    mtryStart: float | None = None,
    ntreeTry: int | None = None,
    stepFactor: float = 2,
    improve: float = 0.05,
    trace: bool = True,
    plot: bool = True,
    doBest: bool = False,
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
    ax: Any = None,
    **options: Any,
) -> pd.DataFrame | RandomForest:
    """Search outwards from the default `mtry`, and return a table of `mtry` and `OOBError`.

    Args:
        x: The predictors, or a formula.
        y: The response, or a formula's data.
        mtryStart: Where to start; `randomForest`'s default if not given.
        ntreeTry: The trees in each trial: 50 by default. As in R, `ntree` alone stands for it.
        stepFactor: What `mtry` is divided or multiplied by at each step.
        improve: The share by which the error must fall for the search to go on.
        trace: Whether to print the progress.
        plot: Whether to draw the error against `mtry`.
        doBest: Whether to return a full forest at the best `mtry`, in place of the table.
        random_state: A seed for the parallel engine.
        n_jobs: The most threads to use.
        ax: The matplotlib axes to draw on.
        options: Any other arguments of `randomForest`.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> iris = load_dataset("iris")
    >>> set_seed(1)
    >>> tuneRF(iris.iloc[:, :4], iris.Species, trace=False, plot=False)
       mtry  OOBError
    1     1  0.053333
    2     2  0.040000
    4     4  0.046667
    """
    if "mtry" in options and mtryStart is None:  # R completes both names.
        mtryStart = options.pop("mtry")
    if ntreeTry is None:
        ntreeTry = options.pop("ntree", _USUAL_TREES)
    check_options(tuneRF, options, reserved=["mtry"])
    ntree = whole_number("ntreeTry", ntreeTry, most=MAX_TREES)
    start = None if mtryStart is None else number("mtryStart", mtryStart)
    if (factor := number("stepFactor", stepFactor)) <= 0:
        raise ValueError(f"stepFactor must be above 0, not {stepFactor}.")
    improve, trace = number("improve", improve, least=0), flag("trace", trace)
    plot, best = flag("plot", plot), flag("doBest", doBest)
    given = {"random_state": random_state, "n_jobs": n_jobs}
    options |= {name: value for name, value in given.items() if value is not None}
    refits = Refits.read("tuneRF", x, y, options)
    schema, threads = refits.training.schema, thread_count(n_jobs)
    test_set = read_test_set(schema, options.get("xtest"), options.get("ytest"))

    def out_of_bag_error(mtry: float, split: None, seed: int | None, n_jobs: int) -> float:
        own: dict[str, Any] = {"ntree": ntree, "keep_forest": False, "proximity": False}
        forest = refits.fit(test_set=test_set, mtry=mtry, random_state=seed, n_jobs=n_jobs, **own)
        if math.isnan(error := float(forest[OutOfBag].scores.errors[-1, 0])):
            raise ValueError("No row was out of bag, so there is no error to tune. Lower sampsize.")
        return error

    def errors_at(values: list[float]) -> Iterator[float]:
        # One seed for all gives every trial the same bags, which makes the comparison fairer.
        seeds = None if seed is None else [[seed] * len(values)]
        return (t.result for t in run_trials(out_of_bag_error, values, [None], seeds, threads))

    with draws_for(random_state) as (_, seed):
        start = read_mtry(None, schema) if start is None else start
        log = functools.partial(print, flush=True) if trace else lambda line: None
        errors = _search(errors_at, schema, start, factor, improve, log)
        if plot:
            _plot_tuning(errors, schema.task.classifies, ax)
        if best:
            forest = refits.fit(test_set=test_set, mtry=errors.idxmin(), random_state=seed)
            rf = RandomForest(forest)
            rf.call = call_text("randomForest", {"x": x, "y": y, "mtry": rf.mtry, **options})
            return rf
    return pd.DataFrame({"mtry": errors.index, "OOBError": errors})
