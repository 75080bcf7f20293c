"""`trainControl()`, and the resamples and seeds that it asks for."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.formula.evaluation import Sources
from pyrandomforest.data.rows import read_subset
from pyrandomforest.packages.caret.preprocessing import Options
from pyrandomforest.packages.caret.splits import (
    createTimeSlices,
    draw_bootstrap,
    draw_folds,
    draw_partitions,
    draw_repeated_folds,
    fold_rows,
    numbered,
    read_share,
)
from pyrandomforest.packages.caret.summaries import SUMMARIES, defaultSummary
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import Stream

_METHODS = ("boot", "cv", "repeatedcv", "LOOCV", "LGOCV", "timeslice", "oob", "none")
TIME_SLICES = ("initialWindow", "horizon", "fixedWindow", "skip")
_OTHER_METHODS = (
    *("boot632", "optimism_boot", "boot_all"),
    *("adaptive_cv", "adaptive_boot", "adaptive_LGOCV"),
)
_WHICH = ("all", "final", "none")
_LARGEST_SEED = 2**31 - 1
_SEED_RANGE = 1_000_000


@dataclass(frozen=True, eq=False)
class Control(RList):
    """The checked arguments of `trainControl`. A pickle of 0.1.0 lacks those with defaults."""

    method: str
    number: int
    repeats: int
    verboseIter: bool
    returnResamp: str
    savePredictions: str
    classProbs: bool
    index: dict[str, Any] | None
    """Each resample's training rows. `train` fills it in, in the copy that it keeps."""
    ignore_minus: bool
    p: float = 0.75
    search: str = "grid"
    summaryFunction: Callable[..., Any] | str | None = None
    """None is `defaultSummary`. A stored fit has only the name of the user's own."""
    selectionFunction: str = "best"
    preProcOptions: dict[str, Any] | None = None
    sampling: str | None = None
    indexOut: dict[str, Any] | None = None
    seeds: list[list[int]] | None = None
    initialWindow: int | None = None
    horizon: int = 1
    fixedWindow: bool = True
    skip: int = 0

    @property
    def resamples(self) -> bool:
        return self.method not in ("oob", "none")

    @property
    def description(self) -> str:
        count = self.number if self.index is None else len(self.index)
        percent = format_number(round(100 * self.p, 1))
        return {
            "boot": f"Bootstrapped ({count} reps)",
            "cv": f"Cross-Validated ({self.number} fold)",
            "repeatedcv": f"Cross-Validated ({self.number} fold, repeated {self.repeats} times)",
            "LOOCV": "Leave-One-Out Cross-Validation",
            "LGOCV": f"Repeated Train/Test Splits Estimated ({count} reps, {percent}%)",
            "timeslice": f"Rolling Forecasting Origin Resampling ({self.horizon} held-out with "
            f"{'a' if self.fixedWindow else 'no'} fixed window)",
            "oob": "Out of Bag Resampling",
            "none": "None",
        }[self.method]

    def say(self, line: str) -> None:
        if self.verboseIter:
            print(line, flush=True)


def _read_index(argument: str, index: Any, method: str) -> dict[str, Any] | None:
    if index is None:
        return None
    if method in ("oob", "none"):
        raise ValueError(f'method="{method}" makes no resamples, so it takes no {argument}.')
    if isinstance(index, Mapping) and index:
        return {str(name): copy.deepcopy(rows) for name, rows in index.items()}
    if isinstance(index, list | tuple) and index and all(np.ndim(rows) == 1 for rows in index):
        return numbered("Resample", copy.deepcopy(index))
    raise TypeError(
        f"{argument} must be a list or dict with the "
        f"{'training' if argument == 'index' else 'held-out'} rows of each resample, as from "
        f"createFolds(y, returnTrain={argument == 'index'})."
    )


def _read_seeds(seeds: Any) -> list[list[int]] | None:
    if seeds is None:
        return None
    if not isinstance(seeds, list | tuple):
        raise TypeError(
            "seeds must be a list, with a vector of seeds for each resample and then one seed for "
            "the final model. To seed everything at once, call set_seed."
        )
    bounds = -_LARGEST_SEED, _LARGEST_SEED
    return [[whole_number("Each seed", s, *bounds) for s in np.ravel(each)] for each in seeds]


def _read_summary(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, str):
        function = SUMMARIES[choice("summaryFunction", function, list(SUMMARIES))]
    if function is not None and not callable(function):
        raise TypeError(
            "summaryFunction must be a function of (data, lev, model), such as twoClassSummary."
        )
    return None if function is defaultSummary else function


@unported_arguments("indexFinal", "timingSamps", "predictionBounds", "adaptive", "trim")
@named_arguments
def trainControl(
    method: str = "boot",
    number: int | None = None,
    repeats: int | None = None,
    p: float = 0.75,
    *,
    search: str = "grid",
    initialWindow: int | None = None,
    horizon: int = 1,
    fixedWindow: bool = True,
    skip: int = 0,
    verboseIter: bool = False,
    returnData: bool = True,
    returnResamp: str = "final",
    savePredictions: bool | str = False,
    classProbs: bool = False,
    summaryFunction: Any = None,
    selectionFunction: str = "best",
    preProcOptions: Mapping[str, Any] | None = None,
    sampling: str | None = None,
    index: Any = None,
    indexOut: Any = None,
    seeds: Any = None,
    allowParallel: bool = True,
    ignore_minus: bool = False,
) -> Control:
    """Say how `train` judges each candidate, which is one row of its grid.

    Args:
        method: "boot", "cv", "repeatedcv", "LOOCV", "LGOCV", "timeslice", "oob", or "none" to fit
            one model and judge nothing.
        number: The bootstrap resamples (25), the folds (10), or the splits of "LGOCV" (25).
        repeats: How many times "repeatedcv" deals the folds (1).
        p: The share of the rows that "LGOCV" trains on.
        search: "grid", or "random" to draw `tuneLength` candidates.
        initialWindow: For "timeslice", which takes the rows to be in time order, how many of them
            the first resample trains on.
        horizon: How many of the following rows judge each resample.
        fixedWindow: Whether each later resample has as many rows, or else all the earlier ones.
        skip: How many resamples are passed over between two that are used.
        verboseIter: Whether to print a line before and after each fit.
        returnData: Has no effect. A stored fit never holds its training predictors.
        returnResamp: Whose figures `resample` holds: "final" for the best, "all" or "none".
        savePredictions: Whose held-out predictions `pred` holds: "final", "all" (True) or "none".
        classProbs: Whether held-out rows get each class's probability too.
        summaryFunction: What measures them: a function of `(data, lev, model)`, such as
            `twoClassSummary`, that returns named figures.
        selectionFunction: "best", or the simplest candidate that is near it: "oneSE" within one
            standard error, "tolerance" within 1.5 percent.
        preProcOptions: Settings of `preProcess`, such as `cutoff` and `thresh`.
        sampling: "down" or "up", to balance the classes of the rows that each model is fitted on.
            "oob" takes only "down".
        index: The training rows of each resample, in place of drawn ones.
        indexOut: The rows that judge each resample, in place of all that it leaves out. Without
            `index`, each resample trains on all the other rows.
        seeds: For each resample a seed for each of its fits, and then one for the final model.
        allowParallel: Has no effect. `train` takes `n_jobs`.
        ignore_minus: As in `createFolds`.

    >>> trainControl("repeatedcv", number=5, repeats=3).description
    'Cross-Validated (5 fold, repeated 3 times)'
    """
    if method in _OTHER_METHODS:
        raise not_ported(f'method="{method}"', f"Use one of {listing(_METHODS)}.")
    folded = "cv" in choice("method", method, _METHODS)
    if sampling in ("smote", "rose") or callable(sampling):
        raise not_ported(f"sampling={sampling!r:.60}", 'There are "down" and "up".')
    flag("allowParallel", allowParallel)
    flag("returnData", returnData)
    if repeats is not None and method != "repeatedcv":
        warn('repeats has no effect unless method is "repeatedcv".')
        repeats = None
    if not isinstance(savePredictions, str):
        savePredictions = "all" if flag("savePredictions", savePredictions) else "none"
    if not isinstance(preProcOptions, Mapping | None):
        raise TypeError('preProcOptions must be a dict, such as {"cutoff": 0.75}.')
    selection = choice("selectionFunction", selectionFunction, ("best", "oneSE", "tolerance"))
    if selection == "oneSE" and method in ("LOOCV", "oob"):
        raise ValueError(f'"oneSE" needs a figure for each resample, which "{method}" lacks.')
    index, indexOut = _read_index("index", index, method), _read_index("indexOut", indexOut, method)
    given = index or indexOut
    if method == "timeslice" and not (index and indexOut) and (given or initialWindow is None):
        raise ValueError('"timeslice" needs initialWindow, or else both index and indexOut.')
    if initialWindow is not None:
        initialWindow = whole_number("initialWindow", initialWindow)
    if number is None:
        number = len(given) if given and method == "cv" else 10 if folded else 25
    return Control(
        method=method,
        number=whole_number("number", number, least=2 if folded and not given else 1),
        repeats=1 if repeats is None else whole_number("repeats", repeats),
        verboseIter=flag("verboseIter", verboseIter),
        returnResamp=choice("returnResamp", returnResamp, _WHICH),
        savePredictions=choice("savePredictions", savePredictions, _WHICH),
        classProbs=flag("classProbs", classProbs),
        index=index,
        ignore_minus=flag("ignore_minus", ignore_minus),
        p=read_share(p),
        search=choice("search", search, ("grid", "random")),
        summaryFunction=_read_summary(summaryFunction),
        selectionFunction=selection,
        preProcOptions=Options.read(preProcOptions)._asdict() if preProcOptions else None,
        sampling=None if sampling is None else choice("sampling", sampling, ("down", "up")),
        indexOut=indexOut,
        seeds=_read_seeds(seeds),
        initialWindow=initialWindow,
        horizon=whole_number("horizon", horizon),
        fixedWindow=flag("fixedWindow", fixedWindow),
        skip=whole_number("skip", skip, 0),
    )


def given_resamples(argument: str, index: Mapping[str, Any], labels: pd.Index) -> dict[str, Longs]:
    """Read each resample's rows as `subset` is read."""
    resamples = {}
    for name, rows in index.items():
        where = f"{argument}[{name!r}]"
        try:
            chosen = read_subset(rows, Sources(pd.DataFrame(index=labels), {}), labels).rows
        except ValueError as fault:
            cause = str(fault).replace("subset", "it")
            raise ValueError(f"{where} does not fit the training rows: {cause}") from None
        if chosen is None or not len(chosen):
            raise ValueError(f"{where} has no rows.")
        resamples[name] = chosen
    return resamples


def draw_resamples(control: Control, training: TrainingSet, source: Stream) -> dict[str, Longs]:
    """Return each resample's training rows."""
    classes = training.schema.classes
    y = Column(training.targets + 1, "factor", classes) if classes else Column(training.targets)
    if control.method == "boot":
        return numbered("Resample", draw_bootstrap(source, len(y.values), control.number))
    if control.method == "LGOCV":
        return numbered("Resample", draw_partitions(source, y, control.number, control.p))
    if control.method == "repeatedcv":
        return draw_repeated_folds(source, y, control.number, control.repeats, control.ignore_minus)
    folds = len(y.values) if control.method == "LOOCV" else control.number
    return fold_rows(draw_folds(source, y, folds, control.ignore_minus), training=True)


def _check_count(held_out: Mapping[str, Longs], count: int) -> None:
    if len(held_out) != count:
        raise ValueError(f"indexOut has {len(held_out):,} sets of rows for {count:,} resamples.")


def _other_rows(held_out: Mapping[str, Longs], n_rows: int) -> dict[str, Longs]:
    index = {name: np.delete(np.arange(n_rows), rows) for name, rows in held_out.items()}
    for name, rows in index.items():
        if not len(rows):
            raise ValueError(f"indexOut[{name!r}] holds out every row. Leave some to train on.")
    return index


def _paired(index: Mapping[str, Longs], held_out: dict[str, Longs]) -> dict[str, Longs]:
    """Put the held-out rows in the order of their resamples, and see that none is trained on."""
    _check_count(held_out, len(index))
    if held_out.keys() == index.keys():
        held_out = {name: held_out[name] for name in index}
    for (name, rows), (out_name, out) in zip(index.items(), held_out.items(), strict=True):
        if shared := len(np.intersect1d(rows, out)):
            raise ValueError(
                f"index[{name!r}] trains on {shared:,} of the rows that indexOut[{out_name!r}] "
                "holds out, which would flatter the figures. Keep them apart, or give only one."
            )
    return held_out


def with_resamples(control: Control, training: TrainingSet, source: Stream) -> Control:
    """Return the control with the positions of each resample's rows."""
    index, held_out = control.index, control.indexOut
    apart = Stream(1 + source.sample(_LARGEST_SEED, 1)[0], source.sample_kind)
    if held_out is not None:
        held_out = given_resamples("indexOut", held_out, training.index)
    if index is not None:
        index = given_resamples("index", index, training.index)
        held_out = held_out and _paired(index, held_out)
    elif held_out is not None:
        if control.method == "cv":
            _check_count(held_out, control.number)
        index = _other_rows(held_out, len(training))
    elif control.method == "timeslice":
        slices = createTimeSlices(training.index, *(getattr(control, n) for n in TIME_SLICES))
        index, held_out = slices["train"], slices["test"]
    elif control.resamples:
        index = draw_resamples(control, training, apart)
    return replace(control, index=index, indexOut=held_out)


def require_whole_clusters(index: Mapping[str, Longs] | None, training: TrainingSet) -> None:
    """Refuse resamples that train on some of a cluster's rows and leave out others."""
    if (clusters := training.clusters) is None:
        return
    for name, rows in (index or {}).items():
        if np.isin(np.delete(clusters, rows), clusters[rows]).any():
            raise ValueError(
                f"The resample {name!r} divides a cluster, which would flatter its figures. Give "
                "the control index=groupKFold(clusters, k)."
            )


def draw_seeds(control: Control, n_fits: int, source: Stream) -> list[list[int]]:
    """Return a seed for each fit of each resample, and last one for the final model."""
    count = 1 if control.index is None else len(control.index)
    if (seeds := control.seeds) is not None:
        count *= control.method != "none"
        if len(seeds) <= count or not seeds[-1] or any(len(s) < n_fits for s in seeds[:count]):
            raise ValueError(
                f"seeds must have {count + 1:,} entries: {n_fits:,} seeds for each of the "
                f"{count:,} resamples, and then one for the final model."
            )
        return seeds
    if (total := count * n_fits + 1) > _SEED_RANGE:
        raise ValueError(f"train() would fit {total:,} models; the limit is {_SEED_RANGE:,}.")
    drawn = (1 + source.sample(_SEED_RANGE, total)).tolist()
    return [drawn[first : first + n_fits] for first in range(0, total, n_fits)]


def pass_over_rehearsal(control: Control, training: TrainingSet, source: Stream) -> None:
    """Make the draws that R spends on a few made-up predictions. Only "none" does not reseed."""
    rows, classes = len(training), len(training.schema.classes)
    few = min(10, rows)
    for _ in range(2):
        source.sample(few if classes else rows, few)
    source.runif(few * classes * control.classProbs)
    for _ in range(1 + (training.weights is not None)):
        source.sample(rows, few)
