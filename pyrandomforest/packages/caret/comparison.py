"""`resamples()`: comparing tuned models, resample by resample."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.explain.summary import summary
from pyrandomforest.packages.caret.confusion import format_p_values
from pyrandomforest.packages.caret.grid import formatted
from pyrandomforest.packages.caret.model import Train
from pyrandomforest.packages.caret.splits import numbered
from pyrandomforest.rbase.arithmetic import r_mean, r_quantiles, r_variance
from pyrandomforest.rbase.printing import format_numbers, format_table

_STATISTICS = ["Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.", "NA's"]


@dataclass(frozen=True, repr=False, eq=False)
class Resamples(RList):
    """Each model's figures at its best settings."""

    values: pd.DataFrame
    """A row for each resample, and a column such as "rf~RMSE" for each model and metric."""
    models: list[str]
    """The models' names."""
    metrics: list[str]
    """The names of the figures that were measured."""
    methods: dict[str, str]
    """Each model's method, such as "rf"."""
    _same_rows: bool

    def _table(self, metric: str) -> pd.DataFrame:
        columns = [f"{name}~{metric}" for name in self.models]
        return self.values[columns].set_axis(self.models, axis=1)

    def _chosen(self, metric: Any) -> list[str]:
        names = np.ravel(metric or self.metrics).tolist()
        return [choice("metric", name, self.metrics) for name in names]

    def _heading(self) -> list[str]:
        return [f"Models: {', '.join(self.models)} ", f"Number of resamples: {len(self.values)} "]

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), f"Performance metrics: {', '.join(self.metrics)} "])


def _at_best(name: str, fit: Any) -> pd.DataFrame:
    if not isinstance(fit, Train):
        raise TypeError(f"resamples() takes results of train(), not a {type(fit).__name__}.")
    if (table := fit.resample) is None:
        raise ValueError(
            f'{name!r} has no figures by resample. Tune it by "boot", "cv", "repeatedcv" or '
            '"LGOCV", without returnResamp="none".'
        )
    if fit.control.returnResamp == "all":
        table = table.merge(fit.bestTune)
    return table.set_index("Resample")[fit.perfNames]


@named_arguments
def resamples(x: Any, modelNames: Any = None) -> Resamples:
    """Gather the figures of several results of `train`, given as a dict by name or as a list.

    Call `set_seed` with one seed before each `train`, or give them one `index`, so that they are
    judged on the same rows. `summary`, `diff`, `bwplot` and `dotplot` take the result.

    Args:
        x: The results of `train`, as a dict by name or as a list.
        modelNames: A name for each model.

    >>> from pyrandomforest import load_dataset, train, trainControl
    >>> settings = {"trControl": trainControl("cv", 3), "tuneGrid": [2], "random_state": 1}
    >>> iris = load_dataset("iris")
    >>> resamples({str(n): train("Species ~ .", iris, ntree=n, **settings) for n in (30, 50)})
    Models: 30, 50...
    Number of resamples: 3...
    Performance metrics: Accuracy, Kappa...
    """
    if not isinstance(x, Mapping | list | tuple) or len(x) < 2:
        raise TypeError("resamples() takes a dict or a list of at least two results of train().")
    given = x if isinstance(x, Mapping) else numbered("Model", x)
    names = list(map(str, given if modelNames is None else modelNames))
    if len(set(names)) != len(names) or len(names) != len(given):
        raise ValueError(f"modelNames must be {len(given)} different names.")
    fits = dict(zip(names, given.values(), strict=True))
    first, *others = tables = [_at_best(name, fit) for name, fit in fits.items()]
    if any(set(table.index) != set(first.index) for table in others):
        raise ValueError("The models have different resamples. Tune them with one trainControl.")
    metrics = sorted(set(first).intersection(*others), key=text_order)
    if not metrics:
        raise ValueError("The models share no metric. Tune them with one summaryFunction.")
    if dropped := sorted(set(first).union(*others) - set(metrics)):
        warn(f"Not every model measured {listing(dropped)}, so those metrics are left out.")
    parts = [t[metrics].add_prefix(f"{name}~") for name, t in zip(names, tables, strict=True)]
    values = pd.concat(parts, axis=1).loc[sorted(first.index, key=text_order)].reset_index()
    known = [fit.control.index for fit in fits.values() if fit.control.index]
    same = all(np.array_equal(each[name], known[0][name]) for each in known for name in each)
    return Resamples(values, names, metrics, {n: fit.method for n, fit in fits.items()}, same)


@dataclass(frozen=True, repr=False, eq=False)
class Tables(RList):
    """The result of `summary`: a table for each metric."""

    statistics: dict[str, pd.DataFrame]
    _text: str

    def __repr__(self) -> str:
        return self._text


def _describe(values: Floats) -> list[float]:
    known = values[~np.isnan(values)]
    if not len(known):
        return [*[math.nan] * 6, len(values)]
    quartiles = r_quantiles(known, np.linspace(0, 1, 5))
    return [*quartiles[:3], r_mean(known), *quartiles[3:], len(values) - len(known)]


@summary.register
def summarise_resamples(object: Resamples, metric: Any = None) -> Tables:
    """Return the quartiles and the mean of each model's figures."""
    tables, lines = {}, object._heading()
    for name in object._chosen(metric):
        rows = [_describe(values) for values in object._table(name).to_numpy().T]
        tables[name] = table = pd.DataFrame(rows, object.models, _STATISTICS)
        cells = map(format_numbers, table.to_numpy().T)
        lines += ["", f"{name} ", format_table(table.index, table.columns, cells)]
    return Tables(tables, "\n".join(lines))


@dataclass(frozen=True, repr=False, eq=False)
class Differences(RList):
    """The differences between each pair of models, resample by resample."""

    difs: dict[str, pd.DataFrame]
    """For each metric, a column such as "rf.diff.gbm" for each pair."""
    models: list[str]
    adjustment: str

    def __repr__(self) -> str:
        return (
            f"Models: {', '.join(self.models)} \n"
            f"Metrics: {', '.join(self.difs)} \n"
            f"Number of differences: {math.comb(len(self.models), 2)} \n"
            f"p-value adjustment: {self.adjustment} "
        )


@named_arguments
def diff(x: Resamples, *, metric: Any = None, adjustment: str = "bonferroni") -> Differences:
    """Subtract each model's figures from each earlier one's. `summary` then gives paired t tests.

    Args:
        x: The result of `resamples`.
        metric: The name of a metric, or a list of them. By default, all.
        adjustment: How to correct the p-values for the number of pairs: "bonferroni" or "none".

    >>> from pyrandomforest import caret, load_dataset
    >>> iris, cv = load_dataset("iris"), caret.trainControl("cv", 3)
    >>> how = {"ntree": 10, "trControl": cv, "random_state": 1}
    >>> fits = {f"m{m}": caret.train("Species ~ .", iris, tuneGrid=[m], **how) for m in (1, 4)}
    >>> diff(caret.resamples(fits)).difs["Accuracy"].shape
    (3, 1)
    """
    if not isinstance(x, Resamples):
        raise TypeError(f"diff() takes the result of resamples(), not {type(x).__name__}.")
    if not x._same_rows:
        warn(
            "The models were judged on different rows, so the differences are not paired. Call "
            "set_seed with one seed before each train(), or give them one index."
        )
    pairs = list(itertools.combinations(x.models, 2))
    tables = {name: x._table(name) for name in x._chosen(metric)}
    difs = {
        name: pd.DataFrame({f"{a}.diff.{b}": table[a] - table[b] for a, b in pairs})
        for name, table in tables.items()
    }
    return Differences(difs, x.models, choice("adjustment", adjustment, ("bonferroni", "none")))


def _t_test(differences: Floats) -> tuple[float, float]:
    """Return the mean, and the two-sided p-value of its being 0."""
    from scipy.stats import t

    known = differences[~np.isnan(differences)]
    mean, variance = r_mean(known), r_variance(known)
    if not variance > 0:
        return mean, math.nan
    return mean, 2 * t.sf(abs(mean) / math.sqrt(variance / len(known)), len(known) - 1)


@summary.register
def summarise_differences(object: Differences, digits: int = 4) -> Tables:
    """Return tables with the mean differences above the diagonal, and the p-values below."""
    digits, models, tables = whole_number("digits", digits, most=17), object.models, {}
    lines = [
        f"p-value adjustment: {object.adjustment} ",
        "Upper diagonal: estimates of the difference",
        "Lower diagonal: p-value for H0: difference = 0",
    ]
    upper = np.triu_indices(len(models), 1)
    for name, differences in object.difs.items():
        means, p = np.array(list(map(_t_test, differences.to_numpy().T))).T
        p = np.minimum(p * (len(p) if object.adjustment == "bonferroni" else 1), 1)
        table = np.full((len(models), len(models)), np.nan)
        cells = np.full(table.shape, "", "O")
        table[upper], table.T[upper] = means, p
        cells[upper] = formatted(means.tolist(), digits)
        cells.T[upper] = format_p_values(p.tolist())
        columns = [formatted([model, *cells[:, k]]) for k, model in enumerate(models)]
        rows = zip(formatted(["", *models]), *columns, strict=True)
        lines += ["", f"{name} ", *map(" ".join, rows)]
        tables[name] = pd.DataFrame(table, models, models)
    return Tables(tables, "\n".join(lines))
