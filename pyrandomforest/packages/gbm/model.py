"""`Gbm`: all that a fit holds, R's fields, `predict` and the printout."""

import sys
from copy import copy
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, not_ported, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Encoded, Schema
from pyrandomforest.engine.forest import MAX_TREES
from pyrandomforest.model.base import Importance, Model, register_model
from pyrandomforest.model.ensemble import Ensemble, Line
from pyrandomforest.model.outcome import LogOdds, Numbers
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.gbm.boosting import BoostingResult, Settings
from pyrandomforest.packages.gbm.trees import UNUSED, BoostedTrees, add_trees, layout
from pyrandomforest.rbase.arithmetic import r_exp, r_row_sums, r_sum
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import Holder, State, require
from pyrandomforest.trees.format import LEAF
from pyrandomforest.trees.ternary import ThreeWayNodes, WeightedTrees, binary_trees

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


def _read_trees(state: State, schema: Schema, settings: Settings) -> BoostedTrees:
    shapes = layout(settings.n_trees, settings.interaction_depth, schema.n_levels)
    arrays = zip(BoostedTrees._fields, shapes, strict=True)
    trees = BoostedTrees(
        *(state.array(f"trees.{name}", kind, *size) for name, (kind, size) in arrays)
    )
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


def as_trees(fitted: FittedGbm, n_trees: int) -> WeightedTrees:
    """Return the first `n_trees`, at least one, as regression trees that take missing values.

    A prediction on the link scale is `fitted.start` plus the sum of their values.
    """
    trees = fitted.result.trees
    value, weight = trees.value[:n_trees].ravel(), trees.weight[:n_trees].ravel()
    count, roots = len(value), np.arange(n_trees) * trees.value.shape[1]
    tree, split = made = np.nonzero(trees.node[:n_trees] != UNUSED)
    at = roots[tree] + trees.node[made]
    column, threshold = np.full(count, LEAF, np.int32), np.zeros(count)
    children = np.zeros((count, 3), np.int64)
    sets = np.zeros((count, trees.level_sets.shape[2]), np.uint64)
    column[at], threshold[at] = trees.column[made], trees.threshold[made]
    children[at] = (roots[tree] + 3 * split)[:, None] + [1, 2, 3]
    sets[at] = trees.level_sets[made]
    nodes = ThreeWayNodes(column, children, threshold, sets, ~np.zeros_like(sets), value, weight)
    return binary_trees(nodes, roots, fitted.schema.n_levels)


def _field(path: str, doc: str = "As given to `gbm`.") -> property:
    """Make a public field that returns a copy of this attribute of `FittedGbm`."""
    return property(lambda self: copy(attrgetter(path)(self._fitted)), doc=doc)


def held_out_losses(fitted: FittedGbm) -> dict[str, Floats]:
    """Return the curves that can choose a number of trees, by `gbm_perf`'s names and preference."""
    curves = {
        "test": fitted.result.valid_error if fitted.validates else None,
        "cv": fitted.cv_error,
    }
    return {name: curve for name, curve in curves.items() if curve is not None}


def read_tree_count(fitted: FittedGbm, n_trees: Any) -> int:
    """Read how many trees to use. None is all of them."""
    grown = fitted.settings.n_trees
    count = grown if n_trees is None else whole_number("n_trees", n_trees, least=0)
    if count > grown:
        warn(f"n_trees is {count:,}, but the model has only {grown:,} trees, so those are used.")
    return min(count, grown)


def on_scale(fitted: FittedGbm, f: Floats, type: str) -> Floats:
    """Return predictions as they are for "link", or as probabilities for bernoulli's "response"."""
    if type == "link" or not fitted.settings.bernoulli:
        return f
    return 1 / (1 + r_exp(-f))


class Gbm(Holder[FittedGbm]):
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
        fitted = self._fitted
        choice("type", type, ["link", "response"])
        if flag("single_tree", single_tree):
            raise not_ported("single_tree=True", "Subtract two predictions instead.")
        several = np.ndim(n_trees) > 0
        wanted = n_trees if several else [self._usual_count() if n_trees is None else n_trees]
        counts = [read_tree_count(fitted, count) for count in wanted]
        if newdata is None and fitted.has_rows and counts == [self.n_trees]:
            table, index = fitted.result.f[:, None].copy(), fitted.index
        else:
            x, index = self._encode(newdata)
            table = self._stages(x, counts)
        table = on_scale(fitted, table, type)
        if several:
            return pd.DataFrame(table, index, counts, copy=False)
        return pd.Series(table[:, 0], index, name="predicted", copy=False)

    def _usual_count(self) -> int:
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

    def _stages(self, x: Floats, counts: list[int]) -> Floats:
        fitted, rows = self._fitted, x.shape[1]
        what = f"Predicting {rows:,} rows {len(counts):,} times"
        require_memory(8 * rows * len(counts), what, "Give fewer n_trees.")
        table, f, done = np.empty((len(counts), rows)), np.full(rows, fitted.start), 0
        for place in np.argsort(counts):
            stop = counts[place]
            add_trees(fitted.result.trees, range(done, stop), x, fitted.schema.n_levels, f)
            table[place], done = f, stop
        return table.T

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
        write_gbm(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_gbm(state))


def influence(fitted: FittedGbm, n_trees: int, normalize: bool) -> Floats:
    """Add up each predictor's gains as R does: within each tree, and then over the trees."""
    trees, totals = fitted.result.trees, np.zeros(len(fitted.schema.names))
    columns = np.where(trees.node == UNUSED, UNUSED, trees.column)[:n_trees]
    for column in np.unique(columns[columns != UNUSED]):
        using = np.unique(np.nonzero(columns == column)[0])
        totals[column] = r_sum(r_row_sums(trees.gain[using] * (columns[using] == column)))
    return 100 * totals / r_sum(totals) if normalize and totals.any() else totals


class GbmModel(Model):
    def __init__(self, fit: Gbm) -> None:
        super().__init__(fit, fit._fitted.schema)

    def read(self, data: Any, argument: str) -> Encoded:
        return self.fit._encode(data, argument)

    def ensemble(self) -> Ensemble:
        return self.first_trees(None)

    def first_trees(self, n_trees: Any) -> Ensemble:
        fitted = self.fit._fitted
        count = self.fit._usual_count() if n_trees is None else whole_number("n_trees", n_trees)
        trees, weights = as_trees(fitted, read_tree_count(fitted, count))
        outcome = (LogOdds if fitted.settings.bernoulli else Numbers)(self.response)
        return Ensemble(trees, self.schema.n_levels, outcome, weights, 1, Line(fitted.start))

    def importance(self) -> Importance:
        values = influence(self.fit._fitted, self.fit.n_trees, normalize=True)
        return Importance(pd.Series(values, self.schema.names, name="rel.inf"))

    def settle(self, options: dict[str, Any]) -> dict[str, Any]:
        """Choose the number of trees once, since that is announced."""
        if options.get("n_trees") is None:
            return options | {"n_trees": self.fit._usual_count()}
        return options


register_model(Gbm, GbmModel)
