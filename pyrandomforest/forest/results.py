"""R's result fields, made from a forest's totals when first read."""

from dataclasses import fields
from functools import cached_property

import numpy as np
import pandas as pd

from pyrandomforest.arithmetic import r_variance
from pyrandomforest.arrays import Floats, Ints, Longs
from pyrandomforest.data import Label, Schema
from pyrandomforest.fields import RList, record
from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.scores import Means, Scores, Votes
from pyrandomforest.forest.settings import class_labels
from pyrandomforest.holding import Holder
from pyrandomforest.trees.votes import NO_CLASS


def class_series(schema: Schema, codes: Ints, index: pd.Index, name: Label) -> pd.Series:
    """Label class codes, with `NO_CLASS` missing."""
    return schema.decode_response(codes, index).rename(name)


def tree_numbers(ntree: int) -> pd.RangeIndex:
    return pd.RangeIndex(1, ntree + 1)


def _variance(y: Floats) -> float:
    """Return R's var(y) * (n - 1) / n."""
    return r_variance(y) * (len(y) - 1) / len(y) if len(y) > 1 else 0.0


class ScoreFields(RList):
    """The fields that a forest has for its out-of-bag rows, and `rf.test` has for `xtest`."""

    def __init__(self, fitted: Fitted, test: bool) -> None:
        self._fitted, self._is_test = fitted, test
        self._scores = fitted.test if test else fitted.oob

    def _judged(self, kind: str) -> Scores | None:
        """Return the totals, if the forest is of this type and they were compared with a truth."""
        if self._fitted.type != kind or self._scores is None:
            return None
        known = self._scores.rows.y is not None or self._fitted.test_summary is not None
        return self._scores if known else None

    @cached_property
    def predicted(self) -> pd.Series | None:
        """Each row's prediction. Missing for a training row that was never out of bag."""
        scores, fitted = self._scores, self._fitted
        if isinstance(scores, Means):
            return pd.Series(scores.predictions(fitted.line), scores.rows.index, name="predicted")
        if isinstance(scores, Votes) and fitted.type == "classification":
            return class_series(fitted.schema, scores.winners, scores.rows.index, "predicted")
        return None

    @cached_property
    def mse(self) -> Floats | None:
        """Regression: the mean squared error after each tree."""
        judged = self._judged("regression")
        return None if judged is None else judged.errors[:, 0].copy()

    @cached_property
    def rsq(self) -> Floats | None:
        """Regression: 1 - `mse` / the response's variance."""
        if (scores := self._judged("regression")) is None:
            return None
        if (y := scores.rows.y) is not None:
            variance = _variance(y[scores.times > 0] if self._is_test else y - self._fitted.center)
        else:
            variance = np.asarray(self._fitted.test_summary).item()
        return 1 - scores.errors[:, 0] / (variance or np.nan)

    @cached_property
    def err_rate(self) -> pd.DataFrame | None:
        """Classification: the error rates after each tree, overall and by class."""
        if (judged := self._judged("classification")) is None:
            return None
        names = ["Test" if self._is_test else "OOB", *self._fitted.schema.classes]
        return pd.DataFrame(judged.errors, tree_numbers(self._fitted.ntree), names, copy=True)

    @cached_property
    def confusion(self) -> pd.DataFrame | None:
        """Classification: true classes in rows, predicted ones in columns, then `class.error`."""
        if (scores := self._judged("classification")) is None:
            return None
        y, classes = scores.rows.y, list(self._fitted.schema.classes)
        assert isinstance(scores, Votes)
        voted = scores.winners != NO_CLASS
        counts = np.zeros((len(classes), len(classes)), np.int64)
        if y is not None:
            np.add.at(counts, (y[voted].astype(int), scores.winners[voted]), 1)
        else:
            counts[:] = np.asarray(self._fitted.test_summary)
        table = pd.DataFrame(counts, classes, pd.Index(classes, dtype=object))
        with np.errstate(invalid="ignore"):
            errors = 1 - counts.diagonal() / counts.sum(axis=1)
        table.insert(len(classes), "class.error", errors, allow_duplicates=True)
        return table

    @cached_property
    def votes(self) -> pd.DataFrame | None:
        """Each row's votes by class: shares, or counts under `norm_votes=False`."""
        if not isinstance(self._scores, Votes):
            return None
        index, classes = self._scores.rows.index, list(class_labels(self._fitted.schema))
        table = self._scores.shares() if self._fitted.norm_votes else self._scores.votes
        return pd.DataFrame(table[: len(index)], index, classes, copy=True)

    @property
    def proximity(self) -> Floats | None:
        """How often two rows share a leaf. For `xtest`: against itself, then the training rows."""
        return self._fitted.test_proximity if self._is_test else self._fitted.proximity


@record
class TestResults(RList):
    """The results for `xtest`. It holds these alone, so a pickle of it has no predictors."""

    __test__ = False

    confusion: pd.DataFrame | None
    err_rate: pd.DataFrame | None
    mse: Floats | None
    predicted: pd.Series | None
    proximity: Floats | None
    rsq: Floats | None
    votes: pd.DataFrame | None

    def __repr__(self) -> str:
        present = (name for name, value in vars(self).items() if value is not None)
        return f"<results for xtest: {', '.join(present)}>"


@record
class ForestSummary(RList):
    """What `rf.forest` says of the kept trees. `getTree` gives their nodes."""

    ntree: int
    ndbigtree: Longs
    nrnodes: int
    ncat: pd.Series
    xlevels: dict[Label, list[Label] | None]
    cutoff: Floats | None


class ForestFields(ScoreFields, Holder[Fitted]):
    """R's fields. One that R leaves NULL is None."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted, test=False)

    @property
    def type(self) -> str:
        """One of "regression", "classification" and "unsupervised"."""
        return self._fitted.type

    @property
    def engine(self) -> str:
        """Either "R", for a forest grown on R's stream, or "parallel"."""
        return self._fitted.engine

    @property
    def ntree(self) -> int:
        return self._fitted.ntree

    @property
    def mtry(self) -> int:
        return self._fitted.mtry

    @property
    def classes(self) -> list[Label] | None:
        return list(class_labels(self._fitted.schema)) or None

    @cached_property
    def y(self) -> pd.Series | None:
        """The training response."""
        schema, scores = self._fitted.schema, self._scores
        if schema.response is None or scores is None or scores.rows.y is None:
            return None
        name, rows = schema.response.name, scores.rows
        if schema.classes:
            return class_series(schema, scores.rows.y.astype(np.int32), rows.index, name)
        return pd.Series(rows.y, rows.index, name=name, copy=True)

    @cached_property
    def oob_times(self) -> Ints | None:
        """How many trees had each row out of bag."""
        scores = self._scores
        return None if scores is None else scores.times[: len(scores.rows.index)].copy()

    @cached_property
    def inbag(self) -> Ints | None:
        """How often each tree's bag drew each row: rows by trees."""
        counts, scores = self._fitted.inbag, self._scores
        if counts is None or scores is None:
            return None
        return counts.T[: len(scores.rows.index)].copy()

    def _permutation_names(self) -> list[Label]:
        return [*self.classes, "MeanDecreaseAccuracy"] if self.classes else ["%IncMSE"]

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The mean permutation figures, if measured, and the purity figure. None is scaled."""
        fitted = self._fitted
        table = fitted.purity[:, None] / fitted.ntree
        names: list[Label] = ["MeanDecreaseGini" if self.classes else "IncNodePurity"]
        if fitted.permutations is not None:
            table = np.hstack([fitted.permutations.mean(), table])
            names = self._permutation_names() + names
        return pd.DataFrame(table, fitted.schema.names, names)

    @cached_property
    def importanceSD(self) -> pd.DataFrame | None:
        """The standard errors of the permutation figures."""
        totals, columns = self._fitted.permutations, self._fitted.schema.names
        if totals is None:
            return None
        return pd.DataFrame(totals.standard_error(), columns, self._permutation_names())

    @cached_property
    def localImportance(self) -> pd.DataFrame | None:
        """Permutation importance for each row: columns by rows."""
        totals, scores = self._fitted.local, self._scores
        if totals is None or scores is None:
            return None
        with np.errstate(invalid="ignore"):
            table = (totals / scores.times)[:, : len(scores.rows.index)]
        return pd.DataFrame(table, self._fitted.schema.names, scores.rows.index)

    @property
    def coefs(self) -> Floats | None:
        """The intercept and slope of the bias correction."""
        return None if self._fitted.line is None else self._fitted.line.copy()

    @cached_property
    def test(self) -> TestResults | None:
        """The results for `xtest`."""
        if self._fitted.test is None:
            return None
        scores = ScoreFields(self._fitted, test=True)
        return TestResults(*(getattr(scores, field.name) for field in fields(TestResults)))

    @cached_property
    def forest(self) -> ForestSummary | None:
        """A summary of the trees, if they were kept."""
        fitted, schema = self._fitted, self._fitted.schema
        if fitted.trees is None:
            return None
        sizes = np.diff(fitted.trees.starts)
        cutoff = fitted.cutoff.copy()
        cutoff.flags.writeable = False  # Changing it in place would change no prediction.
        return ForestSummary(
            ntree=fitted.ntree,
            ndbigtree=sizes,
            nrnodes=int(sizes.max()),
            ncat=pd.Series(np.maximum(schema.level_counts, 1), schema.names),
            xlevels={column.name: list(column.levels) or None for column in schema.predictors},
            cutoff=cutoff if fitted.classes else None,
        )
