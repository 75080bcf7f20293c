"""yardstick's metrics. Each takes a table and the names of its columns, and returns a table."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from pyrandomforest._util.arguments import choice, flag
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.columns.column import as_factor
from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.metrics import scores
from pyrandomforest.metrics.roc import count_curve, read_scores
from pyrandomforest.packages.caret.summaries import MAE, R2, RMSE
from pyrandomforest.packages.tidymodels.selectors import select_in
from pyrandomforest.packages.tidymodels.tables import named_column, own_table
from pyrandomforest.rbase.arithmetic import r_log, r_mean, r_sum

AVERAGES = ("macro", "macro_weighted", "micro")
COLUMNS = [".metric", ".estimator", ".estimate"]


class Predicted(NamedTuple):
    """The rows that a metric judges. None of their values is missing."""

    truth: np.ndarray
    """Numbers, or classes from 0."""
    estimate: np.ndarray
    """The same, or probabilities as `(n_rows, n_classes)`."""
    classes: tuple[Label, ...] = ()
    event: int = 0
    """The class of interest, if there are two."""

    @property
    def counts(self) -> Longs:
        return scores.cross_table(self.estimate, self.truth, len(self.classes))


def complete_rows(truth: Floats, estimate: Floats, classes: Any, event: int = 0) -> Predicted:
    """Leave out the rows that have a missing value."""
    known = ~np.isnan(truth + estimate.reshape(len(truth), -1).sum(axis=1))
    truth = truth[known].astype(int if classes else float)
    return Predicted(truth, estimate[known], classes, event)


def _probabilities(frame: pd.DataFrame, names: list[str], classes: Any, event: int) -> Floats:
    """Read one column for two classes, or one for each. Those of `augment` go by their names."""
    own = [f".pred_{label}" for label in classes]
    table = [
        read_scores(named_column(frame, name, "A column"), f"Column {name!r}") for name in names
    ]
    if len(classes) == 2 and len(names) == 1:
        if names[0] == own[1 - event]:
            raise ValueError(
                f"{names[0]!r} is not the probability of the event, {classes[event]!r}. Pass "
                f'{own[event]!r}, or event_level="{("second", "first")[event]}".'
            )
        return np.column_stack([table[0], 1 - table[0]][:: 1 - 2 * event])
    if len(names) != len(classes):
        raise ValueError(f"Give a column of probabilities for each of {listing(classes)}.")
    if set(own) == set(names):
        table = [table[names.index(name)] for name in own]
    return np.column_stack(table)


def _read(
    data: Any, kind: str, truth: Any, columns: Any, event_level: str
) -> tuple[Predicted, bool]:
    """Return the complete rows, and whether they are all the rows."""
    frame, classes = own_table(data), tuple[Label, ...]()
    observed, names = named_column(frame, truth, "truth"), select_in(columns, frame)
    event = ("first", "second").index(choice("event_level", event_level, ("first", "second")))
    if observed.discrete == (kind == "numeric"):
        wanted = "numbers" if kind == "numeric" else "classes, as a factor or text"
        raise TypeError(f"For this metric, the column {truth!r} must hold {wanted}.")
    if kind != "prob" and len(names) != 1:
        raise ValueError("estimate must name one column of predictions.")
    if kind != "numeric":
        classes = as_factor(observed).levels
        estimated = names[0] if kind == "class" else ".pred_class"
        if observed.kind == "text" and estimated in frame:  # Text has no order, and may lack one.
            guessed = as_factor(named_column(frame, estimated, "estimate")).levels
            both = sorted({*classes, *guessed}, key=lambda label: text_order(str(label)))
            classes = guessed if len(both) == len(guessed) else tuple(both)
    schema = Schema((), Variable("truth", "factor" if classes else "number", classes))
    values = schema.response_values(observed, f"Column {truth!r}")
    if kind == "prob":
        estimate = _probabilities(frame, names, classes, event)
    else:
        estimate = schema.response_values(named_column(frame, names[0], "estimate"), names[0])
    scored = complete_rows(values, estimate, classes, event)
    return scored, len(scored.truth) == len(frame)


def _by_group(function: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """Let a function's first table, `data`, be the result of `groupby`."""

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> pd.DataFrame:
        call = inspect.signature(function).bind(*args, **kwargs)
        if not isinstance(groups := call.arguments["data"], DataFrameGroupBy):
            return function(*args, **kwargs)
        parts = []
        for _, call.arguments["data"] in groups:
            parts.append(function(*call.args, **call.kwargs))
        sizes = groups.size()
        keys = sizes.index[sizes > 0].repeat(list(map(len, parts)))
        return pd.concat(parts).set_axis(keys).reset_index()

    return apply


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A metric. Call it with a table, its column of true values, and its columns of predictions."""

    name: str
    kind: str
    """The predictions that it judges: "numeric", "class" or "prob"."""
    maximize: bool
    estimators: tuple[str, ...]
    """Its ways to judge more than two classes, with the default first."""
    compute: Callable[[Predicted, str], float]

    def row(self, scored: Predicted, estimator: str | None = None) -> tuple[str, str, float]:
        """Return its name, its estimator and its value."""
        allowed = ("binary",) * (len(scored.classes) == 2) + self.estimators
        way = choice("estimator", estimator or allowed[0], allowed)
        return self.name, way, float(self.compute(scored, way)) if len(scored.truth) else math.nan

    @_by_group
    def __call__(
        self,
        data: Any,
        truth: str,
        *columns: Any,
        estimate: Any = (),
        estimator: str | None = None,
        na_rm: bool = True,
        event_level: str = "first",
    ) -> pd.DataFrame:
        scored, is_whole = _read(data, self.kind, truth, [columns, estimate], event_level)
        name, way, value = self.row(scored, estimator)
        value = value if flag("na_rm", na_rm) or is_whole else math.nan
        return pd.DataFrame([(name, way, value)], columns=COLUMNS)

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"A {self.kind} metric | direction: {'max' if self.maximize else 'min'}imize"


def _mean(values: Floats, way: str, weights: np.ndarray) -> float:
    """Average the classes' figures, leaving out those that are undefined."""
    known = ~np.isnan(values)
    weights = (weights if way == "macro_weighted" else np.ones(len(values)))[known]
    return r_sum(values[known] * (weights / weights.sum())) if weights.any() else math.nan


def _rate(name: str) -> Callable[[Predicted, str], float]:
    def compute(scored: Predicted, way: str) -> float:
        counts, event = scored.counts, scored.event
        if way == "micro":  # The sum of the tables of each class against the rest.
            right, wrong, event = counts.trace(), counts.sum() - counts.trace(), 0
            counts = np.array([[right, wrong], [wrong, (len(counts) - 1) * counts.sum() - wrong]])
        rates = scores.class_rates(counts, None)
        # A class that is present and predicted, but never rightly, has an F of 0.
        values = rates[name].mask((name == "F1") & (rates.Precision + rates.Recall == 0), 0.0)
        if way in ("binary", "micro"):
            return values[event]
        return _mean(values.to_numpy(), way, counts.sum(axis=0))

    return compute


def _roc_auc(scored: Predicted, way: str) -> float:
    truth, prob = scored.truth, scored.estimate

    def area(label: int, rows: Any = slice(None)) -> float:
        return count_curve(prob[rows, label], truth[rows] == label).area()

    if way == "binary":
        return area(scored.event)
    if way == "hand_till":
        pairs = itertools.permutations(np.unique(truth), 2)
        return r_mean([area(a, (truth == a) | (truth == b)) for a, b in pairs])
    counts = np.bincount(truth, minlength=prob.shape[1])
    return _mean(np.array(list(map(area, range(len(counts))))), way, counts)


def _brier(scored: Predicted, way: str) -> float:
    misses = scored.estimate - (scored.truth[:, None] == np.arange(len(scored.classes)))
    return r_sum(misses * misses) / (2 * len(misses))


def _log_loss(scored: Predicted, way: str) -> float:
    given, least = scored.estimate[np.arange(len(scored.truth)), scored.truth], np.finfo(float).eps
    return -r_mean(r_log(np.clip(given, least, 1 - least)))


_MANY, _STANDARD = ("multiclass",), ("standard",)
accuracy = Metric("accuracy", "class", True, _MANY, lambda s, _: scores.agreement(s.counts)[0])
kap = Metric("kap", "class", True, _MANY, lambda s, _: scores.agreement(s.counts)[1])
sens = Metric("sens", "class", True, AVERAGES, _rate("Sensitivity"))
spec = Metric("spec", "class", True, AVERAGES, _rate("Specificity"))
f_meas = Metric("f_meas", "class", True, AVERAGES, _rate("F1"))
roc_auc = Metric("roc_auc", "prob", True, ("hand_till", *AVERAGES[:2]), _roc_auc)
brier_class = Metric("brier_class", "prob", False, _MANY, _brier)
mn_log_loss = Metric("mn_log_loss", "prob", False, _MANY, _log_loss)
rmse = Metric("rmse", "numeric", False, _STANDARD, lambda s, _: RMSE(s.estimate, s.truth))
rsq = Metric("rsq", "numeric", True, _STANDARD, lambda s, _: R2(s.estimate, s.truth))
mae = Metric("mae", "numeric", False, _STANDARD, lambda s, _: MAE(s.estimate, s.truth))


class MetricSet(tuple[Metric, ...]):
    """Several metrics, called as one. Probabilities are given by position, and classes by name."""

    @_by_group
    def __call__(self, data: Any, truth: str, *columns: Any, estimate: Any = (), **how: Any) -> Any:
        def given(kind: str) -> Any:
            return columns if kind == "prob" or not len(estimate) else estimate

        tables = [each(data, truth, given(each.kind), **how) for each in self]
        return pd.concat(tables, ignore_index=True)


def metric_set(*metrics: Metric) -> MetricSet:
    """Join `metrics` for numbers, or for classes and their probabilities. Classes come first.

    >>> metric_set(rmse, mae)({"y": [1, 5], "fit": [2, 12]}, "y", "fit")
      .metric .estimator  .estimate
    0    rmse   standard        5.0
    1     mae   standard        4.0
    """
    if not metrics or not all(isinstance(each, Metric) for each in metrics):
        raise TypeError("metric_set() takes metrics such as accuracy or rmse, without quotes.")
    if len({each.kind == "numeric" for each in metrics}) > 1:
        raise ValueError("A set cannot have metrics both for numbers and for classes.")
    return MetricSet(sorted(dict.fromkeys(metrics), key=lambda each: each.kind))


@_by_group
def roc_curve(data: Any, truth: str, *columns: Any, event_level: str = "first") -> pd.DataFrame:
    """Return the points of the ROC curve or, for more than two classes, of each one's curve.

    `data`, `truth`, `columns` and `event_level` are as for the metrics. `autoplot` draws it.

    >>> roc_curve({"y": ["a", "b"], "p": [0.9, 0.2]}, "y", "p").specificity.tolist()
    [0.0, 0.0, 1.0, 1.0]
    """
    scored, tables = _read(data, "prob", truth, columns, event_level)[0], {}
    for label in range(len(scored.classes)) if len(scored.classes) > 2 else [scored.event]:
        curve = count_curve(scored.estimate[:, label], scored.truth == label)
        if not (curve.n_pos and curve.n_neg):
            raise ValueError(f"A curve needs rows with and without {scored.classes[label]!r}.")
        tables[scored.classes[label]] = pd.DataFrame(
            {
                ".threshold": np.concatenate([[-np.inf], curve.scores[::-1], [np.inf]]),
                "specificity": np.append(0, curve.tn[::-1] / curve.n_neg),
                "sensitivity": np.append(1, curve.tp[::-1] / curve.n_pos),
            }
        )
    table = pd.concat(tables, names=[".level"]).droplevel(-1)
    return table.reset_index(drop=len(tables) == 1)


@dataclass(frozen=True, repr=False, eq=False)
class ConfusionMatrix(RList):
    """The result of `conf_mat`."""

    table: pd.DataFrame
    """The counts, with predictions in rows and true classes in columns."""

    def __repr__(self) -> str:
        return repr(self.table)


def conf_mat(data: Any, truth: str, estimate: str) -> ConfusionMatrix:
    """Count the rows of `data` by the classes in `estimate` and in `truth`. `autoplot` draws it.

    >>> conf_mat({"y": ["a", "b"], "fit": ["a", "a"]}, "y", "fit").table.to_numpy().tolist()
    [[1, 1], [0, 0]]
    """
    scored = _read(data, "class", truth, [estimate], "first")[0]
    labels = (pd.Index(scored.classes, name=name) for name in ("Prediction", "Truth"))
    return ConfusionMatrix(pd.DataFrame(scored.counts, *labels))
