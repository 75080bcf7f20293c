"""`missForest`: filling a table by predicting each column from the others with a forest."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, flag, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.fields import records_call
from pyrandomforest._util.messages import listing, progress, quietly
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema, TrainingSet, Variable, as_frame, by_label, read_training
from pyrandomforest.data.columns.column import Column, read_column
from pyrandomforest.data.columns.labels import match_labels
from pyrandomforest.data.columns.missing import like_container, rough_value
from pyrandomforest.data.columns.tables import align, has_row_labels
from pyrandomforest.data.schema import SCHEMA
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.checks import is_constant
from pyrandomforest.engine.forest import MAX_TREES, Forest
from pyrandomforest.engine.growers.params import MAX_DRAWS
from pyrandomforest.engine.refits import Refits
from pyrandomforest.engine.settings import read_execution, read_mtry
from pyrandomforest.engine.storage import read_forest, without_rows, write_forest
from pyrandomforest.impute.rf_impute import with_fills
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.storage.records import FINITE, Array, Labels, List, Record, Table, Value
from pyrandomforest.storage.state import State, StoredFit, parsing, require

MAX_ROUNDS = 1000
_BY_COLUMN = ("classwt", "cutoff", "sampsize")
_SETTINGS = {"ntree", "mtry", "replace", "nodesize", "maxnodes", "min_bucket", *_BY_COLUMN}


class Round(NamedTuple):
    """The outcome of one pass over the incomplete columns."""

    number: int
    x: Floats
    """The filled table, `(n_columns, n_rows)`."""
    forests: dict[int, Forest | None]
    """By column, in the order of the pass. None where there was nothing to learn."""
    errors: Floats
    """Each column's out-of-bag error, `(n_columns,)`, which is NaN for a complete one."""
    changes: Floats
    """How far the numbers moved, and the share of the labels that changed, `(2,)`."""


@dataclass(frozen=True)
class ColumnForests:
    """How to grow the forest of any column. Tables are `(n_columns, n_rows)`."""

    variables: tuple[Variable, ...]
    arguments: Sequence[Mapping[str, Any]]
    """For each column, the arguments of `randomForest`, and perhaps a `min_bucket`."""
    seed: int
    n_jobs: int

    def grow(self, x: Floats, column: int, rows: Longs, round_: int) -> tuple[Forest | None, float]:
        """Fit a column on these rows. Return the forest, if any, and its out-of-bag error."""
        target, others, y = self.variables[column], np.delete(x, column, axis=0), x[column]
        if is_constant(y[rows]) or is_constant(others[:, rows]).all():
            commonest = np.unique(y[rows], return_counts=True)[1].max() / len(rows)
            return None, float(1 - commonest if target.levels else np.var(y[rows]))
        response = Variable(target.name, "factor" if target.levels else "number", target.levels)
        schema = Schema(self.variables[:column] + self.variables[column + 1 :], response)
        table = TrainingSet.of(schema, others, y - bool(target.levels), pd.RangeIndex(len(y)))
        seed = np.random.SeedSequence([self.seed, round_, column]).generate_state(1, np.uint64)
        arguments = self.arguments[column]
        leaf_size = int(number("nodesize", arguments.get("min_bucket", 1), 0, MAX_DRAWS)) or 1
        refits = Refits(table, arguments, {"min_bucket": leaf_size})
        with quietly():
            forest = refits.fit(rows, random_state=int(seed[0]), n_jobs=self.n_jobs)
        return without_rows(forest), float(forest[OutOfBag].scores.errors[-1, 0])

    def refill(self, x: Floats, column: int, rows: Bools, forest: Forest | None) -> None:
        """Replace a column's values in these rows by its forest's predictions."""
        if forest is None:
            return
        others = np.ascontiguousarray(np.delete(x[:, rows], column, axis=0))
        predicted = ForestModel(None, forest).ensemble().predicted(others, self.n_jobs)
        if levels := self.variables[column].levels:
            predicted = np.add(match_labels(forest.schema.classes, levels), 1)[predicted]
        x[column, rows] = predicted

    def rounds(self, x: Floats, missing: Bools, order: Sequence[int]) -> Iterator[Round]:
        """Yield pass after pass, from a table whose missing cells have been roughly filled."""
        labelled = is_labelled(self.variables)
        for round_ in itertools.count(1):
            before, x = x, x.copy()
            forests, errors = {}, np.full(len(x), np.nan)
            for column in order:
                known = np.flatnonzero(~missing[column])
                forests[column], errors[column] = self.grow(x, column, known, round_)
                self.refill(x, column, missing[column], forests[column])
            # Exact sums keep the number of rounds the same on every processor.
            moved = math.fsum(np.square((x - before)[missing & ~labelled[:, None]]))
            size = math.fsum(np.square(x[~labelled]).ravel())
            relabelled = (x != before)[labelled]
            changes = [moved / (size or 1), relabelled.sum() / (relabelled.size or 1)]
            yield Round(round_, x, forests, errors, np.array(changes))


def is_labelled(variables: Sequence[Variable]) -> Bools:
    return np.array([bool(variable.levels) for variable in variables])


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else math.nan


def _error_figures(labelled: Bools, mse: float, numbers: Floats, wrong_share: float) -> pd.Series:
    """Return NRMSE, the error relative to the numbers' spread, and PFC, the share of wrong labels.

    Each is left out if the table has no column of its kind.
    """
    variance = float(np.var(numbers, ddof=1)) if numbers.size > 1 else 0.0
    nrmse = math.sqrt(mse / variance) if variance else math.nan if mse else 0.0
    return pd.Series({"NRMSE": nrmse, "PFC": wrong_share})[[not labelled.all(), labelled.any()]]


def estimated_error(errors: Floats, labelled: Bools, x: Floats, missing: Bools) -> pd.Series:
    """Pool the incomplete columns' out-of-bag errors, against the variance of their numbers."""
    incomplete = missing.any(axis=1)
    numbers, labels = incomplete & ~labelled, incomplete & labelled
    observed = x[~missing & numbers[:, None]]
    return _error_figures(labelled, _mean(errors[numbers]), observed, _mean(errors[labels]))


def true_error(truth: Floats, labelled: Bools, x: Floats, missing: Bools) -> pd.Series:
    """Compare the filled cells with their true values."""
    numbers, labels = missing & ~labelled[:, None], missing & labelled[:, None]
    mse = _mean(np.square((x - truth)[numbers]))
    return _error_figures(labelled, mse, truth[numbers], _mean((x != truth)[labels]))


@dataclass
class Imputation:
    """What a `MissForest` holds."""

    schema: Schema
    starts: Floats
    """Each column's median or commonest code, from which its fills start, `(n_columns,)`."""
    arguments: list[dict[str, Any]]
    seed: int
    n_rounds: int
    order: list[int]
    """All the columns, in the order in which a round fills them."""
    forests: dict[int, Forest | None]
    """By column. A complete column's is grown when a new row first needs it."""
    ximp: pd.DataFrame | None
    is_array: bool
    oob_error: pd.Series
    error: pd.Series | None
    call: str = ""

    def forest(self, column: int, method: ColumnForests) -> Forest | None:
        if column not in self.forests:
            x = self.schema.encode(self.ximp).x
            self.forests[column] = method.grow(x, column, np.arange(x.shape[1]), 0)[0]
        return self.forests[column]

    def method(self, n_jobs: int | None) -> ColumnForests:
        variables = self.schema.predictors
        return ColumnForests(variables, self.arguments, self.seed, thread_count(n_jobs))


def filled_table(
    frame: pd.DataFrame, places: Sequence[int], schema: Schema, x: Floats
) -> pd.DataFrame:
    """Return a copy of the table, with its missing cells taken from `x`, `(n_columns, n_rows)`."""
    filled = frame.copy()
    for place, variable, values in zip(places, schema.predictors, x, strict=True):
        series = filled.iloc[:, place].reset_index(drop=True)
        filled.isetitem(place, with_fills(series, variable, values).set_axis(frame.index))
    return filled


class MissForest(StoredFit[Imputation]):
    """A filled table, its estimated error, and the forests that filled it."""

    _kind = "missForest"

    @property
    def ximp(self) -> Any:
        """The filled table, or None after saving with `keep_rows=False`."""
        table = self._fitted.ximp
        if table is None:
            return None
        return table.to_numpy(copy=True) if self._fitted.is_array else table.copy()

    @property
    def OOBerror(self) -> pd.Series:
        """The out-of-bag "NRMSE" of the numbers and "PFC" of the labels, or each column's error.

        Only columns that had missing cells count. Where there is none, the figure is NaN.
        """
        return self._fitted.oob_error.copy()

    @property
    def error(self) -> pd.Series | None:
        """The true "NRMSE" and "PFC" of the filled cells, if `xtrue` was given."""
        return None if self._fitted.error is None else self._fitted.error.copy()

    @named_arguments
    def predict(self, newdata: Any = None, *, n_jobs: int | None = None) -> Any:
        """Return new rows with their missing cells filled. No row affects another's fills.

        >>> from pyrandomforest import load_dataset, missForest
        >>> air = load_dataset("airquality")
        >>> fit = missForest(air.head(100), ntree=20, random_state=1)
        >>> int(air.tail(53).isna().sum().sum()), int(fit.predict(air.tail(53)).isna().sum().sum())
        (6, 0)
        """
        fitted, schema = self._fitted, self._fitted.schema
        if newdata is None:
            if fitted.ximp is None:
                raise ValueError("This fit was saved without its rows. Pass newdata.")
            return self.ximp
        located, method = schema.locate(newdata, "newdata"), fitted.method(n_jobs)
        x = schema.encode_located(located, "newdata").x
        missing = np.isnan(x)
        np.copyto(x, fitted.starts[:, None], where=missing)
        needed = [column for column in fitted.order if missing[column].any()]
        for _ in range(fitted.n_rounds):
            for column in needed:
                method.refill(x, column, missing[column], fitted.forest(column, method))
        places = [located.places[name] for name in schema.inputs]
        table = filled_table(located.frame, places, schema, x)
        return like_container(newdata, table) if np.ndim(newdata) == 2 else table

    def __repr__(self) -> str:
        rounds = f"{self._fitted.n_rounds} round{'s' * (self._fitted.n_rounds != 1)}"
        lines = [self.call, "", f"Out-of-bag error after {rounds}:", self.OOBerror.to_string()]
        if self.error is not None:
            lines += ["", "True error:", self.error.to_string()]
        return "\n".join(lines)

    def _without_rows(self) -> Self:
        fitted, method = self._fitted, self._fitted.method(None)
        forests = {column: fitted.forest(column, method) for column in fitted.order}
        return type(self)(replace(fitted, forests=forests, ximp=None))

    def _write(self, state: State) -> None:
        _STORED.write(state, self._fitted)
        for column, forest in self._fitted.forests.items():
            own = State(keep_rows=False)
            if forest is not None:
                own.put("version", state.version)
                write_forest(forest, own)
            state.put_part(f"forest.{column}", own)

    @classmethod
    def _read(cls, state: State) -> Self:
        fitted = Imputation(**_STORED.read(state), forests={})
        schema, width = fitted.schema, len(fitted.order)
        require(sorted(fitted.order) == list(range(width)), "order is not valid")
        require(len(fitted.arguments) == width, "arguments is not valid")
        require(all(each.expression is None for each in schema.predictors), "a column is a term")
        for variable, start in zip(schema.predictors, fitted.starts.tolist(), strict=True):
            codes = range(1, len(variable.levels) + 1)
            require(not codes or start in codes, "starts is out of range")
        for column in fitted.order:
            if (key := f"forest.{column}") in state:
                fitted.forests[column] = _column_forest(state.part(key), schema, column)
        require(fitted.ximp is not None or len(fitted.forests) == width, "a forest is missing")
        return cls(fitted)


def _column_forest(state: State, schema: Schema, column: int) -> Forest | None:
    """Read one column's stored forest. An empty state means that there was nothing to learn."""
    if not state.header:
        return None
    forest = read_forest(state)
    levels, classes = schema.predictors[column].levels, forest.schema.class_labels
    require(
        np.array_equal(forest.schema.n_levels, np.delete(schema.n_levels, column))
        and bool(levels) == bool(classes)
        and set(forest.schema.classes) <= set(levels),
        "a forest is not its column's",
    )
    return forest


def _parse_arguments(text: str) -> list[dict[str, Any]]:
    with parsing("arguments", ValueError):
        arguments = json.loads(text)
    is_valid = isinstance(arguments, list) and all(
        isinstance(each, dict) and each.keys() <= _SETTINGS for each in arguments
    )
    require(is_valid, "arguments is not valid")
    return arguments


def _stored_series(length: str, **options: Any) -> Record:
    fields = {"values": Array(np.float64, length, key=""), "index": Labels(length)}
    return Record(lambda values, index: pd.Series(values, index), **fields, **options)


_STORED = Record(
    schema=SCHEMA,
    order=List(int, "n_columns"),
    starts=Array(np.float64, "n_columns", within=FINITE),
    arguments=Value(str, dump=json.dumps, load=_parse_arguments),
    seed=Value(int, within=(0, 2**64 - 1)),
    n_rounds=Value(int, within=(1, MAX_ROUNDS)),
    ximp=Table("n_columns", default=None),
    is_array=Value(bool),
    oob_error=_stored_series("n_estimates"),
    error=_stored_series("n_errors", default=None),
    call=Value(str),
)


def _read_columns(xmis: Any) -> tuple[pd.DataFrame, Schema, Floats]:
    """Return the table, its variables and its values. True and False become two classes."""
    if isinstance(xmis, str):
        raise TypeError("missForest() takes a table, not a formula. Choose its columns first.")
    frame = as_frame(xmis, "xmis")
    if frame.shape[1] < 2:
        raise ValueError("xmis needs two columns or more, since each is filled from the others.")
    rows = read_training(frame, na_action="na_learn", scope={}, can_learn=True)
    variables, x = list(rows.schema.predictors), rows.x.copy()
    for j, variable in enumerate(variables):
        if not variable.levels and read_column(frame.iloc[:, j], "xmis").kind == "logical":
            variables[j] = Variable(variable.name, "factor", (False, True))
            x[j] += 1
    return frame, replace(rows.schema, predictors=tuple(variables)), x


def _by_column(name: str, given: Any, schema: Schema) -> list[Any]:
    """Read a setting that has an entry for each column, in a list or in a dict by name."""
    if given is None:
        return [None] * len(schema.names)
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in schema.names]:
            raise ValueError(f"{name} names {listing(unknown)}, which xmis lacks.")
        return [given.get(column) for column in schema.names]
    if not is_list_like(given) or len(given) != len(schema.names):
        raise ValueError(f"{name} must be a dict by column, or a list with an entry for each one.")
    return list(given)


def _read_arguments(given: Mapping[str, Any], schema: Schema) -> list[dict[str, Any]]:
    """Return, for each column, `randomForest`'s arguments as plain values that JSON holds."""
    width, sizes = len(schema.names), (5, 1) if given["nodesize"] is None else given["nodesize"]
    if not is_list_like(sizes) or len(sizes) != 2:
        raise ValueError("nodesize must be two numbers: for numeric columns, and for factors.")
    sizes = [number("nodesize", size, 0) for size in sizes]
    mtry = math.isqrt(width) if given["mtry"] is None else read_mtry(given["mtry"], schema)
    common = {
        "ntree": whole_number("ntree", given["ntree"], most=MAX_TREES),
        "mtry": min(mtry, width - 1),
        "replace": flag("replace", given["replace"]),
        "maxnodes": None if given["maxnodes"] is None else number("maxnodes", given["maxnodes"], 2),
    }
    arguments = [common | {"nodesize": sizes[bool(each.levels)]} for each in schema.predictors]
    if choice("backend", given["backend"], ("randomForest", "ranger")) == "ranger":
        arguments = [each | {"min_bucket": each["nodesize"]} for each in arguments]
    for name in _BY_COLUMN:
        values = _by_column(name, given[name], schema)
        for own, variable, value in zip(arguments, schema.predictors, values, strict=True):
            what = f"{name} of {variable.name!r}"
            if value is None or (name != "sampsize" and not variable.levels):
                continue  # R's lists hold a placeholder for each numeric column.
            if variable.levels and is_list_like(value):
                own[name] = by_label(what, value, variable.levels, "classes").tolist()
            else:
                own[name] = number(what, value)
    return arguments


def _read_truth(xtrue: Any, schema: Schema, index: pd.Index | None, n_rows: int) -> Floats:
    truth, labels = schema.encode(xtrue, "xtrue", unseen="missing")
    if len(labels) != n_rows:
        raise ValueError(f"xtrue has {len(labels):,} rows, but xmis has {n_rows:,}.")
    if as_frame(xtrue).isna().any(axis=None):
        raise ValueError("xtrue has missing values. It must be the complete table.")
    if index is not None and has_row_labels(xtrue):
        return truth[:, align(pd.Series(range(n_rows), labels), index, "xtrue").to_numpy()]
    return truth


@named_arguments
@records_call
def missForest(
    xmis: Any,
    maxiter: int = 10,
    ntree: int = 100,
    variablewise: bool = False,
    decreasing: bool = False,
    verbose: bool = False,
    mtry: float | None = None,
    replace: bool = True,
    classwt: Any = None,
    cutoff: Any = None,
    strata: None = None,
    sampsize: Any = None,
    nodesize: Any = None,
    maxnodes: float | None = None,
    xtrue: Any = None,
    parallelize: str = "no",
    num_threads: int | None = None,
    backend: str = "randomForest",
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> MissForest:
    """Fill a table's missing cells, by predicting each column from the others in turn.

    The rounds stop when neither the numbers nor the labels change less than in the round before,
    and that earlier round is returned. The method is Stekhoven and Bühlmann's (2012).

    Args:
        xmis: A DataFrame, array or dict, with numbers, dates, text or factors.
        maxiter: The most rounds.
        ntree: The trees in each forest.
        variablewise: Whether `OOBerror` has each column's mean squared error or error rate.
        decreasing: Whether to start with the column that lacks the most values.
        verbose: Whether to print each round's errors.
        mtry: The columns tried at each split: the square root of their number by default.
        replace: Whether bags are drawn with replacement.
        classwt: For each factor, its classes' priors: a dict by column, or a list.
        cutoff: For each factor, its classes' cutoffs, given like `classwt`.
        strata: It is not ported. To draw by class, give a `sampsize` for each class.
        sampsize: For each column, how many rows a bag draws in all, or from each class. It is given
            like `classwt`.
        nodesize: The largest nodes left unsplit, for numbers and for factors: 5 and 1 by default.
        maxnodes: The most leaves in a tree.
        xtrue: The complete table, if it is known, for the true `error`.
        parallelize: Has no effect, since every forest grows on all the threads.
        num_threads: R's name for `n_jobs`.
        backend: With "ranger", `nodesize` is the smallest leaf, as with that backend in R.
        random_state: A seed. After `set_seed`, one is taken from R's stream.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset
    >>> air = load_dataset("airquality")
    >>> fit = missForest(air, ntree=20, random_state=1)
    >>> int(air.isna().sum().sum()), int(fit.ximp.isna().sum().sum()), list(fit.OOBerror.index)
    (44, 0, ['NRMSE'])
    """
    given = dict(locals())
    if strata is not None:
        raise NotImplementedError("strata is not ported. Give sampsize a number for each class.")
    choice("parallelize", parallelize, ("no", "variables", "forests"))
    maxiter = whole_number("maxiter", maxiter, most=MAX_ROUNDS)
    variablewise, verbose = flag("variablewise", variablewise), flag("verbose", verbose)
    frame, schema, x = _read_columns(xmis)
    variables, arguments = schema.predictors, _read_arguments(given, schema)
    missing, labelled = np.isnan(x), is_labelled(variables)
    index = frame.index if has_row_labels(xmis) else None
    truth = None if xtrue is None else _read_truth(xtrue, schema, index, len(frame))
    columns = [Column(values, each.kind) for values, each in zip(x, variables, strict=True)]
    starts = np.array(list(map(rough_value, columns, schema.names)))
    np.copyto(x, starts[:, None], where=missing)
    order = np.argsort(missing.sum(axis=1), kind="stable").tolist()
    order = order[::-1] if flag("decreasing", decreasing) else order
    execution = read_execution(False, random_state, num_threads if n_jobs is None else n_jobs, None)
    method = ColumnForests(variables, arguments, execution.seed or 0, execution.n_jobs)

    def errors(done: Round) -> tuple[pd.Series, pd.Series | None]:
        known = None if truth is None else true_error(truth, labelled, done.x, missing)
        return estimated_error(done.errors, labelled, done.x, missing), known

    best, rounds = None, method.rounds(x, missing, [j for j in order if missing[j].any()])
    with progress(maxiter, "round", show=not verbose) as report:
        for done in itertools.islice(rounds, maxiter):
            report(done.number)
            if verbose:
                _print_round(done.number, *errors(done))
            if best is not None and not (done.changes < best.changes).any():
                break
            best = done
    assert best is not None
    estimated, known = errors(best)
    fitted = Imputation(
        schema=schema,
        starts=starts,
        arguments=arguments,
        seed=method.seed,
        n_rounds=best.number,
        order=order,
        forests=best.forests,
        ximp=filled_table(frame, range(len(x)), schema, best.x),
        is_array=isinstance(xmis, np.ndarray) and not xmis.dtype.names,
        oob_error=pd.Series(best.errors, frame.columns) if variablewise else estimated,
        error=known,
    )
    return MissForest(fitted)


def _print_round(count: int, estimated: pd.Series, known: pd.Series | None) -> None:
    parts = [f"estimated {name} {value:.4g}" for name, value in estimated.items()]
    parts += [] if known is None else [f"true {name} {value:.4g}" for name, value in known.items()]
    print(f"missForest iteration {count}: {', '.join(parts)}", flush=True)
