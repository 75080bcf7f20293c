"""`preProcess()`: dropping, rescaling and filling numeric columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import Label, Schema, Variable, as_frame
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.data.columns.labels import repeated
from pyrandomforest.data.columns.missing import median
from pyrandomforest.data.columns.tables import column_names, column_places, duplicate_error
from pyrandomforest.data.schema import SCHEMA
from pyrandomforest.model.pca import principal_components
from pyrandomforest.model.steps import Projection, Rescale, Step
from pyrandomforest.packages.caret.filters import correlated_columns, correlations, variation
from pyrandomforest.rbase.arithmetic import r_mean, r_variance
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.storage.records import COUNT, FINITE, Array, List, Record, Value
from pyrandomforest.storage.state import State, Stored, require

_FILTERS = ("zv", "nzv", "corr")
TRANSFORMS = ("center", "scale", "range", "medianImpute", "pca")
_OTHERS = (
    *("BoxCox", "YeoJohnson", "expoTrans", "invHyperbolicSine", "knnImpute", "bagImpute"),
    *("ica", "spatialSign", "conditionalX"),
)
_LABELS = {"center": "centered", "scale": "scaled", "medianImpute": "median imputation"}
_LABELS["pca"] = "principal component signal extraction"
FIGURES = ("mean", "std", "low", "high", "median")


class Options(NamedTuple):
    """The settings of the steps, by R's names."""

    freqCut: float = 95 / 5
    uniqueCut: float = 10
    cutoff: float = 0.9
    rangeBounds: tuple[float, ...] = (0.0, 1.0)
    thresh: float = 0.95
    pcaComp: int | None = None

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        for name in given:
            choice("Each name in preProcOptions", name, cls._fields)
        freq, unique, cutoff, bounds, share, count = cls(**given)
        bounds = tuple(number("Each of rangeBounds", each) for each in np.ravel(bounds))
        if len(bounds) != 2 or bounds[0] >= bounds[1]:
            raise ValueError("rangeBounds must be two numbers, the lower first.")
        cuts = number("freqCut", freq, 0), number("uniqueCut", unique, 0)
        share = number("thresh", share, 0, 1)
        count = None if count is None else whole_number("pcaComp", count)
        return cls(*cuts, number("cutoff", cutoff, 0, 1), bounds, share, count)


def read_steps(method: Any) -> list[str]:
    if isinstance(method, Mapping | PreProcess):
        raise TypeError(
            'Preprocessing is given by the names of steps, such as ["center", "scale"].'
        )
    steps = list(dict.fromkeys(np.ravel(method).tolist()))
    for step in steps:
        if step in _OTHERS:
            known = listing([*TRANSFORMS, *_FILTERS])
            raise not_ported(f'The preprocessing step "{step}"', f"There are {known}.")
        choice("Each preprocessing step", step, [*TRANSFORMS, *_FILTERS])
    if "range" in steps and {"center", "scale"} & set(steps):
        raise ValueError('"range" would undo "center" and "scale". Choose one or the other.')
    if "pca" in steps and "range" not in steps:
        steps += [step for step in ("center", "scale") if step not in steps]
    return steps


def rescale_step(
    figures: Mapping[str, Floats], bounds: Sequence[float], kept: Bools | None = None
) -> Rescale:
    """Return the step that `FIGURES`, each `(n_columns,)`, describe. A NaN figure is unused.

    By default, the step keeps only the columns that it changes.
    """
    kept = np.any(~np.isnan(list(figures.values())), axis=0) if kept is None else kept
    mean, std, low, high, fill = (figures[name][kept] for name in FIGURES)
    unit = (high - low) / (bounds[1] - bounds[0])
    shift, divisor = np.fmax(mean, low), np.fmax(std, unit)
    shift[np.isnan(shift)], divisor[np.isnan(divisor)] = 0.0, 1.0
    offset = np.where(np.isnan(unit), 0.0, bounds[0])
    return Rescale(np.flatnonzero(kept), shift, divisor, offset, fill)


_STORED = Record(
    schema=SCHEMA,
    complete=Value(int, within=COUNT),
    bounds=Array(np.float64, 2),
    steps=List(str, "n_steps"),
    masks=Array(np.bool_, "n_steps", "n_columns"),
    figures=Array(np.float64, len(FIGURES), "n_columns"),
    loadings=Array(np.float64, None, None, within=FINITE, default=None),
    thresh=Value(float, default=None),
)


@dataclass(frozen=True, repr=False, eq=False)
class PreProcess(RList, Stored):
    """What `preProcess` learned. `predict` applies it to a table.

    >>> from pyrandomforest import caret
    >>> caret.preProcess({"a": [1.0, 2.0, 6.0]}, "center").mean.tolist()
    [3.0]
    """

    dim: tuple[int, int]
    """The numbers of complete rows and of columns."""
    rangeBounds: tuple[float, ...]
    """The interval that the step "range" maps the training values to."""
    _names: list[Label]
    _steps: dict[str, Bools]
    """The columns that each transform, "ignore" and "remove" apply to, `(n_columns,)`."""
    _figures: dict[str, Floats]
    """Each of `FIGURES`, `(n_columns,)`, with NaN where it does not apply."""
    _loadings: Floats | None = None
    thresh: float | None = None
    """The share of the variance that the components were to hold, unless `pcaComp` was given."""

    _kind = "preProcess"

    @property
    def method(self) -> dict[str, list[Label]]:
        """The columns that each step applies to."""
        return {
            step: [self._names[place] for place in np.flatnonzero(mask)]
            for step, mask in self._steps.items()
            if step == "ignore" or mask.any()
        }

    def _series(self, figure: str) -> pd.Series | None:
        known = pd.Series(self._figures[figure], self._names).dropna()
        return known if len(known) else None

    mean = property(lambda self: self._series("mean"), doc="What each column is centred by.")
    std = property(lambda self: self._series("std"), doc="What each column is scaled by.")
    median = property(lambda self: self._series("median"), doc="The fills, on the new scale.")

    @property
    def ranges(self) -> pd.DataFrame | None:
        """Each rescaled column's least and greatest value."""
        ends = [self._series("low"), self._series("high")]
        return None if ends[0] is None else pd.DataFrame(ends)

    @property
    def _kept(self) -> Bools:
        return ~self._steps["remove"]

    @property
    def _components(self) -> list[str]:
        return [f"PC{k + 1}" for k in range(self.numComp or 0)]

    @property
    def rotation(self) -> pd.DataFrame | None:
        """The loadings of the principal components."""
        if self._loadings is None:
            return None
        return pd.DataFrame(self._loadings, self.method["pca"], self._components, copy=True)

    @property
    def numComp(self) -> int | None:
        """The number of principal components."""
        return None if self._loadings is None else self._loadings.shape[1]

    def _changes(self) -> tuple[Step, ...]:
        rescale = rescale_step(self._figures, self.rangeBounds, self._kept)
        if self._loadings is None:
            return (rescale,)
        columns = np.flatnonzero(self._steps["pca"][self._kept])
        return rescale, Projection(len(rescale.kept), columns, self._loadings)

    def _variables(self, given: Sequence[Variable]) -> tuple[Variable, ...]:
        """Return the variables that are left of these, and then any components."""
        is_left = self._kept & ~self._steps.get("pca", np.False_)
        left = [given[place] for place in np.flatnonzero(is_left).tolist()]
        return *left, *map(Variable, self._components)

    @named_arguments
    def predict(self, newdata: Any) -> pd.DataFrame:
        """Return a copy of the table, with its columns transformed or removed.

        Columns are found by name. Any that no step applies to are passed on as they are.

        >>> preProcess({"a": [0, 10]}, "range").predict({"a": [5], "b": ["x"]})
             a  b
        0  0.5  x
        """
        frame = as_frame(newdata, "newdata").copy()
        places = column_places(column_names(frame))
        step = rescale_step(self._figures, self.rangeBounds)
        if names := [self._names[place] for place in step.kept]:
            if lacking := [name for name in names if str(name) not in places]:
                raise ValueError(f"newdata lacks the columns {listing(lacking)}.")
            if twice := [name for name in names if places[str(name)] < 0]:
                raise duplicate_error(listing(twice), "newdata")
            chosen = [places[str(name)] for name in names]
            x = Schema(tuple(map(Variable, names))).encode(frame.iloc[:, chosen]).x
            frame.isetitem(chosen, replace(step, kept=np.arange(len(x))).apply(x).T)
        removed = {str(name) for step in ("remove", "pca") for name in self.method.get(step, ())}
        left = frame.loc[:, [str(name) not in removed for name in column_names(frame)]]
        if (rotation := self.rotation) is None:
            return left
        x = frame.iloc[:, [places[str(name)] for name in rotation.index]].to_numpy(float).T
        scores = Projection(len(x), np.arange(len(x)), rotation.to_numpy()).apply(x)
        return left.assign(**dict(zip(rotation.columns, scores, strict=True)))

    def _counts(self, **labels: str) -> list[tuple[str, int]]:
        """Return each step as it is printed, with its number of columns."""
        bounds = ", ".join(format_number(bound, 15) for bound in self.rangeBounds)
        labels |= _LABELS | {"range": f"re-scaling to [{bounds}]"}
        return [(labels.get(step, step), len(names)) for step, names in self.method.items()]

    def __repr__(self) -> str:
        width = np.any(list(self._steps.values()), axis=0).sum()
        lines = [f"Created from {self.dim[0]} samples and {width} variables", "", "Pre-processing:"]
        counts = sorted(self._counts(ignore="ignored", remove="removed"))
        lines += [f"  - {label} ({count})" for label, count in counts]
        if self.thresh is not None:
            share = f"{format_number(100 * self.thresh)} percent of the variance"
            lines += ["", f"PCA needed {self.numComp} components to capture {share}"]
        elif self.numComp:
            lines += ["", f"PCA used {self.numComp} components as specified"]
        return "\n".join(lines)

    def _without_rows(self) -> Self:
        return self

    def _write(self, state: State) -> None:
        _STORED.write(
            state,
            schema=Schema(tuple(map(Variable, self._names))),
            complete=self.dim[0],
            bounds=self.rangeBounds,
            steps=self._steps,
            masks=list(self._steps.values()),
            figures=[self._figures[name] for name in FIGURES],
            loadings=self._loadings,
            thresh=self.thresh,
        )

    @classmethod
    def _read(cls, state: State) -> Self:
        stored = _STORED.read(state)
        schema, complete, bounds, steps, masks, figures, loadings, share = stored.values()
        known = all(step in TRANSFORMS for step in steps[:-2])
        require(known and steps[-2:] == ["ignore", "remove"], "a preprocessing step is unknown")
        n_projected = masks[steps.index("pca")].sum() if "pca" in steps else 0
        require(n_projected == (0 if loadings is None else len(loadings)), "loadings is not valid")
        return cls(
            (complete, len(schema.names)),
            tuple(bounds.tolist()),
            schema.names,
            dict(zip(steps, masks, strict=True)),
            dict(zip(FIGURES, figures, strict=True)),
            loadings,
            share,
        )


def _removed(x: Floats, numeric: Bools, steps: Sequence[str], options: Options) -> Bools:
    removed = np.zeros(len(x), bool)
    if "zv" in steps or "nzv" in steps:
        for place in np.flatnonzero(numeric):
            found = variation(x[place], options.freqCut, options.uniqueCut)
            removed[place] = found.nzv if "nzv" in steps else found.zeroVar
    if "corr" in steps and len(left := np.flatnonzero(numeric & ~removed)) > 1:
        removed[left[correlated_columns(correlations(x[left]), options.cutoff)]] = True
    return removed


def _column_figures(values: Floats, steps: Sequence[str], bounds: Sequence[float]) -> list[float]:
    """Return `FIGURES` for a column's known values. R takes each after the step before it."""
    found = dict.fromkeys(FIGURES, math.nan)
    if len(values):
        if "center" in steps:
            found["mean"] = r_mean(values)
        if "scale" in steps:
            variance = r_variance(values - np.nan_to_num(found["mean"]))
            found["std"] = math.sqrt(variance) if variance > 0 else 1.0
        if "range" in steps and np.ptp(values):
            found["low"], found["high"] = values.min(), values.max()
        if "medianImpute" in steps:
            so_far = {name: np.array([figure]) for name, figure in found.items()}
            step = rescale_step(so_far, bounds, np.array([True]))
            found["median"] = median(step.apply(values[None])[0])
    return list(found.values())


def learn(
    x: Floats, names: list[Label], numeric: Bools, steps: Sequence[str], options: Options
) -> PreProcess:
    """Learn the steps from columns, `(n_columns, n_rows)`. Those not `numeric` are ignored."""
    removed = _removed(x, numeric, steps, options)
    used, known = numeric & ~removed, ~np.isnan(x)
    table = np.full((len(FIGURES), len(x)), np.nan)
    for place in np.flatnonzero(used):
        table[:, place] = _column_figures(x[place, known[place]], steps, options.rangeBounds)
    figures = dict(zip(FIGURES, table, strict=True))
    varies = np.fmax.reduce(x, axis=1) > np.fmin.reduce(x, axis=1)
    if {"scale", "range"} & set(steps) and (flat := np.flatnonzero(used & ~varies)).size:
        warn(
            f"{listing([names[place] for place in flat])} cannot be scaled, having one value. "
            'The step "zv" removes such columns.'
        )
    masks = {s: used & varies if s == "range" else used for s in steps if s in TRANSFORMS}
    masks |= {"ignore": ~numeric, "remove": removed}
    dim = int(known[~removed].all(axis=0).sum()), len(x)
    learned = PreProcess(dim, options.rangeBounds, names, masks, figures)
    return _with_components(learned, x, options) if "pca" in steps else learned


def _with_components(learned: PreProcess, x: Floats, options: Options) -> PreProcess:
    """Find the principal components of the complete rows, after the other steps."""
    scaled = rescale_step(learned._figures, learned.rangeBounds, learned._steps["pca"]).apply(x)
    scaled = scaled[:, ~np.isnan(scaled).any(axis=0)]
    if min(scaled.shape) < 2:
        raise ValueError('"pca" needs at least two numeric columns, and two complete rows.')
    scaled = scaled - np.array(list(map(r_mean, scaled)))[:, None]
    shares, loadings = principal_components(scaled)
    count = options.pcaComp or max(2, 1 + np.count_nonzero(shares <= options.thresh))
    share = None if options.pcaComp else options.thresh
    return replace(learned, _loadings=np.ascontiguousarray(loadings[:, :count]), thresh=share)


@unported_arguments("k", "knnSummary", "outcome", "fudge", "numUnique")
@named_arguments
def preProcess(
    x: Any,
    method: Any = ("center", "scale"),
    *,
    verbose: bool = False,
    freqCut: float = 95 / 5,
    uniqueCut: float = 10,
    cutoff: float = 0.9,
    rangeBounds: Any = (0, 1),
    thresh: float = 0.95,
    pcaComp: int | None = None,
) -> PreProcess:
    """Learn how to transform a table's numeric columns. `predict(result, table)` does it.

    Args:
        x: The training rows. Columns that are not numbers are left alone.
        method: One step or several. Whatever their order, "zv" (constant), "nzv" (nearly
            constant) and "corr" (correlated) remove columns first. Then "center" and "scale", or
            "range", rescale the rest, and "medianImpute" fills missing values. Last, "pca" replaces
            them by their principal components, and so centres and scales them too.
        verbose: Has no effect.
        freqCut: For "nzv", as in `nearZeroVar`.
        uniqueCut: For "nzv", as in `nearZeroVar`.
        cutoff: For "corr", as in `findCorrelation`.
        rangeBounds: The interval that "range" maps the training values to.
        thresh: The share of the variance that "pca" keeps, in at least two components.
        pcaComp: The number of components, in its place.

    >>> from pyrandomforest import load_dataset
    >>> preProcess(load_dataset("iris"), ["center", "scale", "corr"])
    Created from 150 samples and 5 variables
    <BLANKLINE>
    Pre-processing:
      - centered (3)
      - ignored (1)
      - removed (1)
      - scaled (3)
    """
    frame, steps = as_frame(x, "x"), read_steps(method)
    flag("verbose", verbose)
    given = Options(freqCut, uniqueCut, cutoff, rangeBounds, thresh, pcaComp)
    options = Options.read(given._asdict())
    if frame.empty:
        raise ValueError("x has no rows or no columns.")
    if twice := repeated(names := column_names(frame)):
        raise duplicate_error(listing(twice), "x")
    columns = [read_column(values, f"Column {name!r}") for name, values in frame.items()]
    values = np.array([column.values for column in columns])
    if (infinite := np.flatnonzero(np.isinf(values).any(axis=1))).size:
        raise ValueError(
            f"x has infinite values in {listing([names[place] for place in infinite])}. Replace "
            "them with numbers or with NaN."
        )
    numeric = np.array([column.kind == "number" for column in columns])
    return learn(values, names, numeric, steps, options)
