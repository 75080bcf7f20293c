"""`gbm_perf`."""

import sys
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, flag
from pyrandomforest._util.arrays import Floats
from pyrandomforest.companions.gbm.fitted import FittedGbm
from pyrandomforest.companions.gbm.model import Gbm, held_out_losses
from pyrandomforest.companions.gbm.smoothing import smooth
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import FAINT, INK, PALETTE, SIZE, Axes, legend, panels

_NEEDS = {"test": "train_fraction below 1", "cv": "cv_folds above 1", "OOB": "bag_fraction below 1"}
_CURVE_NAMES = {"test": "Test", "cv": "Cross-validation"}


def _draw(
    fitted: FittedGbm, best: int, smoothed: Floats | None, overlay: bool, look: Look, ax: Axes
) -> None:
    """Draw the losses and, with `smoothed`, the out-of-bag improvement beside or over them."""
    extra = smoothed is not None and not overlay
    grid = panels(ax, 1, 1 + extra, (SIZE[0] * (1.1 + 0.6 * extra), SIZE[1]))
    ax, trees = grid[0], np.arange(1, fitted.settings.n_trees + 1)
    lines = {"Training": look.draw(ax, trees, fitted.run.train_error, col=INK)}
    for series, (name, losses) in enumerate(held_out_losses(fitted).items(), 1):
        lines[_CURVE_NAMES[name]] = look.draw(ax, trees, losses, series)
    if smoothed is not None:
        improve = fitted.run.oobag_improve
        if overlay:
            fall = np.cumsum(improve) * (2 if fitted.settings.bernoulli else 1)
            estimate = fitted.run.train_error[0] - (fall - fall[0])
            lines["Out of bag"] = look.draw(ax, trees, estimate, 3)
        else:
            grid[1].axhline(0, color=INK, linewidth=0.6)
            grid[1].plot(trees, improve, color=FAINT)
            grid[1].plot(trees, smoothed, color=PALETTE[3])
            grid[1].set(xlabel="Trees", ylabel="Out-of-bag improvement")
    for panel in grid:
        lines[f"Best: {best}"] = panel.axvline(best, color=PALETTE[0], linestyle="--")
        panel.locator_params(axis="x", integer=True)
    legend(grid[-1], list(lines.values()), lines)
    loss = "Bernoulli deviance" if fitted.settings.bernoulli else "Squared error loss"
    look.frame(ax, "Trees", loss)
    look.title(grid)


def gbm_perf(
    object: Gbm,
    plot_it: bool = True,
    oobag_curve: bool = False,
    overlay: bool = True,
    method: str | None = None,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> int:
    """Return the best number of trees, and draw the losses after each tree.

    Args:
        object: The gbm.
        plot_it: Whether to draw.
        oobag_curve: Whether to add the out-of-bag estimate.
        overlay: Whether that is a loss among the others, or each tree's improvement in a panel.
        method: "test", "cv" or "OOB". By default, the first of them that the fit allows.
        ax: The axes to draw on.
        graphics: R's graphical parameters, such as `main` and `ylim`.

    >>> from pyrandomforest import gbm, load_dataset, set_seed
    >>> set_seed(1)
    >>> gbm_perf(gbm("medv ~ .", "gaussian", load_dataset("Boston"), interaction_depth=4))
    48
    """
    if not isinstance(object, Gbm):
        raise TypeError(f"object must be a model from gbm(), not {type(object).__name__}.")
    look = Look("gbm_perf", graphics, ["plot_it", "oobag_curve", "overlay", "method"])
    fitted, losses = object._fitted, held_out_losses(object._fitted)
    oobag_curve, overlay = flag("oobag_curve", oobag_curve), flag("overlay", overlay)
    method = next(iter(losses), "OOB") if method is None else choice("method", method, [*_NEEDS])
    offered = [*losses, *["OOB"] * (fitted.settings.bag_fraction < 1)]
    for needed in (method, *["OOB"] * oobag_curve):
        if needed not in offered:
            raise ValueError(f"The {needed} estimate needs a gbm fitted with {_NEEDS[needed]}.")
    smoothed = smooth(fitted.run.oobag_improve) if method == "OOB" or oobag_curve else np.empty(0)
    if method == "OOB":
        print("OOB tends to choose too few trees; cv_folds=5 does better.", file=sys.stderr)
    best = 1 + int(np.cumsum(smoothed).argmax() if method == "OOB" else losses[method].argmin())
    if flag("plot_it", plot_it):
        _draw(fitted, best, smoothed if oobag_curve else None, overlay, look, ax)
    return best
