"""All that a fitted gbm holds, and its stored form."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest.companions.gbm.boosting import BoostingResult, Settings
from pyrandomforest.companions.gbm.ensemble import UNUSED, Ensemble, layout
from pyrandomforest.data import Schema
from pyrandomforest.forest.base import MAX_TREES
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require

MAX_DEPTH = 49

_CURVES = ("train_error", "valid_error", "oobag_improve")
_PLAIN = (
    *("call", "start", "ranges", "n_train", "train_fraction"),
    *("cv_folds", "cv_error", "cv_fitted"),
)


@dataclass
class FittedGbm:
    """The result of `gbm`. All of it is stored but the predictors, `x`."""

    schema: Schema
    call: str
    settings: Settings
    start: float
    result: BoostingResult
    ranges: Floats
    """Each predictor's least and greatest value, `(n_columns, 2)`."""
    index: pd.Index
    n_train: int
    train_fraction: float
    cv_folds: int
    cv_error: Floats | None
    cv_fitted: Floats | None
    x: Floats | None = None

    @property
    def validates(self) -> bool:
        return self.n_train < len(self.index) if self.has_rows else self.train_fraction < 1

    @property
    def has_rows(self) -> bool:
        return len(self.index) > 0

    def without_rows(self) -> "FittedGbm":
        """A number's range is two training values, so that of its thresholds takes its place."""
        trees, ranges = self.result.trees, self.ranges.copy()
        for column, variable in enumerate(self.schema.predictors):
            if not variable.levels:
                cuts = trees.threshold[(trees.node != UNUSED) & (trees.column == column)]
                ranges[column] = (cuts.min(), cuts.max()) if len(cuts) else 0
        result, index = self.result._replace(f=np.empty(0)), pd.RangeIndex(0)
        return replace(self, result=result, ranges=ranges, index=index, cv_fitted=None, x=None)


def write_gbm(fitted: FittedGbm, state: State) -> None:
    state.put("schema", fitted.schema.to_json())
    for name in _PLAIN:
        state.put(name, getattr(fitted, name))
    for name, setting in fitted.settings._asdict().items():
        state.put(name, setting)
    for name in ("f", *_CURVES):
        state.put(name, getattr(fitted.result, name))
    for name, array in fitted.result.trees._asdict().items():
        state.put(f"trees.{name}", array)
    put_index(state, "rows.index", fitted.index)


def _read_trees(state: State, schema: Schema, settings: Settings) -> Ensemble:
    shapes = layout(settings.n_trees, settings.interaction_depth, schema.n_levels)
    arrays = zip(Ensemble._fields, shapes, strict=True)
    trees = Ensemble(*(state.array(f"trees.{name}", kind, *size) for name, (kind, size) in arrays))
    made, ordered = trees.node != UNUSED, np.sort(trees.node)
    earlier = (trees.node >= UNUSED) & (trees.node <= 3 * np.arange(settings.interaction_depth))
    require(earlier.all() and (made[:, 1:] <= made[:, :-1]).all(), "a split has no node")
    require(((np.diff(ordered) > 0) | (ordered[:, 1:] == UNUSED)).all(), "a node is split twice")
    known = (trees.column >= 0) & (trees.column < len(schema.predictors))
    require(known.all(), "a split is on an unknown column")
    numbers = trees.threshold, trees.gain, trees.value, trees.weight
    require(all(np.isfinite(each).all() for each in numbers), "a node has an impossible value")
    return trees


def read_gbm(state: State) -> FittedGbm:
    """Rebuild a gbm, checking every shape and index before a kernel can see it."""
    schema = Schema.from_json(state.value("schema", dict))
    require(schema.response is not None, "the response is missing")
    settings = Settings(
        bernoulli=state.value("bernoulli", bool),
        n_trees=state.count("n_trees", 1, MAX_TREES),
        interaction_depth=state.count("interaction_depth", 1, MAX_DEPTH),
        n_minobsinnode=state.count("n_minobsinnode", 1, 2**62),
        shrinkage=state.value("shrinkage", float),
        bag_fraction=state.value("bag_fraction", float),
    )
    f = state.array("f", np.float64, None)
    curves = (state.array(name, np.float64, settings.n_trees) for name in _CURVES)
    n_train, share = state.count("n_train", 1, 2**62), state.value("train_fraction", float)
    agree = 0 < share <= 1 and (not len(f) or n_train == int(share * len(f)))
    require(agree, "the numbers of rows disagree")
    start = state.value("start", float)
    require(np.isfinite(start), "start is out of range")
    return FittedGbm(
        schema=schema,
        call=state.value("call", str),
        settings=settings,
        start=start,
        result=BoostingResult(_read_trees(state, schema, settings), f, *curves),
        ranges=state.array("ranges", np.float64, len(schema.predictors), 2),
        index=get_index(state, "rows.index", len(f)),
        n_train=n_train,
        train_fraction=share,
        cv_folds=state.count("cv_folds", 0, n_train),
        cv_error=state.optional_array("cv_error", np.float64, settings.n_trees),
        cv_fitted=state.optional_array("cv_fitted", np.float64, n_train),
    )
