"""`tuneRF`, which searches for the `mtry` with the least out-of-bag error."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import flag, number, whole_number
from pyrandomforest._util.fields import call_text
from pyrandomforest._util.messages import warn
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.forest import MAX_TREES, Forest
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.packages.randomforest.call import read_test_set
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.plots.parameters import Look
from pyrandomforest.plots.style import Axes, axes
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import draws_for


@dataclass
class MtrySearch:
    """`tuneRF`'s search. `fit` grows a forest for an `mtry`, or for None the default."""

    fit: Callable[[float | None], Forest]
    improve: float
    trace: bool
    errors: dict[float, float] = field(default_factory=dict)
    reference: float = math.nan
    """The error that the next step must improve on."""

    def log(self, text: str) -> None:
        if self.trace:
            print(text, flush=True)

    def record(self, mtry: float, forest: Forest) -> float:
        error = float(forest[OutOfBag].scores.errors[-1, 0])
        if math.isnan(error):
            raise ValueError("No row was out of bag, so there is no error to tune. Lower sampsize.")
        shown = (
            f"{format_number(round(100 * error, 2))}%" if forest.n_classes else format_number(error)
        )
        separator = "\t" if self.errors else " "
        self.log(f"mtry = {format_number(mtry)} {separator}OOB error = {shown} ")
        self.errors[mtry] = error
        return error

    def walk(self, mtry: float, step: Callable[[float], float]) -> None:
        """Go on in one direction for as long as each step gains enough."""
        while (mtry := step(mtry)) not in self.errors:
            error = self.record(mtry, self.fit(mtry))
            gain = 1 - error / self.reference if self.reference else 0.0
            self.log(f"{format_number(gain)} {format_number(self.improve)} ")
            if gain < self.improve or not self.reference:
                return
            if gain > self.improve:
                self.reference = error

    def run(self, start: float | None, factor: float) -> None:
        """Search downwards and then upwards."""
        first = self.fit(start)
        width = len(first.schema.predictors)

        def within(mtry: float) -> float:
            return min(max(mtry, 1), width)

        def down(mtry: float) -> float:
            return math.ceil(within(mtry / factor))

        def up(mtry: float) -> float:
            return math.floor(within(mtry * factor))

        start = (
            first.params.mtry if start is None else within(int(start) if start % 1 == 0 else start)
        )
        self.reference = self.record(start, first)
        if width > 1 and down(start) == up(start) == start:
            warn(f"stepFactor={factor:g} allows no step from mtry={start:g}. Try 2.")
        for direction, step in (("left", down), ("right", up)):
            self.log(f"Searching {direction} ...")
            self.walk(start, step)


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
