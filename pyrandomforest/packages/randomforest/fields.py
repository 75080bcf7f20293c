"""R's result fields, made from a forest's totals when first read."""

from dataclasses import fields

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.fields import RList, cached_field, record
from pyrandomforest.data import Label, TrainingSet
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.accumulators.errors import Means, OutOfBag, TestErrors, VoteTotals
from pyrandomforest.engine.accumulators.importance import LocalImportance
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.model.forest import forest_importance, outcome_of
from pyrandomforest.rbase.arithmetic import r_variance
from pyrandomforest.storage.state import StoredFit
from pyrandomforest.trees.totals import NO_CLASS


def tree_numbers(ntree: int) -> pd.RangeIndex:
    return pd.RangeIndex(1, ntree + 1)


def _variance(y: Floats) -> float:
    """Return R's var(y) * (n - 1) / n."""
    return r_variance(y) * (len(y) - 1) / len(y) if len(y) > 1 else 0.0


class ScoreFields(RList):
    """The fields that a forest has for its out-of-bag rows, and `rf.test` has for `xtest`."""

    def __init__(self, forest: Forest, test: bool) -> None:
        self._fitted, self._is_test = forest, test
        result = forest.get(TestErrors) if test else forest.get(OutOfBag)
        self._scores = None if result is None else result.scores
        self._summary = result.summary if isinstance(result, TestErrors) else None

    @property
    def _rows(self) -> TrainingSet:
        rows = self._fitted.test_set if self._is_test else self._fitted.training
        assert rows is not None
        return rows

    def _scored(self, task: Task) -> VoteTotals | Means | None:
        """Return the totals, if the forest has this task and they were compared with a truth."""
        if self._fitted.task != task or self._scores is None:
            return None
        return self._scores if self._rows.y is not None or self._summary is not None else None

    @cached_field
    def predicted(self) -> pd.Series | None:
        """Each row's out-of-bag prediction, as a Series on the data's index.

        It is missing for a row that was never out of bag.
        """
        if self._scores is None or self._fitted.task == Task.UNSUPERVISED:
            return None
        values = self._scores.predictions(self._fitted.bias_correction)
        return outcome_of(self._fitted).as_series(values, self._rows.index, "predicted")

    @cached_field
    def mse(self) -> Floats | None:
        """In regression, an array of the mean squared error after each tree."""
        scores = self._scored(Task.REGRESSION)
        return None if scores is None else scores.errors[:, 0].copy()

    @cached_field
    def rsq(self) -> Floats | None:
        """In regression, the share of the response's variance explained after each tree."""
        if (scores := self._scored(Task.REGRESSION)) is None:
            return None
        if (y := self._rows.y) is not None:
            variance = _variance(y[scores.times > 0] if self._is_test else scores.y)
        else:
            variance = np.asarray(self._summary).item()
        return 1 - scores.errors[:, 0] / (variance or np.nan)

    @cached_field
    def err_rate(self) -> pd.DataFrame | None:
        """In classification, a DataFrame of the error rates after each tree.

        Its rows count the trees from 1. The column `OOB` has the overall rate, and each class has a
        column of its own.
        """
        if (scores := self._scored(Task.CLASSIFICATION)) is None:
            return None
        names = ["Test" if self._is_test else "OOB", *self._fitted.schema.classes]
        return pd.DataFrame(scores.errors, tree_numbers(self._fitted.n_trees), names, copy=True)

    @cached_field
    def confusion(self) -> pd.DataFrame | None:
        """In classification, a DataFrame that counts the rows by true and predicted class.

        The true classes are in rows. The last column, `class.error`, is each one's error rate.
        """
        if (scores := self._scored(Task.CLASSIFICATION)) is None:
            return None
        y, classes = self._rows.y, list(self._fitted.schema.classes)
        assert isinstance(scores, VoteTotals)
        voted = scores.winners != NO_CLASS
        counts = np.zeros((len(classes), len(classes)), np.int64)
        if y is not None:
            np.add.at(counts, (y[voted].astype(int), scores.winners[voted]), 1)
        else:
            counts[:] = np.asarray(self._summary)
        table = pd.DataFrame(counts, classes, pd.Index(classes, dtype=object))
        with np.errstate(invalid="ignore"):
            errors = 1 - counts.diagonal() / counts.sum(axis=1)
        table.insert(len(classes), "class.error", errors, allow_duplicates=True)
        return table

    @cached_field
    def votes(self) -> pd.DataFrame | None:
        """A DataFrame of each row's out-of-bag votes, with a column for each class.

        They are shares, or counts if the fit had `norm_votes=False`.
        """
        if not isinstance(self._scores, VoteTotals):
            return None
        index, classes = self._rows.index, list(self._fitted.schema.class_labels)
        table = self._scores.shares() if self._fitted.options.norm_votes else self._scores.votes
        return pd.DataFrame(table[: len(index)], index, classes, copy=True)

    @cached_field
    def proximity(self) -> Floats | None:
        """How often two rows fall in the same leaf, as a read-only `(n_rows, n_rows)` array."""
        if (tables := self._fitted.get(Proximity)) is None:
            return None
        return tables.test_table if self._is_test else tables.table


@record
class TestResults(RList):
    """The results for `xtest`, which a forest has as `rf.test`. The errors need `ytest`.

    It holds these results alone, so a pickle of it has no predictors.
    """

    __test__ = False

    confusion: pd.DataFrame | None
    """The counts of test rows by true class, in rows, and predicted class, in columns."""
    err_rate: pd.DataFrame | None
    """The error rates after each tree: overall in the column `Test`, and then by class."""
    mse: Floats | None
    """In regression, the mean squared error after each tree."""
    predicted: pd.Series | None
    """Each test row's prediction."""
    proximity: Floats | None
    """Each test row's proximity to the test rows, and then to the training rows."""
    rsq: Floats | None
    """In regression, the share of the response's variance explained after each tree."""
    votes: pd.DataFrame | None
    """Each test row's votes, with a column for each class."""

    def __repr__(self) -> str:
        present = (name for name, value in vars(self).items() if value is not None)
        return f"<results for xtest: {', '.join(present)}>"


@record
class ForestSummary(RList):
    """What `rf.forest` says of the kept trees. `getTree` gives their nodes."""

    ntree: int
    """The number of trees."""
    ndbigtree: Longs
    """The number of nodes in each tree."""
    nrnodes: int
    """The number of nodes in the largest tree."""
    ncat: pd.Series
    """Each predictor's number of levels, or 1 if it is split by its order."""
    xlevels: dict[Label, list[Label] | None]
    """Each predictor's levels, or None if it has none."""
    cutoff: Floats | None
    """In classification, the classes' cutoffs."""


class ForestFields(ScoreFields, StoredFit[Forest]):
    """R's fields. One that R leaves NULL is None."""

    def __init__(self, forest: Forest) -> None:
        super().__init__(forest, test=False)
        self._test = ScoreFields(forest, test=True)

    @property
    def type(self) -> str:
        """One of "regression", "classification" and "unsupervised"."""
        return self._fitted.task.value

    @property
    def engine(self) -> str:
        """Either "R", for a forest grown on R's stream, or "parallel"."""
        return self._fitted.engine

    @property
    def ntree(self) -> int:
        """The number of trees."""
        return self._fitted.n_trees

    @property
    def mtry(self) -> int:
        """The number of predictors tried at each split."""
        return self._fitted.params.mtry

    @property
    def classes(self) -> list[Label] | None:
        """The labels of the classes, in order. It is None in regression."""
        return list(self._fitted.schema.class_labels) or None

    @cached_field
    def y(self) -> pd.Series | None:
        """The training response, as a Series on the data's index."""
        schema, scores = self._fitted.schema, self._scores
        if schema.response is None or scores is None or self._rows.y is None:
            return None
        name, rows = schema.response.name, self._rows
        if schema.classes:
            return outcome_of(self._fitted).as_series(rows.targets, rows.index, name)
        return pd.Series(rows.y, rows.index, name=name, copy=True)

    @cached_field
    def oob_times(self) -> Ints | None:
        """An array of how many trees had each row out of bag."""
        scores = self._scores
        return None if scores is None else scores.times[: len(self._rows)].copy()

    @cached_field
    def inbag(self) -> Ints | None:
        """With `keep_inbag`, how often each bag drew each row, as read-only `(n_rows, n_trees)`."""
        bags = self._fitted.get(InBag)
        return None if bags is None else bags.counts.T[: len(self._rows)]

    @cached_field
    def importance(self) -> pd.DataFrame:
        """A DataFrame of importance measures, with a row for each predictor.

        Its last column is how much the splits on the predictor reduced impurity. With
        `importance=True`, permutation importance comes before it. Nothing here is scaled, whereas
        the function `importance` divides by `importanceSD`.
        """
        return forest_importance(self._fitted).values

    @cached_field
    def importanceSD(self) -> pd.DataFrame | None:
        """A DataFrame of how much each permutation importance varies with the trees' randomness.

        It says nothing of how they would vary on new data, so it is no basis for an interval or a
        test.
        """
        return forest_importance(self._fitted).spreads

    @cached_field
    def localImportance(self) -> pd.DataFrame | None:
        """With `localImp`, a DataFrame of permutation importance: predictors by rows."""
        local, scores = self._fitted.get(LocalImportance), self._scores
        if local is None or scores is None:
            return None
        with np.errstate(invalid="ignore"):
            table = (local.totals / scores.times)[:, : len(self._rows)]
        return pd.DataFrame(table, self._fitted.schema.names, self._rows.index)

    @property
    def coefs(self) -> Floats | None:
        """With `corr_bias`, the intercept and slope of the correction."""
        is_corrected = self._fitted.options.corr_bias
        return np.array(self._fitted.bias_correction) if is_corrected else None

    @property
    def test(self) -> TestResults | None:
        """The results for `xtest`, as `TestResults`."""
        if self._fitted.test_set is None:
            return None
        return TestResults(*(getattr(self._test, field.name) for field in fields(TestResults)))

    @property
    def forest(self) -> ForestSummary | None:
        """A `ForestSummary` of the trees, if they were kept."""
        forest, schema = self._fitted, self._fitted.schema
        if KeptTrees not in forest.results:
            return None
        sizes = np.diff(forest[KeptTrees].trees.starts)
        cutoff = forest.options.cutoff.copy()
        cutoff.flags.writeable = False  # Changing it in place would change no prediction.
        return ForestSummary(
            ntree=forest.n_trees,
            ndbigtree=sizes,
            nrnodes=int(sizes.max()),
            ncat=pd.Series(np.maximum(schema.n_levels, 1), schema.names),
            xlevels={column.name: list(column.levels) or None for column in schema.predictors},
            cutoff=cutoff if forest.n_classes else None,
        )
