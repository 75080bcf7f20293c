"""What each kind of recipe step learns from the training rows.

Each function takes the selected columns and the step's options, and returns what
`RecipeStep.learned` holds.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import flag, number, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.missing import median
from pyrandomforest.model.dummies import MAX_ORDERED_LEVELS, polynomial_contrasts
from pyrandomforest.model.pca import principal_components
from pyrandomforest.packages.caret.filters import correlated_columns, correlations, variation
from pyrandomforest.packages.tidymodels.selectors import NOMINAL, NUMERIC
from pyrandomforest.rbase.arithmetic import column_mean, r_mean, r_variance, rows_by_code
from pyrandomforest.rbase.random import Stream, stream

Columns = Mapping[str, Column]
"""Whole numbers have the kind "integer" here."""
Options = Mapping[str, Any]
Estimator = Callable[[Columns, Options], dict[str, Any]]


def _known(name: str, column: Column) -> Floats:
    if not len(values := column.values[~np.isnan(column.values)]):
        raise ValueError(f"The column {name!r} has no known value. Put step_zv before this step.")
    return values


def _every(columns: Columns, options: Options) -> dict[str, Any]:
    return dict.fromkeys(columns)


def _zv(columns: Columns, options: Options) -> dict[str, Any]:
    return {name: None for name, each in columns.items() if variation(each.values, 0, 0).zeroVar}


def _nzv(columns: Columns, options: Options) -> dict[str, Any]:
    cuts = [number(name, options[name], 0) for name in ("freq_cut", "unique_cut")]
    return {name: None for name, each in columns.items() if variation(each.values, *cuts).nzv}


def _corr(columns: Columns, options: Options) -> dict[str, Any]:
    table = correlations(np.array([each.values for each in columns.values()]))
    places = correlated_columns(table, number("threshold", options["threshold"], 0, 1), False)
    return dict.fromkeys(np.array(list(columns), object)[places])


def _moments(columns: Columns, centres: bool, scales: bool, factor: float = 1) -> dict[str, Any]:
    found = {}
    for name, column in columns.items():
        values = _known(name, column)
        spread = math.sqrt(r_variance(values)) * factor if scales else 1.0
        if not spread > 0:
            warn(f"The column {name!r} has one value, so it is not scaled. step_zv removes it.")
        # recipes sums once, so its mean is not caret's in the last digit.
        mean = column_mean(values) if centres else 0.0
        found[name] = [mean, spread if spread > 0 else 1.0]
    return found


def _imputer(average: Callable[[Floats], float]) -> Estimator:
    def learn(columns: Columns, options: Options) -> dict[str, Any]:
        fills = {name: float(average(_known(name, column))) for name, column in columns.items()}
        return {
            k: round(fill) if columns[k].kind == "integer" else fill for k, fill in fills.items()
        }

    return learn


def _mode(columns: Columns, options: Options) -> dict[str, Any]:
    found = {}
    for name, column in columns.items():
        counts = column._replace(values=_known(name, column)).counts()
        tied = np.flatnonzero(counts == counts.max())
        with stream() as source:
            found[name] = column.levels[tied[source.sample(len(tied), 1)[0]]]
    return found


def _new_level(name: str, levels: Any, argument: str, options: Options) -> str:
    if (label := str(options[argument])) in levels:
        raise ValueError(f"The column {name!r} has the level {label!r}. Pass another {argument}.")
    return label


def _unknown(columns: Columns, options: Options) -> dict[str, Any]:
    return {name: _new_level(name, c.levels, "new_level", options) for name, c in columns.items()}


def _novel(columns: Columns, options: Options) -> dict[str, Any]:
    return {name: [*columns[name].levels, new] for name, new in _unknown(columns, options).items()}


def _other(columns: Columns, options: Options) -> dict[str, Any]:
    threshold, found = number("threshold", options["threshold"], 0), dict.fromkeys(columns)
    for name, column in columns.items():
        counts = column.counts()
        is_kept = counts / (max(counts.sum(), 1) if threshold < 1 else 1) >= threshold
        is_kept[counts.argmax()] = True
        if not is_kept.all():
            kept = [column.levels[place] for place in np.flatnonzero(is_kept)]
            found[name] = [*kept, _new_level(name, kept, "other", options)]
    return found


def _integer(columns: Columns, options: Options) -> dict[str, Any]:
    flag("zero_based", options["zero_based"])
    return {
        name: list(range(1, len(each.levels) + 1)) or np.unique(_known(name, each)).tolist()
        for name, each in columns.items()
    }


def _log(columns: Columns, options: Options) -> dict[str, Any]:
    offset = number("offset", options["offset"])
    if not number("base", options["base"]) > 1:
        raise ValueError(f"base must be above 1, not {options['base']}.")
    if wrong := [name for name, each in columns.items() if (each.values + offset <= 0).any()]:
        raise ValueError(f"Not all values of {listing(wrong)} are positive. Pass a larger offset.")
    return dict.fromkeys(columns)


def _dummy(columns: Columns, options: Options) -> dict[str, Any]:
    found = dict.fromkeys(columns)
    for name, column in columns.items():
        if not flag("one_hot", options["one_hot"]) and column.kind == "ordered":
            if len(column.levels) > MAX_ORDERED_LEVELS:
                raise ValueError(
                    f"The ordered factor {name!r} has more than {MAX_ORDERED_LEVELS} levels, which "
                    "is too many for polynomial contrasts. Use step_integer."
                )
            found[name] = polynomial_contrasts(len(column.levels)).tolist()
    return found


def _pca(columns: Columns, options: Options) -> dict[str, Any]:
    if gaps := [name for name, each in columns.items() if np.isnan(each.values).any()]:
        raise ValueError(f"{listing(gaps)} have missing values. Put step_impute_mean first.")
    asked = {key.rstrip("._"): flag(key, each) for key, each in (options["options"] or {}).items()}
    if asked.keys() - {"center", "scale"}:
        raise ValueError('options can have only "center" and "scale".')
    moments = _moments(columns, asked.get("center", False), asked.get("scale", False))
    x = np.array([(columns[name].values - a) / b for name, (a, b) in moments.items()])
    shares, loadings = principal_components(x)
    count = whole_number("num_comp", options["num_comp"], 0)
    if options["threshold"] is not None:
        count = 1 + int(sum(shares < number("threshold", options["threshold"], 0, 1)))
    pairs = zip(moments.items(), loadings[:, :count].tolist(), strict=True)
    return {name: moment + own for (name, moment), own in pairs if own}


ESTIMATORS: dict[str, tuple[Estimator, tuple[str, ...] | None]] = {
    **dict.fromkeys(["rm", "indicate_na"], (_every, None)),
    **{"zv": (_zv, None), "nzv": (_nzv, None), "integer": (_integer, None)},
    **{"corr": (_corr, NUMERIC), "log": (_log, NUMERIC), "pca": (_pca, NUMERIC)},
    "center": (lambda columns, _: _moments(columns, True, False), NUMERIC),
    "scale": (lambda c, o: _moments(c, False, True, number("factor", o["factor"], 1)), NUMERIC),
    "normalize": (lambda columns, _: _moments(columns, True, True), NUMERIC),
    **{"impute_mean": (_imputer(r_mean), NUMERIC), "impute_median": (_imputer(median), NUMERIC)},
    **{"impute_mode": (_mode, NOMINAL), "unknown": (_unknown, NOMINAL), "novel": (_novel, NOMINAL)},
    **{"other": (_other, NOMINAL), "dummy": (_dummy, NOMINAL)},
}
"""Each kind of step that changes columns: how it learns, and the types that it takes if not all."""


def balanced(columns: Columns, options: Options, up: bool) -> Longs:
    """Return the rows that `step_downsample` or `step_upsample` draws, class by class."""
    if len(columns) != 1 or np.isnan(codes := next(iter(columns.values())).values).any():
        raise ValueError("It needs one column, which must give every row a class.")
    with stream() as main:
        seed = 1 + main.sample(10**5, 1)[0] if options["seed"] is None else options["seed"]
    classes, source = rows_by_code(codes), Stream(seed, main.sample_kind)
    name = "over_ratio" if up else "under_ratio"
    size = int((max if up else min)(map(len, classes)) * number(name, options[name], 0))

    def drawn(rows: Longs) -> Longs:
        if len(rows) == size or (up and len(rows) > size):
            return rows
        count = size if up else min(size, len(rows))
        return rows[source.sample(len(rows), count, up, np.ones(len(rows)))]

    return np.concatenate(list(map(drawn, classes)))
