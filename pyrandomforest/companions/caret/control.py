"""`trainControl()`, and the resamples that it asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.memory import require_memory
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.companions.caret.splitting import draw_folds, fold_rows, numbered
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.formula.sources import Sources
from pyrandomforest.data.rows import read_subset
from pyrandomforest.rbase.random import Stream

_METHODS = ("boot", "cv", "repeatedcv", "oob", "none")
_OTHER_METHODS = (
    *("boot632", "optimism_boot", "boot_all", "LOOCV", "LGOCV", "timeslice"),
    *("adaptive_cv", "adaptive_boot", "adaptive_LGOCV"),
)
_WHICH = ("all", "final", "none")


@dataclass(frozen=True, eq=False)
class Control(RList):
    """The checked arguments of `trainControl`."""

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

    @property
    def resamples(self) -> bool:
        return self.method not in ("oob", "none")

    @property
    def description(self) -> str:
        count = self.number if self.index is None else len(self.index)
        return {
            "boot": f"Bootstrapped ({count} reps)",
            "cv": f"Cross-Validated ({self.number} fold)",
            "repeatedcv": f"Cross-Validated ({self.number} fold, repeated {self.repeats} times)",
        }[self.method]

    def say(self, line: str) -> None:
        if self.verboseIter:
            print(line, flush=True)


def _read_index(index: Any) -> dict[str, Any]:
    if isinstance(index, Mapping) and index:
        return {str(name): rows for name, rows in index.items()}
    if isinstance(index, list | tuple) and index and all(np.ndim(rows) == 1 for rows in index):
        return numbered("Resample", index)
    raise TypeError(
        "index must be a list or dict with the training rows of each resample, as from "
        "createFolds(y, returnTrain=True)."
    )


@unported_arguments(
    *("p", "initialWindow", "horizon", "fixedWindow", "skip", "returnData", "selectionFunction"),
    *("preProcOptions", "indexOut", "indexFinal", "timingSamps", "predictionBounds", "adaptive"),
    "trim",
    summaryFunction='For other figures, pass savePredictions="all" and work from the fit\'s pred.',
    sampling="To balance the classes, give train() a sampsize for each.",
    seeds="Call set_seed before train(), or give it random_state.",
)
@named_arguments
def trainControl(
    method: str = "boot",
    number: int | None = None,
    repeats: int | None = None,
    *,
    search: str = "grid",
    verboseIter: bool = False,
    returnResamp: str = "final",
    savePredictions: bool | str = False,
    classProbs: bool = False,
    index: Any = None,
    allowParallel: bool = True,
    ignore_minus: bool = False,
) -> Control:
    """Say how `train` judges each `mtry`.

    Args:
        method: "boot", "cv", "repeatedcv", "oob", or "none" to fit one forest and judge nothing.
        number: The bootstrap resamples (25), or the folds (10).
        repeats: How many times "repeatedcv" deals the folds (1).
        search: Only "grid".
        verboseIter: Whether to print a line before and after each fit.
        returnResamp: Whose figures `resample` holds: "final" for the best `mtry`, "all" or "none".
        savePredictions: Whose held-out predictions `pred` holds: "final", "all" (True) or "none".
        classProbs: Whether `pred` has each class's probability too.
        index: The training rows of each resample, in place of drawn ones.
        allowParallel: Has no effect. `train` takes `n_jobs`.
        ignore_minus: As in `createFolds`.

    >>> trainControl("repeatedcv", number=5, repeats=3).description
    'Cross-Validated (5 fold, repeated 3 times)'
    """
    if method in _OTHER_METHODS:
        raise not_ported(f'method="{method}"', f"Use one of {listing(_METHODS)}.")
    folded = "cv" in choice("method", method, _METHODS)
    if choice("search", search, ("grid", "random")) == "random":
        raise not_ported('search="random"', "Give train() a tuneGrid or a tuneLength.")
    flag("allowParallel", allowParallel)
    if repeats is not None and method != "repeatedcv":
        warn('repeats has no effect unless method is "repeatedcv".')
        repeats = None
    if not isinstance(savePredictions, str):
        savePredictions = "all" if flag("savePredictions", savePredictions) else "none"
    if index is not None:
        index = _read_index(index)
        if method in ("oob", "none"):
            raise ValueError(f'method="{method}" makes no resamples, so it takes no index.')
    if number is None:
        number = len(index) if index and method == "cv" else 10 if folded else 25
    return Control(
        method=method,
        number=whole_number("number", number, least=2 if folded and not index else 1),
        repeats=1 if repeats is None else whole_number("repeats", repeats),
        verboseIter=flag("verboseIter", verboseIter),
        returnResamp=choice("returnResamp", returnResamp, _WHICH),
        savePredictions=choice("savePredictions", savePredictions, _WHICH),
        classProbs=flag("classProbs", classProbs),
        index=index,
        ignore_minus=flag("ignore_minus", ignore_minus),
    )


def given_resamples(index: Mapping[str, Any], labels: pd.Index) -> dict[str, Longs]:
    """Read each resample's rows as `subset` is read."""
    resamples = {}
    for name, rows in index.items():
        try:
            chosen = read_subset(rows, Sources(pd.DataFrame(index=labels), {}), labels).rows
        except ValueError as fault:
            cause = str(fault).replace("subset", "it")
            raise ValueError(f"index[{name!r}] does not fit the training rows: {cause}") from None
        if chosen is None or not len(chosen):
            raise ValueError(f"index[{name!r}] has no rows.")
        resamples[name] = chosen
    return resamples


def draw_resamples(control: Control, y: Column, source: Stream) -> dict[str, Longs]:
    """Return each resample's training rows."""
    count = len(y.values)
    total = control.number if control.method == "boot" else min(control.number, count)
    total *= control.repeats
    require_memory(8 * count * total, f"{total:,} resamples", "Lower number or repeats.")
    if control.method == "boot":
        draws = [np.sort(source.sample(count, replace=True)) for _ in range(control.number)]
        return numbered("Resample", draws)
    deals = [
        fold_rows(draw_folds(source, y, control.number, control.ignore_minus), training=True)
        for _ in range(control.repeats)
    ]
    if control.method == "cv":
        return deals[0]
    return {
        f"{fold}.{repeat}": rows
        for repeat, folds in numbered("Rep", deals).items()
        for fold, rows in folds.items()
    }
