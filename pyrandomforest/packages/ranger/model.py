"""`Ranger`: its fields, its `predict` and its printout, and `treeInfo`."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.fields import RList, cached_field, record
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Label
from pyrandomforest.data.formula.syntax import names_in, parse_expression
from pyrandomforest.engine.accumulators.errors import OutOfBag, OutOfBagShares, probabilities
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.forest import RANGER
from pyrandomforest.engine.growers.params import NO_LIMIT
from pyrandomforest.engine.quantiles import read_probabilities
from pyrandomforest.engine.storage import without_rows
from pyrandomforest.metrics.concordance import concordance
from pyrandomforest.model.base import (
    forest_without_preprocessing,
    is_model,
    model_of,
    register_model,
    warn_of_unpredicted_rows,
)
from pyrandomforest.model.ensemble import leaf_values
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.randomforest.fields import ScoreFields
from pyrandomforest.packages.ranger import curves
from pyrandomforest.packages.ranger.fitted import RangerForest, read_ranger, write_ranger
from pyrandomforest.packages.ranger.prediction import (
    RangerModel,
    RangerPrediction,
    by_tree,
    first_trees,
    hazards,
    labelled,
    printout,
    quantile_table,
    require_trees,
    responses,
)
from pyrandomforest.packages.ranger.settings import read_seeding
from pyrandomforest.packages.ranger.standard_errors import standard_errors
from pyrandomforest.rbase.arithmetic import in_order_sum, r_variance
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import Stream, is_seeded, stream
from pyrandomforest.storage.state import State, StoredFit
from pyrandomforest.trees.format import LEAF, Trees, read_sets, take
from pyrandomforest.trees.routing import NO_LEAF


@record
class RangerForestSummary(RList):
    """What `fit.forest` says of the kept trees. `treeInfo` gives their nodes."""

    num_trees: int
    """The number of trees."""
    treetype: str
    """The kind of forest, as in `Ranger.treetype`."""
    independent_variable_names: list[Label]
    """The predictors' names."""
    is_ordered: list[bool]
    """Whether each predictor is split by its order, and not into sets of levels."""
    covariate_levels: dict[Label, list[Label] | None]
    """Each predictor's levels, or None if it has none."""
    levels: list[Label] | None
    """The labels of the classes, or None in regression."""


class Ranger(StoredFit[RangerForest]):
    """A fitted ranger forest, with R's fields as attributes. `fit["r.squared"]` works too.

    A field that R leaves NULL is None.

    >>> from pyrandomforest import load_dataset, ranger
    >>> fit = ranger("Species ~ .", load_dataset("iris"), num_trees=50, seed=1)
    >>> fit.treetype, fit.mtry, fit["prediction.error"] < 0.1
    ('Classification', 2, True)
    """

    _kind = "ranger"

    @property
    def treetype(self) -> str:
        """One of "Classification", "Probability estimation", "Regression" and "Survival"."""
        return self._fitted.treetype

    @property
    def engine(self) -> str:
        """Which engine grew the trees: "ranger", which gives R's digits, or "parallel"."""
        return self._fitted.engine

    @property
    def num_trees(self) -> int:
        """The number of trees."""
        return self._fitted.n_trees

    @property
    def num_samples(self) -> int:
        """The number of training rows."""
        return self._fitted.modes.n_rows

    @property
    def num_independent_variables(self) -> int:
        """The number of predictors."""
        return len(self._fitted.schema.predictors)

    @property
    def dependent_variable_name(self) -> Label | None:
        """The response's name, or in survival the time's."""
        return self._response_names[0]

    @property
    def status_variable_name(self) -> Label | None:
        """In survival, the status's name."""
        return self._response_names[1]

    @property
    def _response_names(self) -> list[Label | None]:
        name = model_of(self).response.name
        if self.treetype != "Survival":
            return [name, None]
        return [*(names_in(part)[0] for part in parse_expression(str(name)).args), None]

    @property
    def mtry(self) -> int:
        """The number of predictors tried at each split."""
        return self._fitted.params.mtry

    @property
    def min_node_size(self) -> int:
        """The size of the largest node that is left unsplit."""
        return self._fitted.params.min_node_size

    @property
    def max_depth(self) -> int:
        """The limit on the trees' depth, or 0 if there is none."""
        depth = self._fitted.params.max_depth
        return 0 if depth == NO_LIMIT else depth

    @property
    def splitrule(self) -> str:
        """The rule by which splits were chosen."""
        return self._fitted.modes.splitrule

    @property
    def num_random_splits(self) -> int | None:
        """For "extratrees", the number of splits tried in each predictor."""
        return self._fitted.params.num_random_splits or None

    @property
    def replace(self) -> bool:
        """Whether the bags were drawn with replacement."""
        return self._fitted.modes.replace

    @property
    def importance_mode(self) -> str:
        """The measure of importance that the fit asked for."""
        return self._fitted.modes.importance

    @property
    def _index(self) -> pd.Index:
        rows = self._fitted.training
        return pd.RangeIndex(self.num_samples) if rows is None else rows.index

    def _out_of_bag(self) -> np.ndarray | None:
        """Return the means, the classes from 0, the probabilities or the risk scores."""
        forest = self._fitted
        if forest.training is None or not forest.modes.oob_error:
            return forest.figures.get("predictions")
        if shares := forest.get(OutOfBagShares):
            if forest.engine != RANGER:
                return probabilities(shares.sums)
            times = forest[OutOfBag].scores.times[:, None]
            return shares.sums / np.where(times > 0, times, np.nan)
        return forest[OutOfBag].scores.predictions(None)

    @cached_field
    def predictions(self) -> pd.Series | pd.DataFrame | None:
        """Each training row's out-of-bag prediction. Missing if it was never out of bag."""
        values = None if self.treetype == "Survival" else self._out_of_bag()
        return None if values is None else labelled(self._fitted, values, self._index)

    @property
    def unique_death_times(self) -> Floats | None:
        """In survival, the time points of the curves."""
        return self._fitted.params.time_points.copy() if self.treetype == "Survival" else None

    @cached_field
    def risk(self) -> pd.Series | None:
        """In survival, each training row's out-of-bag risk score: the sum of its `chf`."""
        values = self._out_of_bag() if self.treetype == "Survival" else None
        return None if values is None else pd.Series(values, self._index, name="risk", copy=True)

    @cached_field
    def chf(self) -> pd.DataFrame | None:
        """In survival, the out-of-bag cumulative hazards: training rows by time points."""
        if (risk := self.risk) is None:
            return None
        forest, rises = self._fitted, self._fitted.figures.get("oob_chf")
        table = curves.oob_curves(forest, rises, risk.to_numpy(), thread_count(None))
        return None if table is None else curves.curve_table(forest, table, self._index)

    @cached_field
    def survival(self) -> pd.DataFrame | None:
        """In survival, the out-of-bag chances of surviving beyond each time point."""
        return None if (table := self.chf) is None else curves.survival_of(table)

    @cached_field
    def prediction_error(self) -> float:
        """The out-of-bag error rate, Brier score, mean squared error or 1 less the concordance."""
        forest = self._fitted
        if forest.training is None or (values := self._out_of_bag()) is None:
            return float(forest.figures.get("errors", [np.nan])[0])
        if self.treetype == "Survival":
            return 1 - concordance(values, forest.rows.targets, forest.engine == RANGER)
        if values.ndim == 1:
            return float(forest[OutOfBag].scores.errors[-1, 0])
        wrong = 1 - values[np.arange(len(values)), forest.rows.targets.astype(np.intp)]
        wrong = wrong[~np.isnan(wrong)]
        add_up = in_order_sum if forest.engine == RANGER else np.sum
        return float(add_up(wrong * wrong) / len(wrong)) if len(wrong) else np.nan

    @property
    def r_squared(self) -> float | None:
        """In regression, the share of the response's variance explained out of bag."""
        forest = self._fitted
        if self.treetype != "Regression":
            return None
        if forest.training is None:
            return float(forest.figures.get("errors", [np.nan] * 2)[1])
        variance = r_variance(forest.rows.targets) if len(forest.rows) > 1 else 0.0
        return 1 - self.prediction_error / (variance or np.nan)

    @property
    def confusion_matrix(self) -> pd.DataFrame | None:
        """Classification: true classes in rows, and out-of-bag predictions in columns.

        If some rows were never out of bag, a last column, `pd.NA`, counts them.
        """
        forest, counts = self._fitted, self._fitted.figures.get("confusion")
        if forest.treetype != "Classification" or not forest.modes.oob_error:
            return None
        if (table := ScoreFields(forest, test=False).confusion) is not None:
            counts = table.to_numpy()[:, :-1]
            unscored = np.bincount(forest.rows.targets.astype(np.intp)) - counts.sum(axis=1)
            counts = np.column_stack([counts, unscored]) if unscored.any() else counts
        if counts is None:
            return None
        true = pd.Index(forest.schema.classes, name="true")
        predicted = true if counts.shape[1] == len(true) else pd.Index([*true, pd.NA], object)
        return pd.DataFrame(counts.astype(np.int64), true, predicted.rename("predicted"))

    @property
    def variable_importance(self) -> pd.Series | None:
        """The measure that `importance` asked for."""
        if (values := self._fitted.figures.get("importance")) is None:
            return None
        return pd.Series(values, self._fitted.schema.names, name="importance", copy=True)

    @cached_field
    def variable_importance_local(self) -> pd.DataFrame | None:
        """Permutation importance for each row: rows by predictors."""
        if (table := self._fitted.figures.get("local_importance")) is None:
            return None
        return pd.DataFrame(table, self._index, self._fitted.schema.names, copy=True)

    @cached_field
    def inbag_counts(self) -> Ints | None:
        """How often each tree's bag drew each row: trees by rows, as `inbag` takes them.

        The array is read-only.
        """
        return self._fitted.bags

    @property
    def forest(self) -> RangerForestSummary | None:
        """A summary of the trees, if they were kept."""
        schema = self._fitted.schema
        if KeptTrees not in self._fitted.results:
            return None
        return RangerForestSummary(
            num_trees=self.num_trees,
            treetype=self.treetype,
            independent_variable_names=schema.names,
            is_ordered=(schema.n_levels == 0).tolist(),
            covariate_levels={each.name: list(each.levels) or None for each in schema.predictors},
            levels=list(schema.classes) or None,
        )

    @named_arguments
    @on_any_data
    def predict(
        self,
        data: Any = None,
        predict_all: bool = False,
        num_trees: int | None = None,
        type: str = "response",
        se_method: str = "infjack",
        quantiles: Any = (0.1, 0.5, 0.9),
        what: Callable[[Floats], Any] | None = None,
        seed: int | None = None,
        num_threads: int | None = None,
        verbose: bool = True,
    ) -> RangerPrediction:
        """Predict the rows of `data`. The result has them as `predictions`, on the data's index.

        Args:
            data: A DataFrame, array or dict. Without it, quantiles are out of bag.
            predict_all: Whether to give each tree's predictions instead of the forest's.
            num_trees: How many of the trees to use, from the first. All by default.
            type: "response"; "se", which adds standard errors as `se`; "quantiles"; or
                "terminalNodes" for each row's leaf in each tree, numbered as by `treeInfo`.
                In survival, "response" gives `survival` and `chf`, and "risk" the risk scores.
            se_method: "infjack" for the infinitesimal jackknife, or "jack" for the jackknife.
            quantiles: The probabilities of the quantiles.
            what: A function that takes the place of the quantiles. For each row it is given
                `num_trees` values that stand for the response's distribution there.
            seed: It draws the winners of tied votes as in R, if the forest has R's digits. Without
                it, the seed comes from R's stream after `set_seed`. With neither, a tie goes to
                the first class.
            num_threads: The most threads to use. Every core by default.
            verbose: Accepted for R's sake. Predicting prints nothing.

        >>> from pyrandomforest import load_dataset, ranger
        >>> Boston = load_dataset("Boston")
        >>> fit = ranger("medv ~ .", Boston, num_trees=50, quantreg=True, seed=1)
        >>> fit.predict(Boston.head(), type="quantiles").predictions.columns.tolist()
        ['quantile= 0.1', 'quantile= 0.5', 'quantile= 0.9']
        """
        times = self.unique_death_times
        own_types = ["se", "quantiles"] if times is None else ["risk"]
        kind = choice("type", type, ["response", "terminalNodes", *own_types])
        each_tree = flag("predict_all", predict_all)
        method = choice("se_method", se_method, ["infjack", "jack"])
        require_trees(forest := self._fitted)
        if num_trees is not None:
            forest = first_trees(forest, whole_number("num_trees", num_trees, most=forest.n_trees))
        if data is None and kind != "quantiles":
            field = "predictions" if times is None else "risk" if kind == "risk" else "survival"
            raise ValueError(f"predict needs data. The out-of-bag predictions are fit.{field}.")
        if data is None:
            x, index = None, self._index
        else:
            x, index = forest.schema.encode(data, "data", compact=True)
            warn_of_unpredicted_rows(forest.schema, x, index, "data")
        if forest.params.shuffled_copies:
            warn(
                'With a seed, importance="impurity_corrected" lets the trees split on shuffled '
                "columns, as in R, so they predict worse. To predict, fit another forest."
            )
        if kind == "quantiles":  # Here ranger draws for new rows whatever the seed, and else never.
            seed = 0 if x is None else None
        execution, se = read_seeding(seed, num_threads), None
        n_jobs, sizes = execution.n_jobs, (forest.n_trees, len(forest.schema.names), len(index))
        if x is not None and times is not None and kind == "response":
            chf = hazards(forest, x, index, each_tree, n_jobs)
            survival = curves.survival_of(chf)
            return RangerPrediction(None, *sizes, "Survival", None, times, chf, survival)
        if x is None or kind == "quantiles":
            result = quantile_table(forest, x, index, read_probabilities(quantiles), what, n_jobs)
        elif kind == "terminalNodes" or (each_tree and kind != "se"):
            result = by_tree(forest, x, index, kind == "terminalNodes", n_jobs)
        else:
            result = labelled(forest, responses(forest, x, execution), index)
        if x is not None and kind == "se":
            # Outside R's stream, a fixed one makes the same call give the same result.
            with stream() if is_seeded() else nullcontext(Stream(1)) as source:
                errors = standard_errors(forest, x, method, source, n_jobs)
            se = labelled(forest, errors if forest.n_classes else errors[:, 0], index)
            se = se if forest.n_classes else se.rename("se")
        return RangerPrediction(result, *sizes, self.treetype, se, times)

    def __repr__(self) -> str:
        entries: list[tuple[str, object]] = [
            ("Type", self.treetype),
            ("Number of trees", self.num_trees),
            ("Sample size", self.num_samples),
            ("Number of independent variables", self.num_independent_variables),
            ("Mtry", self.mtry),
            ("Target node size", self.min_node_size),
            ("Variable importance mode", self.importance_mode),
            ("Splitrule", self.splitrule),
        ]
        if (times := self.unique_death_times) is not None:
            entries.append(("Number of unique death times", len(times)))
        if self.num_random_splits:
            entries.append(("Number of random splits", self.num_random_splits))
        error = self.prediction_error
        if self.treetype == "Classification":
            entries.append(("OOB prediction error", f"{100 * error:.2f} %".replace("nan", "NaN")))
        else:
            loss = {"Regression": "MSE", "Survival": "1-C"}.get(self.treetype, "Brier s.")
            entries.append((f"OOB prediction error ({loss})", format_number(error)))
        if self.r_squared is not None:
            entries.append(("R squared (OOB)", format_number(self.r_squared)))
        return printout(f"Ranger result\n\nCall:\n {self.call} \n", entries)

    def _without_rows(self) -> Self:
        require_trees(self._fitted)
        errors = [self.prediction_error, np.nan if self.r_squared is None else self.r_squared]
        totals = {
            "importance": self.variable_importance,
            "permutations": self._fitted.figures.get("permutations"),
            "errors": errors,
            "confusion": self.confusion_matrix,
        }
        figures = {name: np.array(each, float) for name, each in totals.items() if each is not None}
        forest = cast(RangerForest, without_rows(self._fitted))
        return self.__class__(dataclasses.replace(forest, figures=figures))

    def _write(self, state: State) -> None:
        write_ranger(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_ranger(state))


register_model(Ranger, lambda fit: RangerModel(fit, fit._fitted))


@named_arguments
def predictions(x: Ranger | RangerPrediction) -> Any:
    """Return the field `predictions` of a ranger prediction, or a forest's out-of-bag ones.

    In survival it is the field `survival`.

    Args:
        x: A result of `predict` on a ranger forest, or the forest itself.

    >>> from pyrandomforest import load_dataset, predict, ranger
    >>> iris = load_dataset("iris")
    >>> fit = ranger("Species ~ .", iris, num_trees=50, random_state=1)
    >>> predictions(predict(fit, iris.iloc[[0, 100]])).tolist()
    ['setosa', 'virginica']
    """
    if not isinstance(x, Ranger | RangerPrediction):
        raise TypeError(
            f"x must be a result of ranger(), or of predict() on one, not {type(x).__name__}. "
            "For other models, predict() itself returns the predictions."
        )
    found = x.survival if x.predictions is None else x.predictions
    if found is None:
        raise ValueError(
            "This forest has no out-of-bag predictions. Fit it with oob_error=True, and do not "
            "save it with keep_rows=False. A grown survival forest also needs write_forest=True."
        )
    return found


@named_arguments
def timepoints(x: Ranger | RangerPrediction) -> Floats:
    """Return the times at which a survival forest, or its prediction, gives the curves.

    Args:
        x: A survival forest from `ranger`, or a result of `predict` on one.

    >>> from pyrandomforest import load_dataset, ranger
    >>> fit = ranger("Surv(time, status) ~ .", load_dataset("veteran"), 50, time_interest=3)
    >>> timepoints(fit).tolist()
    [1.0, 95.0, 999.0]
    """
    if not isinstance(x, Ranger | RangerPrediction) or x.unique_death_times is None:
        raise TypeError("x must be a survival forest from ranger(), or its prediction.")
    return x.unique_death_times


def ranger_forest_of(fit: object, argument: str) -> RangerForest:
    """Return what a ranger forest holds. A `train` fit stands for its final model."""
    forest = model_of(fit).forest if is_model(fit) else None
    if not isinstance(forest, RangerForest):
        raise TypeError(f"{argument} must be a result of ranger(), not {type(fit).__name__}.")
    return forest


def _split_values(tree: Trees, n_levels: np.ndarray) -> Any:
    """Return the thresholds or, if a factor is split by sets, text with the codes that go right."""
    columns = tree.nodes["column"]
    values = np.where(columns == LEAF, np.nan, tree.nodes["threshold"])
    by_sets = np.flatnonzero(np.append(n_levels, 0)[columns])
    if not len(by_sets):
        return values
    texts = [None if np.isnan(value) else format_number(value, 15) for value in values]
    for node in by_sets:
        goes_left = read_sets(tree, np.array([node]), int(n_levels[columns[node]]))[0]
        texts[node] = ",".join(map(str, np.flatnonzero(~goes_left) + 1))
    return texts


@named_arguments
def treeInfo(object: Ranger, tree: int = 1) -> pd.DataFrame:
    """Return a tree of a ranger forest, with a row for each node.

    As in R, trees count from 1, and nodes and predictors from 0. A value up to `splitval` goes
    left. For a factor that is split into sets, `splitval` lists the levels that go right, from 1.

    Args:
        object: A forest from `ranger`.
        tree: The number of the tree.

    >>> from pyrandomforest import load_dataset, ranger
    >>> fit = ranger("Species ~ .", load_dataset("iris"), num_trees=50, max_depth=1, seed=1)
    >>> treeInfo(fit, 1).terminal.tolist()
    [False, True, True]
    """
    require_trees(forest := ranger_forest_of(object, "object"))
    forest_without_preprocessing(object, "object")
    number = whole_number("tree", tree, most=forest.n_trees)
    own = take(forest[KeptTrees].trees, number - 1, number)
    columns, left = own.nodes["column"], own.nodes["left"]
    terminal, nodes = columns == LEAF, np.arange(len(columns), dtype=np.int32)

    def of_splits(values: np.ndarray) -> pd.Series:
        return pd.Series(values, dtype="Int64").mask(terminal)

    table = {
        "nodeID": nodes.astype(np.int64),
        "leftChild": of_splits(left),
        "rightChild": of_splits(left + 1),
        "splitvarID": of_splits(columns),
        "splitvarName": np.array([*forest.schema.names, None], "O")[columns],
        "splitval": _split_values(own, forest.schema.n_levels),
        "terminal": terminal,
    }
    has_value = terminal | (forest.modes.node_stats and not forest.n_classes)
    leaves = np.where(has_value, nodes, NO_LEAF)[None]
    if forest.params.class_shares:
        for code, label in enumerate(forest.schema.classes):
            table[f"pred.{label}"] = leaf_values(own, leaves, code)[0]
    elif forest.treetype != "Survival":
        values, index = leaf_values(own, leaves)[0], pd.RangeIndex(len(nodes))
        table["prediction"] = labelled(forest, values, index)
    if forest.modes.node_stats:
        table["numSamples"] = own.n_node_samples.astype(np.int64)
    return pd.DataFrame(table)
