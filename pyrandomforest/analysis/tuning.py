"""Searching for the `mtry` with the least out-of-bag error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from pyrandomforest._util.messages import warn
from pyrandomforest.forest.accumulators.errors import OutOfBag
from pyrandomforest.forest.base import Forest
from pyrandomforest.rbase.printing import format_number


@dataclass
class MtrySearch:
    """`tuneRF`'s search. `fit` grows a forest for an `mtry`, or for None the default."""

    fit: Callable[[float | None], Forest]
    improve: float
    trace: bool
    errors: dict[float, float] = field(default_factory=dict)
    reference: float = math.nan
    """The error that the next step must improve on."""

    def log(self, text: str) -> None:
        if self.trace:
            print(text, flush=True)

    def record(self, mtry: float, forest: Forest) -> float:
        error = float(forest[OutOfBag].scores.errors[-1, 0])
        if math.isnan(error):
            raise ValueError("No row was out of bag, so there is no error to tune. Lower sampsize.")
        shown = (
            f"{format_number(round(100 * error, 2))}%" if forest.n_classes else format_number(error)
        )
        separator = "\t" if self.errors else " "
        self.log(f"mtry = {format_number(mtry)} {separator}OOB error = {shown} ")
        self.errors[mtry] = error
        return error

    def walk(self, mtry: float, step: Callable[[float], float]) -> None:
        """Go on in one direction for as long as each step gains enough."""
        while (mtry := step(mtry)) not in self.errors:
            error = self.record(mtry, self.fit(mtry))
            gain = 1 - error / self.reference if self.reference else 0.0
            self.log(f"{format_number(gain)} {format_number(self.improve)} ")
            if gain < self.improve or not self.reference:
                return
            if gain > self.improve:
                self.reference = error

    def run(self, start: float | None, factor: float) -> None:
        """Search downwards and then upwards."""
        first = self.fit(start)
        width = len(first.schema.predictors)

        def within(mtry: float) -> float:
            return min(max(mtry, 1), width)

        def down(mtry: float) -> float:
            return math.ceil(within(mtry / factor))

        def up(mtry: float) -> float:
            return math.floor(within(mtry * factor))

        start = (
            first.params.mtry if start is None else within(int(start) if start % 1 == 0 else start)
        )
        self.reference = self.record(start, first)
        if width > 1 and down(start) == up(start) == start:
            warn(f"stepFactor={factor:g} allows no step from mtry={start:g}. Try 2.")
        for direction, step in (("left", down), ("right", up)):
            self.log(f"Searching {direction} ...")
            self.walk(start, step)
