"""R's package boot: the ordinary bootstrap and its intervals."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numba import boolean, uint64
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import (
    choice,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, call_text, records_call
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.messages import listing, progress, suggestion, warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, as_frame, as_label
from pyrandomforest.data.columns.tables import has_index
from pyrandomforest.data.formula.evaluation import Sources
from pyrandomforest.data.formula.functions import BY_ROW, constant
from pyrandomforest.data.rows import Rows, read_strata
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import INK, PALETTE, Axes, panels
from pyrandomforest.rbase.arithmetic import r_mean, r_variance, rows_by_code
from pyrandomforest.rbase.generator import State, quantile
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table, right_aligned
from pyrandomforest.rbase.random import Stream, draws_for, follows_r
from pyrandomforest.rbase.samplers import with_replacement

_ONE_THREAD = "The statistic runs in the calling thread, so leave it out."


@dataclass(repr=False, eq=False)
class Boot(RList):
    """A bootstrap's replicates. It does not keep the data."""

    t0: Floats
    """The statistics of the data as it is."""
    t: Floats
    """The replicates, `(R, n_statistics)`."""
    R: int
    """The number of replicates."""
    names: tuple[Label, ...]
    """The statistics' labels, if they came as a Series or dict."""
    stratified: bool
    """Whether rows were drawn within strata."""
    call: str
    """The text of the call."""

    def __repr__(self) -> str:
        known = {place: t[~np.isnan(t)] for place, t in enumerate(self.t.T, 1)}
        shown = {place: t for place, t in known.items() if len(t)}
        original = self.t0[[place - 1 for place in shown]]
        columns: dict[str, Any] = {
            "original": original,
            " bias  ": [r_mean(t) for t in shown.values()] - original,
            " std. error": [math.sqrt(r_variance(t)) for t in shown.values()],
        }
        title = "STRATIFIED" if self.stratified else "ORDINARY NONPARAMETRIC"
        lines = ["", f"{title} BOOTSTRAP", "", "", "Call:", self.call, "", ""]
        lines.append("Bootstrap Statistics :")
        cells = map(format_numbers, columns.values())
        lines += [format_table([f"t{place}*" for place in shown], columns, cells)] * bool(shown)
        lines += [f"WARNING: All values of t{p}* are NA" for p in known if p not in shown]
        return "\n".join(lines)


def _statistic_column(result: object, index: Any) -> int:
    """Return the column of `t` that `index` names: a label, or a number from 1 as in `t1*`."""
    if not isinstance(result, Boot):
        raise TypeError(f"boot_out must be the result of boot(), not {type(result).__name__}.")
    if isinstance(index, str):
        if index not in result.names:
            known = f"are {listing(result.names)}" if result.names else "have no names"
            hint = suggestion(index, result.names)
            raise ValueError(f"index is {index!r}, but the statistics {known}.{hint}")
        return result.names.index(index)
    return whole_number("index, which counts from 1 as in t1*,", index, most=len(result.t0)) - 1


def _varying_replicates(result: Boot, place: int) -> Floats:
    """Return one statistic's finite replicates, and refuse them if all are equal."""
    t = result.t[np.isfinite(result.t[:, place]), place]
    if not len(t) or t.min() == t.max():
        raise ValueError(
            f"The {len(t):,} finite replicates of t{place + 1} do not vary. Check that the "
            "statistic uses the rows that it is given."
        )
    return t


def _groups(strata: Any, data: Any, frame: pd.DataFrame) -> list[Longs]:
    if strata is None:
        return [np.arange(len(frame))]
    sources = Sources(frame, {}, has_index(data))
    codes, _ = read_strata(strata, sources, Rows(frame.index, None, None))
    return rows_by_code(codes)


def _draw(source: Stream, groups: list[Longs], count: int) -> np.ndarray:
    """Draw rows, `(count, n_rows)`. As in R, one position is drawn for all replicates at once."""
    drawn = np.empty((sum(map(len, groups)), count), np.int32)
    step = max(1, 2**15 // count)
    for group in groups:
        if len(group) == 1 and len(groups) > 1:
            drawn[group] = group
            continue
        for first in range(0, len(group), step):
            places = group[first : first + step]
            picks = source.sample(len(group), len(places) * count, replace=True)
            drawn[places] = group[picks].reshape(-1, count)
    return drawn.T


@kernel
def _draw_in_turn(state: State, members: Longs, stops: Longs, picks: Longs, drawn: Longs) -> None:
    """Fill `(count, n_rows)` a replicate at a time. `members` lists the groups, up to `stops`."""
    for rows in drawn:
        start = 0
        for stop in stops:
            group, own = members[start:stop], picks[: stop - start]
            own[0], start = 0, stop
            if len(group) > 1:
                with_replacement(state, len(group), boolean(False), own)
            for place in range(len(group)):
                rows[uint64(group[place])] = group[uint64(own[place])]


def _resamples(groups: list[Longs], count: int, random_state: Any) -> Iterator[Longs]:
    members, stops = np.concatenate(groups), np.cumsum([len(group) for group in groups])
    rows, step = len(members), 1 + 2**15 // len(members)

    def in_turn(first: int) -> Longs:
        block = np.empty((min(step, count - first), rows), np.int64)
        _draw_in_turn(source.state, members, stops, np.empty_like(members), block)
        return block

    with draws_for(random_state) as (source, _):
        if not follows_r(random_state):
            return chain.from_iterable(map(in_turn, range(0, count, step)))
        require_memory(
            4 * rows * count,
            f"Drawing {count:,} replicates of {rows:,} rows in R's order",
            "Lower R, or pass random_state, which draws one replicate at a time.",
        )
        return (each.astype(np.int64) for each in _draw(source, groups, count))


def _numbers(value: Any) -> Floats:
    plain = list(value.values()) if isinstance(value, Mapping) else value
    try:
        array = np.asarray(plain).ravel(order="F")
        if value is None or not array.size or array.dtype.kind not in "biufO":
            raise TypeError
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array)
        return array.astype(np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"statistic must return numbers, not {value!r:.60}.") from None


@unported_arguments(
    *("weights", "L", "m", "ran_gen", "mle", "simple"),
    **dict.fromkeys(["parallel", "ncpus", "cl"], _ONE_THREAD),
)
def boot(
    data: Any,
    statistic: Callable[..., Any],
    R: int,
    sim: str = "ordinary",
    stype: str = "i",
    strata: Any = None,
    *,
    random_state: Any = None,
    **arguments: Any,
) -> Boot:
    """Compute `statistic(data, rows)` on the data, and on `R` resamples of its rows.

    Args:
        data: A table or a vector. A list reaches the statistic as an array.
        statistic: A function of the data and an array of positions from 0, as `.iloc` takes
            them. It returns a number, or always the same count of numbers.
        R: The number of replicates.
        sim: Only "ordinary".
        stype: Only "i", for positions.
        strata: Each row's stratum, or a column's name. Rows are then drawn within strata.
        random_state: A seed for draws apart from R's stream, even after `set_seed`.
        **arguments: Passed on to the statistic.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(1)
    >>> result = boot(load_dataset("Boston").medv, lambda y, rows: y.iloc[rows].mean(), R=100)
    >>> print(round(result.t[0, 0], 8))
    22.81916996
    """
    for name, value, only in (("sim", sim, "ordinary"), ("stype", stype, "i")):
        if value != only:
            raise not_ported(f"{name}={value!r:.60}", f'Only {name}="{only}" is.')
    if not callable(statistic):
        raise TypeError(f"statistic must be a function of (data, rows), not {statistic!r:.60}.")
    count = whole_number("R", R)
    given = {"data": data, "statistic": statistic, "R": count, "strata": strata}
    given |= {"random_state": random_state, **arguments}
    call = call_text("boot", {name: value for name, value in given.items() if value is not None})
    if isinstance(data, list | tuple | range):
        data = np.asarray(data)
    frame = as_frame(data)
    if not len(frame):
        raise ValueError("data has no rows.")
    groups = _groups(strata, data, frame)
    resamples = _resamples(groups, count, random_state)
    try:
        first = statistic(data, np.arange(len(frame)), **arguments)
    except Exception as error:
        error.add_note(
            "boot() calls statistic(data, rows), with rows an array of positions from 0. "
            "R's data[rows, ] is data.iloc[rows]."
        )
        raise
    t0 = _numbers(first)
    require_memory(8 * count * len(t0), f"{count:,} replicates", "Lower R.")
    names = _names(first)
    t = np.empty((count, len(t0)))
    with progress(count, unit="replicate") as report:
        for replicate, rows in enumerate(resamples):
            value = statistic(data, rows, **arguments)
            is_plain = len(t0) == 1 and isinstance(value, float)
            t[replicate] = value if is_plain else _like_first(value, names, len(t0), replicate)
            report(replicate + 1)
    return Boot(t0, t, count, names, strata is not None, call)


def _names(value: Any) -> tuple[Label, ...]:
    labelled = isinstance(value, Mapping | pd.Series)
    return tuple(as_label(key) for key, _ in value.items()) if labelled else ()


def _like_first(value: Any, names: tuple[Label, ...], size: int, replicate: int) -> Floats:
    """Return a replicate's values in the order of `t0`'s labels, which a statistic may vary."""
    numbers, labels = _numbers(value), _names(value)
    if len(numbers) != size:
        raise ValueError(
            f"statistic returned {size:,} values for the data but {len(numbers):,} for replicate "
            f"{replicate + 1:,}. It must always return as many; use NaN for one that is missing."
        )
    if labels != names and len(set(names)) == size and set(labels) == set(names):
        places = {label: place for place, label in enumerate(labels)}
        return numbers[[places[name] for name in names]]
    return numbers


@plot.register(Boot)
@unported_arguments("t0", "t", "jack", "qdist", "df")
def plot_boot(
    x: Boot, index: int | str = 1, *, nclass: int | None = None, ax: Axes = None, **graphics: Any
) -> Boot:
    """Draw one statistic's finite replicates, with a dashed line at `t0`. Return `x`."""
    from scipy.special import ndtri

    par, place = Graphics("plot", graphics, ["index", "nclass"]), _statistic_column(x, index)
    t = np.sort(_varying_replicates(x, place))
    usual = min(max(math.ceil(len(t) / 25), 10), 100)
    bins = usual if nclass is None else whole_number("nclass", nclass, most=10_000)
    name = x.names[place] if x.names else f"t{place + 1}*"
    histogram, quantiles = panels(ax, 1, 2, (8, 3.6))
    histogram.hist(t, bins, density=True, color=par.pick("col", 0, PALETTE[0]))
    histogram.axvline(x.t0[place], color=INK, linestyle="--")
    par.frame(histogram, name, "Density")
    normal = ndtri(np.arange(1, len(t) + 1) / (len(t) + 1))
    par.draw(quantiles, normal, t, type="p")
    quantiles.plot(normal, t.mean() + t.std(ddof=1) * normal, color=INK, linestyle="--")
    Graphics("plot", {}).frame(quantiles, "Quantiles of the standard normal", name)
    par.title([histogram, quantiles], "Bootstrap replicates")
    return x


_TYPES = ("norm", "basic", "perc")
_HEADINGS = {"Normal": 6, "Basic": 6, "Percentile": 5}  # With their indents.
_RANKED = ["conf", "lower_rank", "upper_rank", "lower", "upper"]
_STABLE_RANK = 10


@dataclass(repr=False, eq=False)
class BootIntervals(RList):
    """The result of `boot_ci`. Each table has a row per level, or is None if not asked for."""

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
    cells = right_aligned(" " + cell if cell.find(".") == 1 else cell for cell in cells)
    return np.reshape(cells, ends.shape)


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
    place, levels, types = _statistic_column(boot_out, index), _read_levels(conf), _read_types(type)
    t0, t = float(boot_out.t0[place]), _varying_replicates(boot_out, place)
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
