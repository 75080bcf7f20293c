"""`tuneRF()`: searching for the `mtry` with the least out-of-bag error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyrandomforest.analysis.refits import check_options, common_seed
from pyrandomforest.arguments import flag, number, whole_number
from pyrandomforest.forest.call import randomForest
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.settings import MOST_TREES
from pyrandomforest.messages import warn
from pyrandomforest.r_text import format_number

_USUAL_TREES = 50


@dataclass
class _Search:
    fit: Callable[[float | None], RandomForest]
    improve: float
    trace: bool
    errors: dict[float, float] = field(default_factory=dict)
    reference: float = math.nan
    """The error that the next step must improve on."""

    def say(self, text: str) -> None:
        if self.trace:
            print(text, flush=True)

    def note(self, mtry: float, rf: RandomForest) -> float:
        if rf.type == "unsupervised":
            raise ValueError("tuneRF() needs a response: give x and y, or a formula and data.")
        assert rf._fitted.oob is not None
        error = float(rf._fitted.oob.errors[-1, 0])
        if math.isnan(error):
            raise ValueError("No row was out of bag, so there is no error to tune. Lower sampsize.")
        shown = f"{format_number(round(100 * error, 2))}%" if rf.classes else format_number(error)
        gap = "\t" if self.errors else " "
        self.say(f"mtry = {format_number(mtry)} {gap}OOB error = {shown} ")
        self.errors[mtry] = error
        return error

    def walk(self, mtry: float, step: Callable[[float], float]) -> None:
        """Go on in one direction for as long as each step gains enough."""
        while (mtry := step(mtry)) not in self.errors:
            error = self.note(mtry, self.fit(mtry))
            gain = 1 - error / self.reference if self.reference else 0.0
            self.say(f"{format_number(gain)} {format_number(self.improve)} ")
            if gain < self.improve or not self.reference:
                return
            if gain > self.improve:
                self.reference = error

    def run(self, start: float | None, factor: float) -> RandomForest:
        """Search downwards and then upwards. Return the first forest."""
        first = self.fit(start)
        width = len(first.importance)

        def within(mtry: float) -> float:
            return min(max(mtry, 1), width)

        def down(mtry: float) -> float:
            return math.ceil(within(mtry / factor))

        def up(mtry: float) -> float:
            return math.floor(within(mtry * factor))

        start = first.mtry if start is None else within(int(start) if start % 1 == 0 else start)
        self.reference = self.note(start, first)
        if width > 1 and down(start) == up(start) == start:
            warn(f"stepFactor={factor:g} allows no step from mtry={start:g}. Try 2.")
        for direction, step in (("left", down), ("right", up)):
            self.say(f"Searching {direction} ...")
            self.walk(start, step)
        return first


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
    ntree = whole_number("ntreeTry", ntreeTry, most=MOST_TREES)
    trial: dict[str, Any] = {"ntree": ntree, "keep_forest": False, "proximity": False}
    start = None if mtryStart is None else number("mtryStart", mtryStart)
    if number("stepFactor", stepFactor) <= 0:
        raise ValueError(f"stepFactor must be above 0, not {stepFactor}.")
    plot, best = flag("plot", plot), flag("doBest", doBest)
    with common_seed(random_state) as seed:
        # One seed for all gives every trial the same bags, which makes the comparison fairer.
        given = {"random_state": seed, "n_jobs": n_jobs}
        options |= {name: value for name, value in given.items() if value is not None}
        search = _Search(
            lambda mtry: randomForest(x, y, mtry=mtry, **(options | trial)),
            number("improve", improve, least=0),
            flag("trace", trace),
        )
        classifies = bool(search.run(start, float(stepFactor)).classes)
        errors = pd.Series(search.errors).sort_index()
        if plot:
            from pyrandomforest.plots.tuning import plot_tuning

            plot_tuning(errors, classifies, ax)
        if best:
            return randomForest(x, y, mtry=errors.idxmin(), **options)
    return pd.DataFrame({"mtry": errors.index, "OOBError": errors})
