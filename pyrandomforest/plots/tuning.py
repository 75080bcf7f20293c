"""`tuneRF()`, which searches for the best `mtry` and draws the errors."""

import functools
from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import flag, number, whole_number
from pyrandomforest._util.calls import call_text
from pyrandomforest.analysis.refits import Refits, check_options
from pyrandomforest.analysis.tuning import MtrySearch
from pyrandomforest.forest.base import MAX_TREES
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.random_forest import read_test_set
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import Axes, axes
from pyrandomforest.rbase.random import draws_for

_USUAL_TREES = 50


def _plot_tuning(errors: pd.Series, classifies: bool, ax: Axes) -> None:
    """Draw the out-of-bag error against each `mtry` that was tried."""
    look, ax = Look("tuneRF", {"log": "x"}), axes(ax)
    look.draw(ax, errors.index, errors.to_numpy(), type="o")
    measure = "error rate" if classifies else "mean squared error"
    look.finish(ax, f"The least error is at mtry = {errors.idxmin():g}", "mtry", f"OOB {measure}")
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
    trial: dict[str, Any] = {"ntree": ntree, "keep_forest": False, "proximity": False}
    start = None if mtryStart is None else number("mtryStart", mtryStart)
    if number("stepFactor", stepFactor) <= 0:
        raise ValueError(f"stepFactor must be above 0, not {stepFactor}.")
    plot, best = flag("plot", plot), flag("doBest", doBest)
    given = {"random_state": random_state, "n_jobs": n_jobs}
    options |= {name: value for name, value in given.items() if value is not None}
    refits = Refits.read("tuneRF", x, y, options)
    test_set = read_test_set(refits.training.schema, options.get("xtest"), options.get("ytest"))
    with draws_for(random_state) as (_, seed):
        # One seed for all gives every trial the same bags, which makes the comparison fairer.
        fit = functools.partial(refits.fit, test_set=test_set, random_state=seed)
        search = MtrySearch(
            lambda mtry: fit(mtry=mtry, **trial),
            number("improve", improve, least=0),
            flag("trace", trace),
        )
        search.run(start, number("stepFactor", stepFactor))
        errors = pd.Series(search.errors).sort_index()
        if plot:
            _plot_tuning(errors, refits.training.schema.task.classifies, ax)
        if best:
            rf = RandomForest(fit(mtry=errors.idxmin()))
            rf.call = call_text("randomForest", {"x": x, "y": y, "mtry": rf.mtry, **options})
            return rf
    return pd.DataFrame({"mtry": errors.index, "OOBError": errors})
