"""Trying every `mtry` on every resample, and gathering the figures."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest._util.progress import progress
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.companions.caret.metrics import mean_and_sd
from pyrandomforest.companions.caret.trials import Fitter, Trial
from pyrandomforest.rbase.printing import format_numbers


@dataclass
class Search:
    """What the trials found. A place is a position in `grid`."""

    grid: list[float]
    metrics: Sequence[str]
    resamples: list[str]
    figures: Floats
    """Resamples by places by metrics; NaN for a resample that was passed over."""
    tables: dict[int, Longs] = field(default_factory=dict)
    """Each place's held-out counts, summed over the resamples."""
    predictions: list[tuple[int, pd.DataFrame]] = field(default_factory=list)

    def add(self, resample: int, place: int, trial: Trial) -> None:
        self.figures[resample, place] = trial.figures
        if trial.table is not None:
            self.tables[place] = trial.table + self.tables.get(place, 0)
        if (saved := trial.predictions) is not None:
            for name, value in (("mtry", self.grid[place]), ("Resample", self.resamples[resample])):
                saved.insert(saved.shape[1], name, value, allow_duplicates=True)
            self.predictions.append((place, saved))

    def results(self, spread: bool) -> pd.DataFrame:
        """Return each metric's mean and SD by ascending `mtry`, with the places as the index."""
        summary = np.apply_along_axis(mean_and_sd, 0, self.figures)
        table = pd.DataFrame({"mtry": self.grid})
        table[list(self.metrics)] = summary[0]
        if spread:
            table[[f"{name}SD" for name in self.metrics]] = summary[1]
        return table.sort_values("mtry")

    def by_resample(self, best: int, which: str) -> pd.DataFrame | None:
        if which == "none":
            return None
        places = [best] if which == "final" else list(np.argsort(self.grid))
        figures = self.figures[:, places].reshape(-1, len(self.metrics))
        table = pd.DataFrame(figures, columns=self.metrics)
        if which == "all":
            table["mtry"] = np.tile(sorted(self.grid), len(self.resamples))
        return table.assign(Resample=np.repeat(self.resamples, len(places)))

    def saved_predictions(self, best: int, which: str) -> pd.DataFrame | None:
        parts = [part for place, part in self.predictions if which == "all" or place == best]
        return pd.concat(parts, ignore_index=True) if parts else None


def _usable(fitter: Fitter, control: Control) -> dict[str, bool]:
    if control.index is None:
        return {"": True} if control.method == "oob" else {}
    usable = {name: fitter.can_judge(rows) for name, rows in control.index.items()}
    fault, remedy = "leave no row out", ""
    if fitter.needs_every_class:
        fault = f"lack a class or {fault}"
        remedy = " With random_state, one that lacks a class is used."
    if not any(usable.values()):
        raise ValueError(f"All the resamples {fault}. Use more rows.{remedy}")
    if passed := [name for name in usable if not usable[name]]:
        warn(
            f"As in R, the resamples {listing(passed)} are passed over, since they {fault}.{remedy}"
        )
    return usable


def search(
    fitter: Fitter,
    control: Control,
    grid: list[float],
    metrics: Sequence[str],
    seeds: Sequence[int],
) -> Search:
    usable = _usable(fitter, control)
    figures = np.full((len(usable), len(grid), len(metrics)), np.nan)
    found = Search(grid, metrics, list(usable), figures)
    shown = format_numbers(grid)
    pairs = itertools.product(enumerate(usable), enumerate(grid))
    with progress(len(usable) * len(grid), unit="forest", show=not control.verboseIter) as report:
        for done, ((resample, name), (place, mtry)) in enumerate(pairs):
            label = f"{name}: mtry={shown[place]:>{max(map(len, shown))}} "
            control.say(f"+ {label}")
            if usable[name]:
                rows = None if control.index is None else control.index[name]
                found.add(resample, place, fitter.trial(mtry, seeds[done], rows, control))
            control.say(f"- {label}")
            report(done + 1)
    return found
