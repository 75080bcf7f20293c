"""A bootstrap's histogram and normal quantile plot."""

import math
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import whole_number
from pyrandomforest.companions.boot.replicates import Boot, statistic_place, varying_replicates
from pyrandomforest.companions.unported import unported_arguments
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import INK, PALETTE, Axes, panels


@plot.register(Boot)
@unported_arguments("t0", "t", "jack", "qdist", "df")
def plot_boot(
    x: Boot, index: int | str = 1, *, nclass: int | None = None, ax: Axes = None, **graphics: Any
) -> Boot:
    """Draw one statistic's finite replicates, with a dashed line at `t0`. Return `x`."""
    from scipy.special import ndtri

    look, place = Look("plot", graphics, ["index", "nclass"]), statistic_place(x, index)
    t = np.sort(varying_replicates(x, place))
    usual = min(max(math.ceil(len(t) / 25), 10), 100)
    bins = usual if nclass is None else whole_number("nclass", nclass, most=10_000)
    name = x.names[place] if x.names else f"t{place + 1}*"
    histogram, quantiles = panels(ax, 1, 2, (8, 3.6))
    histogram.hist(t, bins, density=True, color=look.pick("col", 0, PALETTE[0]))
    histogram.axvline(x.t0[place], color=INK, linestyle="--")
    look.frame(histogram, name, "Density")
    normal = ndtri(np.arange(1, len(t) + 1) / (len(t) + 1))
    look.draw(quantiles, normal, t, type="p")
    quantiles.plot(normal, t.mean() + t.std(ddof=1) * normal, color=INK, linestyle="--")
    Look("plot", {}).frame(quantiles, "Quantiles of the standard normal", name)
    look.title([histogram, quantiles], "Bootstrap replicates")
    return x
