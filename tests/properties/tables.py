"""Random tables of pure noise, in which no column says anything about another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CLASSES = ["no", "yes", "maybe"]


class Draw(np.random.Generator):
    """The random choices of one case."""

    def __init__(self, number):
        super().__init__(np.random.PCG64(number))

    def one(self, *options):
        return options[self.integers(len(options))]

    def some(self, **options):
        """Keep each argument with a chance of one in three."""
        return {name: value for name, value in options.items() if self.random() < 1 / 3}

    def codes(self, rows, levels):
        """Deal the codes evenly, so that none is absent."""
        return self.permutation(rows) % levels

    def seed(self):
        return int(self.integers(1, 10**6))


COLUMNS = {
    "number": lambda draw, rows: draw.uniform(1, 9, rows),
    "count": lambda draw, rows: draw.codes(rows, 8),
    "logical": lambda draw, rows: pd.array(draw.codes(rows, 2) == 1, "boolean"),
    "factor": lambda draw, rows: pd.Categorical.from_codes(draw.codes(rows, 3), ["z", "x", "w"]),
    "ordered": lambda draw, rows: pd.Categorical(10 * draw.codes(rows, 4), ordered=True),
    "text": lambda draw, rows: np.array(["é", "B", "a b", "c"], object)[draw.codes(rows, 4)],
    "wide": lambda draw, rows: pd.Categorical(draw.codes(rows, rows // 2)),
}


@dataclass
class Table:
    """The predictors `x` and the response `y`, and `new` rows to predict.

    The columns "b" and "group" are never missing, so they can serve as weights and strata.
    """

    x: pd.DataFrame
    y: pd.Series
    new: pd.DataFrame

    @property
    def whole(self):
        return self.x.assign(y=self.y)


def _response(draw, rows, classes):
    if not classes:
        return draw.uniform(-20, 40, rows)
    codes = draw.codes(rows, classes + draw.one(1, 2))  # The first class takes the spare codes.
    return pd.Categorical.from_codes(np.where(codes < classes, codes, 0), CLASSES[:classes])


def _with_gaps(draw, x, share):
    gaps = (draw.random(x.shape) < share) & ~x.columns.isin(["b", "group"])
    return x.mask(gaps)


def noise(draw, classes=0, rows=400, gaps=False, kinds=tuple(COLUMNS), also=(), labelled=True):
    """Return a table with two of the `kinds` of column, and all of those in `also`."""
    chosen = {"a": "number", "b": "number"} | ({"group": "factor"} if "factor" in kinds else {})
    chosen |= {kind: kind for kind in (draw.one(*kinds), draw.one(*kinds), *also)}
    labels = draw.one(None, draw.permutation(rows) + 5, [f"row {row}" for row in range(rows)])
    columns = {name: COLUMNS[kind](draw, rows) for name, kind in chosen.items()}
    x = pd.DataFrame(columns, labels if labelled else None)
    y = pd.Series(_response(draw, rows, classes), x.index, name="y")
    new = pd.DataFrame({name: x[name].array[draw.integers(rows, size=30)] for name in x})
    return Table(_with_gaps(draw, x, 0.06) if gaps else x, y, _with_gaps(draw, new, 0.1))
