"""The `preProcess` of a caret model, as code for each of its forest's columns."""

import numpy as np

from pyrandomforest._util.messages import listing
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.packages.caret.preprocessing import FIGURES, TRANSFORMS, linear_map
from pyrandomforest.storage.state import require


def unported_steps(learned: Value) -> list[str]:
    steps = learned["method"]
    names = [name for name, columns in steps.fields().items() if len(columns)]
    return [
        name
        for name in (steps.keywords() if steps.kind == "STR" else names)
        if name not in (*TRANSFORMS, "ignore", "remove")
    ]


class Steps:
    """What R's `predict` does to each numeric column, by its name."""

    def __init__(self, learned: Value) -> None:
        self._figures: dict[str, dict[str, float]] = {}
        steps, ranges = learned["method"], learned["ranges"]
        require(not learned or steps.kind == "VEC", "its preProcess does not list the columns")
        for step, figure in (("center", "mean"), ("scale", "std"), ("medianImpute", "median")):
            if len(steps[step]):
                names = learned[figure].attribute("names").texts()
                self._add(steps[step], figure, names, learned[figure].numbers(len(names)))
        if len(steps["range"]):
            names = ranges.dimnames(1)
            for figure, ends in zip(("low", "high"), ranges.numbers(2, len(names)), strict=True):
                self._add(steps["range"], figure, names, ends)
        self._bounds = learned["rangeBounds"].numbers(2) if learned["rangeBounds"] else [0.0, 1.0]

    def _add(self, columns: Value, figure: str, names: list[str], values: np.ndarray) -> None:
        known = dict(zip(names, values.tolist(), strict=True))
        lacking = [name for name in columns.texts() if not np.isfinite(known.get(name, np.nan))]
        require(not lacking, f"its preProcess has no {figure} for {listing(lacking):.200}")
        for name in columns.texts():
            self._figures.setdefault(name, {})[figure] = known[name]

    def changes(self, column: str) -> bool:
        return column in self._figures

    def applied(self, column: str, code: str) -> str:
        """Return the code for a column after the steps, given that for it before."""
        own = self._figures[column]
        figures = {name: np.array(own.get(name, np.nan)) for name in FIGURES}
        shift, divisor, offset = map(float, linear_map(figures, list(self._bounds)))
        scaled = f"(({code}) - ({shift!r})) / ({divisor!r}) + ({offset!r})"
        if "median" not in own:
            return scaled
        return f"ifelse(is.na({scaled}), {own['median']!r}, {scaled})"
