"""`boot_ci()`: normal, basic and percentile intervals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, named_arguments, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.calls import records_call
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import warn
from pyrandomforest.companions.boot.replicates import Boot, statistic_column, varying_replicates
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.data.formula.functions import BY_ROW, constant
from pyrandomforest.rbase.arithmetic import r_mean, r_variance
from pyrandomforest.rbase.printing import format_number, format_numbers
from pyrandomforest.rbase.random.normal import quantile

_TYPES = ("norm", "basic", "perc")
_HEADINGS = {"Normal": 6, "Basic": 6, "Percentile": 5}  # With their indents.
_RANKED = ["conf", "lower_rank", "upper_rank", "lower", "upper"]
_STABLE_RANK = 10


@dataclass(repr=False, eq=False)
class BootIntervals(RList):
    """Each table has a row per level, and is None if its type was not asked for."""

    R: int
    """The number of finite replicates."""
    t0: float
    """The statistic on the original data."""
    normal: pd.DataFrame | None
    """`conf`, `lower` and `upper`."""
    basic: pd.DataFrame | None
    """`conf`, the ranks of the replicates that each end comes from, `lower` and `upper`."""
    percent: pd.DataFrame | None
    """The columns of `basic`."""
    call: str = ""
    """The text of the call."""

    def __repr__(self) -> str:
        parts = zip(_HEADINGS, (self.normal, self.basic, self.percent), strict=True)
        tables = {name: table for name, table in parts if table is not None}
        lines = ["BOOTSTRAP CONFIDENCE INTERVAL CALCULATIONS"]
        lines += [f"Based on {self.R} bootstrap replicates", "", "CALL : ", self.call, ""]
        headings = ((" " * _HEADINGS[name] + name).ljust(20) for name in tables)
        lines += ["Intervals : ", "Level" + "".join(headings)]
        ends = np.stack([table[["lower", "upper"]] for table in tables.values()], axis=1)
        levels = next(iter(tables.values())).conf
        for conf, pairs in zip(levels, _cells(ends, self.t0), strict=True):
            intervals = "".join(f" ({lower}, {upper} )  " for lower, upper in pairs)
            lines.append(f"{format_number(100 * conf)}%  {intervals}".rstrip())
        lines.append("Calculations and Intervals on Original Scale")
        for name, table in tables.items():
            if name != "Normal":
                ranks = table[["lower_rank", "upper_rank"]].to_numpy()
                if ranks.min() <= 1 or ranks.max() >= self.R:
                    lines.append(f"Warning : {name} Intervals used Extreme Quantiles")
                if ranks.min() <= _STABLE_RANK or ranks.max() >= self.R + 1 - _STABLE_RANK:
                    lines.append(f"Some {name.lower()} intervals may be unstable")
        return "\n".join(lines)


def _rounded(values: Any, decimals: int) -> Floats:
    return BY_ROW["round"](constant(*values), constant(decimals)).values


def _cells(ends: Floats, t0: float) -> np.ndarray:
    """Round as R does, but keep more decimals where it would show an interval as one point."""
    decimals = 4 - min(4, max(0, math.ceil(math.log10(abs(t0) or 1))))
    widths = ends[..., 1] - ends[..., 0]
    if 0 < widths.max() < 10.0**-decimals:
        decimals = 1 - math.floor(math.log10(widths.max()))
    cells = format_numbers(_rounded(ends.ravel(), decimals), 15)
    # R leaves room for two digits before the point.
    width = max(len(cell) + (cell.find(".") == 1) for cell in cells)
    return np.reshape([cell.rjust(width) for cell in cells], ends.shape)


def _order_statistic(ordered: Floats, share: float) -> tuple[float, float]:
    """Return a quantile's rank and value, interpolating on the normal scale."""
    places = len(ordered) + 1
    rank = places * share
    below = int(rank)
    if below in (0, rank) or below >= len(ordered):
        return rank, ordered[min(max(below, 1), len(ordered)) - 1]
    start, stop = quantile(below / places), quantile((below + 1) / places)
    low, high = ordered[below - 1], ordered[below]
    return rank, low + (quantile(share) - start) / (stop - start) * (high - low)


def _percentiles(t: Floats, levels: list[float]) -> Floats:
    ordered, rows = np.sort(t), []
    for conf in levels:
        shares = (1 - conf) / 2, (1 + conf) / 2
        ranks, ends = zip(*(_order_statistic(ordered, share) for share in shares), strict=True)
        if ranks[0] <= 1 or ranks[1] >= len(t):
            warn(
                f"With {len(t):,} replicates, the {format_number(100 * conf)}% interval ends at "
                "the most extreme of them. Raise R."
            )
        rows.append([conf, *_rounded(ranks, 2), *ends])
    return np.array(rows)


def _normal(t: Floats, t0: float, levels: list[float]) -> pd.DataFrame:
    centre, error = t0 - (r_mean(t) - t0), math.sqrt(r_variance(t))
    margins = error * np.array([quantile((1 + conf) / 2) for conf in levels])
    return pd.DataFrame({"conf": levels, "lower": centre - margins, "upper": centre + margins})


def _read_types(type: Any) -> set[str]:
    types: set[str] = set()
    for each in type if is_list_like(type) and len(type) else [type]:
        if each in ("bca", "stud"):
            raise not_ported(f'type="{each}"', 'Use "norm", "basic" or "perc".')
        types.update(_TYPES if choice("type", each, [*_TYPES, "all"]) == "all" else [each])
    return types


def _read_levels(conf: Any) -> list[float]:
    given = conf if is_list_like(conf) and len(conf) else [conf]
    levels = [number("conf", each) for each in given]
    if not all(0.5 < (1 + level) / 2 < 1 for level in levels):
        raise ValueError(f"conf must be between 0 and 1, such as 0.95, not {conf}.")
    return levels


@unported_arguments("var_t0", "var_t", "t0", "t", "L", "h", "hdot", "hinv")
@named_arguments
@records_call
def boot_ci(
    boot_out: Boot, conf: Any = 0.95, type: Any = "all", index: int | str = 1
) -> BootIntervals:
    """Return confidence intervals for one statistic, from its finite replicates.

    Args:
        boot_out: The result of `boot`.
        conf: The confidence level, or a list of them.
        type: "norm", "basic" or "perc", a list of them, or "all" for the three.
        index: The statistic: its label, or its number from 1 as in the printout's `t1*`.

    >>> from pyrandomforest import boot, load_dataset, set_seed
    >>> set_seed(1)
    >>> result = boot(load_dataset("Boston").medv, lambda y, rows: y.iloc[rows].mean(), R=100)
    >>> print(round(boot_ci(result, type="perc").percent.lower[0], 8))
    21.80601865
    """
    place, levels, types = statistic_column(boot_out, index), _read_levels(conf), _read_types(type)
    t0, t = float(boot_out.t0[place]), varying_replicates(boot_out, place)
    if not math.isfinite(t0):
        raise ValueError(f"t{place + 1} is {t0} on the data itself, so it has no interval.")
    normal = _normal(t, t0, levels) if "norm" in types else None
    basic = percent = None
    if types & {"basic", "perc"}:
        table = _percentiles(t, levels)
        if "perc" in types:
            percent = pd.DataFrame(table, columns=_RANKED)
        if "basic" in types:
            mirrored = np.hstack([table[:, [0, 2, 1]], 2 * t0 - table[:, [4, 3]]])
            basic = pd.DataFrame(mirrored, columns=_RANKED)
    return BootIntervals(len(t), t0, normal, basic, percent)
