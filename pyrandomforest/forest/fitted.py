"""All that a fitted forest holds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrandomforest.arrays import Bools, Floats, Ints, Longs
from pyrandomforest.data import Schema
from pyrandomforest.data.fingerprint import fingerprint as digest_rows
from pyrandomforest.forest.importances import Permutations
from pyrandomforest.forest.scores import Rows, Scores
from pyrandomforest.trees.format import Trees

R_STREAM = "R"
PARALLEL = "parallel"


@dataclass(frozen=True)
class Recipe:
    """What it takes, beside the rows, to grow more trees of the same kind."""

    nodesize: int
    maxnodes: int | None
    replace: bool
    sampsize: Longs
    classwt: Floats | None
    strata: Ints | int | None
    weights: Floats | int | None
    """These two may be a predictor's position, which keeps its values out of saved files."""
    repeats: int
    positions: Longs
    """Where the training rows stood in the table that was given."""


class Run(NamedTuple):
    """Where some of the trees came from. Runs that overlap hold the same trees."""

    rows: str
    """The training rows' fingerprint; empty for the forest's own."""
    settings: str
    seed: int
    first: int
    stop: int


@dataclass
class Fitted:
    """A part that is None was not asked for, or is not the same for all the trees."""

    schema: Schema
    call: str
    engine: str
    ntree: int
    mtry: int
    cutoff: Floats
    """One value a class; empty in regression."""
    norm_votes: bool
    purity: Floats
    """Each column's total gain."""
    runs: tuple[Run, ...] = ()
    recipe: Recipe | None = None
    trees: Trees | None = None
    oob: Scores | None = None
    test: Scores | None = None
    test_summary: Floats | None = None
    """All that R's files keep of `ytest`: the confusion counts, or in regression its variance."""
    masks: NDArray[np.uint8] | None = None
    """The out-of-bag rows of each tree, eight to a byte."""
    inbag: Ints | None = None
    """Trees by rows."""
    permutations: Permutations | None = None
    local: Floats | None = None
    """What the shuffles cost each row in all: columns by rows."""
    proximity: Floats | None = None
    test_proximity: Floats | None = None
    oob_prox: bool = False
    line: Floats | None = None
    """The intercept and slope of the bias correction, about `center`."""
    center: float = 0.0
    """The mean response, after `set_seed` or with a bias correction. Otherwise 0."""
    padding: tuple[pd.Index, Longs] | None = None
    """Under `na_exclude`, the labels before rows were dropped and the positions that remain."""

    @property
    def classes(self) -> int:
        return len(self.cutoff)

    @property
    def offset(self) -> float:
        """What is taken from the response before trees grow. Only R's stream needs any."""
        return self.center if self.engine == R_STREAM else 0.0

    @property
    def type(self) -> str:
        if self.schema.response is None:
            return "unsupervised"
        return "classification" if self.classes else "regression"

    def out_of_bag(self, trees: range) -> Bools:
        """Return the masks of some trees, trees by rows."""
        assert self.masks is not None
        assert self.oob is not None
        packed = self.masks[trees.start : trees.stop]
        return np.unpackbits(packed, axis=1, count=len(self.oob.rows)).view(np.bool_)


def fingerprint(schema: Schema, rows: Rows) -> str:
    """Identify a table of rows, whatever the order of its columns and levels."""
    if rows.x is not None and not rows.fingerprint:
        rows.fingerprint = digest_rows(schema, rows.x, rows.y)
    return rows.fingerprint
