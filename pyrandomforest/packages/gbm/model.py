"""`Gbm`: all that a fit holds, R's fields, `predict` and the printout."""

import sys
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, not_ported, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Encoded, Schema
from pyrandomforest.data.schema import SUPERVISED_SCHEMA
from pyrandomforest.engine.calibration import Line
from pyrandomforest.engine.forest import MAX_TREES
from pyrandomforest.model.base import Importance, Model, register_model
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Binary, Numbers, Outcome
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.gbm.boosting import BoostingResult, Settings
from pyrandomforest.packages.gbm.trees import UNUSED, BoostedTrees, add_trees, layout
from pyrandomforest.rbase.arithmetic import r_row_sums, r_sum
from pyrandomforest.storage.records import COUNT, FINITE, POSITIVE, Array, Labels, Record, Value
from pyrandomforest.storage.state import State, StoredFit, require
from pyrandomforest.trees.format import LEAF, take
from pyrandomforest.trees.ternary import ThreeWayNodes, WeightedTrees, binary_trees

MAX_DEPTH = 49


@dataclass
class FittedGbm:
    """The result of `gbm`. All of it is stored but the predictors, `x`."""

    schema: Schema
    call: str
    settings: Settings
    start: float
    """The prediction before any tree."""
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

    @property
    def outcome(self) -> Outcome:
        assert self.schema.response is not None
        return (Binary if self.settings.bernoulli else Numbers)(self.schema.response)

    @cached_property
    def converted(self) -> WeightedTrees:
        """All the trees, in the format of all models."""
        trees, n_trees = self.result.trees, self.settings.n_trees
        value, weight = trees.value.ravel(), trees.weight.ravel()
        count, roots = len(value), np.arange(n_trees) * trees.value.shape[1]
        tree, split = made = np.nonzero(trees.node != UNUSED)
        at = roots[tree] + trees.node[made]
        column, threshold = np.full(count, LEAF, np.int32), np.zeros(count)
        children = np.zeros((count, 3), np.int64)
        sets = np.zeros((count, trees.level_sets.shape[2]), np.uint64)
        column[at], threshold[at] = trees.column[made], trees.threshold[made]
        children[at] = (roots[tree] + 3 * split)[:, None] + [1, 2, 3]
        sets[at], known = trees.level_sets[made], ~np.zeros_like(sets)
        nodes = ThreeWayNodes(column, children, threshold, sets, known, value, weight)
        return binary_trees(nodes, roots, self.schema.n_levels)

    def on_scale(self, f: Floats, type: str) -> Floats:
        """Return `f`, `(n_rows,)`, as it is, or as probabilities for bernoulli's "response"."""
        as_it_is = type == "link" or not self.settings.bernoulli
        return f if as_it_is else self.outcome.probabilities(f)[:, 1]

    def stages(self, x: Floats, counts: list[int], type: str) -> Floats:
        """Predict with each of these numbers of trees, as `(n_rows, len(counts))`.

        Unlike the `Ensemble`, this adds to `start` as R does, and moves many rows at once.
        """
        rows = x.shape[1]
        what = f"Predicting {rows:,} rows {len(counts):,} times"
        require_memory(8 * rows * len(counts), what, "Give fewer n_trees.")
        table, f, done = np.empty((len(counts), rows)), np.full(rows, self.start), 0
        for place in np.argsort(counts):
            add_trees(self.result.trees, range(done, counts[place]), x, self.schema.n_levels, f)
            table[place], done = self.on_scale(f, type), counts[place]
        return table.T

    def without_rows(self) -> "FittedGbm":
        """Drop the training rows. A range holds two of their values, so use its thresholds'."""
        trees, ranges = self.result.trees, self.ranges.copy()
        for column, variable in enumerate(self.schema.predictors):
            if not variable.levels:
                cuts = trees.threshold[(trees.node != UNUSED) & (trees.column == column)]
                ranges[column] = (cuts.min(), cuts.max()) if len(cuts) else 0
        result, index = self.result._replace(f=np.empty(0)), pd.RangeIndex(0)
        return replace(self, result=result, ranges=ranges, index=index, cv_fitted=None, x=None)


def _checked(**fields: Any) -> FittedGbm:
    """Build a gbm from stored fields, unless they disagree or could lead a kernel astray."""
    fitted = FittedGbm(**fields)
    trees, depth = fitted.result.trees, fitted.settings.interaction_depth
    shapes = [shape for _, shape in layout(len(trees.node), depth, fitted.schema.n_levels)]
    require([each.shape for each in trees] == shapes, "the trees have the wrong shape")
    made, ordered = trees.node != UNUSED, np.sort(trees.node)
    earlier = (trees.node >= UNUSED) & (trees.node <= 3 * np.arange(depth))
    require(earlier.all() and (made[:, 1:] <= made[:, :-1]).all(), "a split has no node")
    require(((np.diff(ordered) > 0) | (ordered[:, 1:] == UNUSED)).all(), "a node is split twice")
    agree = not fitted.has_rows or fitted.n_train == int(fitted.train_fraction * len(fitted.index))
    require(agree, "the numbers of rows disagree")
    return fitted


_STORED = Record(
    _checked,
    schema=SUPERVISED_SCHEMA,
    call=Value(str),
    settings=Record(
        Settings,
        key="",
        bernoulli=Value(bool),
        n_trees=Value(int, within=(1, MAX_TREES)),
        interaction_depth=Value(int, within=(1, MAX_DEPTH)),
        n_minobsinnode=Value(int, within=(1, COUNT[1])),
        shrinkage=Value(float),
        bag_fraction=Value(float),
    ),
    start=Value(float, within=FINITE),
    result=Record(
        BoostingResult,
        key="",
        trees=Record(
            BoostedTrees,
            node=Array(np.int32, "n_trees", None),
            column=Array(np.int32, "n_trees", None, within=(0, "n_columns - 1")),
            threshold=Array(np.float64, "n_trees", None, within=FINITE),
            level_sets=Array(np.uint64, "n_trees", None, None),
            gain=Array(np.float64, "n_trees", None, within=FINITE),
            value=Array(np.float64, "n_trees", None, within=FINITE),
            weight=Array(np.float64, "n_trees", None, within=FINITE),
        ),
        f=Array(np.float64, "n_rows"),
        train_error=Array(np.float64, "n_trees"),
        valid_error=Array(np.float64, "n_trees"),
        oobag_improve=Array(np.float64, "n_trees"),
    ),
    ranges=Array(np.float64, "n_columns", 2),
    index=Labels("n_rows", key="rows.index"),
    n_train=Value(int, within=(1, COUNT[1])),
    train_fraction=Value(float, within=(POSITIVE[0], 1)),
    cv_folds=Value(int, within=(0, "n_train")),
    cv_error=Array(np.float64, "n_trees", default=None),
    cv_fitted=Array(np.float64, "n_train", default=None),
)


def _field(path: str, doc: str = "As given to `gbm`.") -> property:
    """Make a public field that returns a copy of this attribute of `FittedGbm`."""
    return property(lambda self: copy(attrgetter(path)(self._fitted)), doc=doc)


def held_out_losses(fitted: FittedGbm) -> dict[str, Floats]:
    """Return the curves that can choose a number of trees, by `gbm_perf`'s names and preference."""
    curves = {"test": fitted.result.valid_error} if fitted.validates else {}
    return curves if fitted.cv_error is None else curves | {"cv": fitted.cv_error}


def read_tree_count(fitted: FittedGbm, n_trees: Any) -> int:
    """Read how many trees to use. None is all of them."""
    grown = fitted.settings.n_trees
    count = grown if n_trees is None else whole_number("n_trees", n_trees, least=0)
    if count > grown:
        warn(f"n_trees is {count:,}, but the model has only {grown:,} trees, so those are used.")
    return min(count, grown)


class Gbm(StoredFit[FittedGbm]):
    """Fitted boosted trees, with R's fields as attributes. `model["train.error"]` works too.

    >>> from pyrandomforest import gbm, load_dataset
    >>> gbm("Sepal.Length ~ Petal.Length", "gaussian", load_dataset("iris"))
    gbm(formula = Sepal.Length ~ Petal.Length, data = <150 x 5>, distribution = "gaussian")
    A gradient boosted model with gaussian loss function.
    100 iterations were performed.
    There were 1 predictors of which 1 had non-zero influence.
    """

    _kind = "gbm"

    n_trees = _field("settings.n_trees")
    interaction_depth = _field("settings.interaction_depth")
    n_minobsinnode = _field("settings.n_minobsinnode")
    shrinkage = _field("settings.shrinkage")
    bag_fraction = _field("settings.bag_fraction")
    train_error = _field("result.train_error", "The training rows' loss after each tree.")
    valid_error = _field("result.valid_error", "The same for validation rows; NaN if none do.")
    oobag_improve = _field("result.oobag_improve", "How much a tree helped rows outside its bag.")
    cv_error = _field("cv_error", "The cross-validated loss after each tree, or None.")
    cv_folds = _field("cv_folds")
    train_fraction = _field("train_fraction")
    nTrain = _field("n_train", "The number of rows that train.")
    initF = _field("start", "The prediction before any tree.")
    var_names = _field("schema.names", "The predictors' names.")
    response_name = _field("schema.response.name", "The response's name.")

    @property
    def distribution(self) -> dict[str, str]:
        """The loss, as a dict whose "name" is "gaussian" or "bernoulli"."""
        return {"name": "bernoulli" if self._fitted.settings.bernoulli else "gaussian"}

    @property
    def fit(self) -> pd.Series:
        """Each row's prediction by all the trees, as log odds for bernoulli."""
        if not self._fitted.has_rows:
            raise ValueError("This gbm was saved with keep_rows=False. Use predict(model, data).")
        return pd.Series(self._fitted.result.f, self._fitted.index, name="fit", copy=True)

    @property
    def cv_fitted(self) -> pd.Series | None:
        """Each training row's prediction while held out, at the least `cv_error`."""
        values, index = self._fitted.cv_fitted, self._fitted.index[: self.nTrain]
        return None if values is None else pd.Series(values, index, name="cv_fitted", copy=True)

    @named_arguments
    @on_any_data
    def predict(
        self,
        newdata: Any = None,
        n_trees: Any = None,
        type: str = "link",
        single_tree: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """Predict `newdata` or, without it, the rows of the fit.

        Args:
            newdata: A DataFrame or dict; or one row as a Series or dict. Values may be missing.
            n_trees: How many trees to use; or several numbers, for a DataFrame with a column each.
                By default the best on the rows that validate, else by cross-validation, else all.
            type: "link", or "response" to turn bernoulli's log odds into probabilities.
            single_tree: Only False is ported.

        >>> from pyrandomforest import gbm, load_dataset
        >>> Boston = load_dataset("Boston")
        >>> boosted = gbm("medv ~ .", "gaussian", Boston)
        >>> boosted.predict(Boston, n_trees=[10, 100]).shape
        (506, 2)
        """
        fitted, type = self._fitted, choice("type", type, ["link", "response"])
        if flag("single_tree", single_tree):
            raise not_ported("single_tree=True", "Subtract two predictions instead.")
        several = np.ndim(n_trees) > 0
        wanted = n_trees if several else [self._usual_count() if n_trees is None else n_trees]
        counts = [read_tree_count(fitted, count) for count in wanted]
        if newdata is None and fitted.has_rows and counts == [self.n_trees]:
            table, index = fitted.on_scale(fitted.result.f, type)[:, None].copy(), fitted.index
        else:
            x, index = self._encode(newdata)
            table = fitted.stages(x, counts, type)
        if several:
            return pd.DataFrame(table, index, counts, copy=False)
        return fitted.outcome.as_series(table[:, 0], index, "predicted")

    def _usual_count(self) -> int:
        """Return the default number of trees, and announce it if held-out rows chose it."""
        for losses in held_out_losses(self._fitted).values():
            print(f"Using {losses.argmin() + 1} trees...", file=sys.stderr)
            return int(losses.argmin()) + 1
        return self.n_trees

    def _encode(self, newdata: Any, argument: str = "newdata") -> Encoded:
        fitted = self._fitted
        if newdata is None:
            if fitted.x is None:
                raise ValueError(
                    "This gbm has no training predictors, as after saving or with "
                    "keep_data=False. Pass them as newdata."
                )
            return Encoded(fitted.x, fitted.index)
        try:
            return fitted.schema.encode(newdata, argument)
        except ValueError as fault:
            unknown = str(fault)
        encoded = fitted.schema.encode(newdata, argument, "missing")  # Other faults recur here.
        warn(f"{unknown} As in R, an unknown level counts as missing.")
        return encoded

    def __repr__(self) -> str:
        fitted, trees = self._fitted, self._fitted.result.trees
        lines = [
            self.call,
            f"A gradient boosted model with {self.distribution['name']} loss function.",
            f"{self.n_trees} iterations were performed.",
        ]
        if fitted.schema.classes:
            lines.insert(2, f"It models the probability of {fitted.schema.classes[-1]!r}.")
        best = {name: losses.argmin() + 1 for name, losses in held_out_losses(fitted).items()}
        for name, words in (("cv", "cross-validation"), ("test", "test-set")):
            if name in best:
                lines.append(f"The best {words} iteration was {best[name]}.")
        count = next(iter(best.values()), self.n_trees)
        used = np.unique(trees.column[:count][trees.node[:count] != UNUSED])
        lines.append(
            f"There were {len(self.var_names)} predictors of which {len(used)} had non-zero "
            "influence."
        )
        return "\n".join(lines)

    def _without_rows(self) -> Self:
        return type(self)(self._fitted.without_rows())

    def _write(self, state: State) -> None:
        _STORED.write(state, self._fitted)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(_STORED.read(state))


def influence(fitted: FittedGbm, n_trees: int, normalize: bool) -> Floats:
    """Add up each predictor's gains as R does: within each tree, and then over the trees."""
    trees, totals = fitted.result.trees, np.zeros(len(fitted.schema.names))
    columns = np.where(trees.node == UNUSED, UNUSED, trees.column)[:n_trees]
    for column in np.unique(columns[columns != UNUSED]):
        using = np.unique(np.nonzero(columns == column)[0])
        totals[column] = r_sum(r_row_sums(trees.gain[using] * (columns[using] == column)))
    return 100 * totals / r_sum(totals) if normalize and totals.any() else totals


class GbmModel(Model):
    """A `Gbm` as the general functions see it."""

    def __init__(self, fit: Gbm) -> None:
        super().__init__(fit, fit._fitted.schema)

    def encode_predictors(self, data: Any, argument: str) -> Encoded:
        return self.fit._encode(data, argument)

    def ensemble(self) -> Ensemble:
        return self.first_trees(None)

    def first_trees(self, n_trees: Any) -> Ensemble:
        fitted = self.fit._fitted
        trees = take(fitted.converted.trees, 0, self._count(n_trees))
        weights, start = fitted.converted.weight[: len(trees.nodes)], Line(fitted.start)
        return Ensemble(trees, self.schema.n_levels, fitted.outcome, weights, 1, start)

    def _count(self, n_trees: Any) -> int:
        count = self.fit._usual_count() if n_trees is None else whole_number("n_trees", n_trees)
        return read_tree_count(self.fit._fitted, count)

    @property
    def outcome(self) -> Outcome:
        return self.fit._fitted.outcome

    def totals(self, x: Floats, n_jobs: int, n_trees: Any = None) -> Floats:
        return self.fit._fitted.stages(x, [self._count(n_trees)], "link")[:, 0]

    def importance(self) -> Importance:
        values = influence(self.fit._fitted, self.fit.n_trees, normalize=True)
        return Importance(pd.Series(values, self.schema.names, name="rel.inf"))

    def chunk_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Choose the number of trees once, since that is announced."""
        if options.get("n_trees") is None:
            return options | {"n_trees": self.fit._usual_count()}
        return options


register_model(Gbm, GbmModel)
