"""What a forest says of its training rows: margins, outliers, prototypes and coordinates."""

from dataclasses import field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numba import uint64

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, as_frame, match_labels
from pyrandomforest.data.columns.column import as_factor, as_numbers, drop_unused, read_column
from pyrandomforest.data.columns.missing import median, rough_value
from pyrandomforest.data.columns.tables import align, column_names, has_index, read_vector
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.data.variables import describe
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.rbase.arithmetic import r_mean, r_row_sums
from pyrandomforest.rbase.random import is_seeded, stream


class ByClass(pd.Series):
    """A figure for each row that `plot` can draw, since it also has their classes, `observed`."""

    _metadata = [*pd.Series._metadata, "observed"]  # noqa: RUF012
    observed: pd.Categorical

    def of_groups(self, groups: Longs, labels: tuple[Label, ...]) -> Self:
        self.observed = pd.Categorical.from_codes(groups, list(labels))
        return self


def read_groups(
    values: Any, argument: str, rows: int, index: pd.Index | None
) -> tuple[Longs, tuple[Label, ...]]:
    """Return each row's group from 0, and the groups' labels. `index` has any row labels."""
    column = drop_unused(as_factor(read_vector(values, argument, index)))
    if len(column.values) != rows:
        raise ValueError(f"{argument} has {len(column.values):,} values for {rows:,} rows.")
    if missing := np.count_nonzero(np.isnan(column.values)):
        raise ValueError(f"{argument} is missing in {missing:,} rows. Each needs a class.")
    return column.values.astype(np.int64) - 1, column.levels


def read_proximity(value: Any, argument: str) -> tuple[Floats, pd.Index | None]:
    """Return a square matrix, which may be the caller's memory, and any labels of its rows."""
    if isinstance(value, RandomForest):
        if value.proximity is None:
            raise ValueError("This forest has no proximities. Fit it with proximity=True.")
        return value.proximity, value._fitted.rows.index
    if value is None:
        raise ValueError(f"{argument} is None. For proximities, fit with proximity=True.")
    try:
        matrix = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"{argument} must be a randomForest fit or a proximity matrix, not "
            f"{type(value).__name__}."
        ) from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(
            f"{argument} must be a square matrix of proximities, not of shape {matrix.shape}."
        )
    if not np.isfinite([matrix.min(), matrix.max()]).all():
        raise ValueError(f"{argument} has missing or infinite proximities. Leave those rows out.")
    return matrix, value.index if isinstance(value, pd.DataFrame) else None


class Margin(ByClass):
    """The Series that `margin` returns."""


def _forest_votes(rf: RandomForest) -> tuple[pd.DataFrame, pd.Series]:
    if rf.type != "classification":
        remedy = HOW_TO_CLASSIFY if rf.type == "regression" else "Give it a response."
        raise ValueError(f"A margin is for classification, and this forest is {rf.type}. {remedy}")
    if rf.votes is None or rf.y is None:
        raise ValueError(
            "This forest has no out-of-bag votes, as after combining forests that grew on "
            'different rows. Use margin(predict(rf, newdata, type="prob"), observed).'
        )
    return rf.votes, rf.y


def _shares(table: pd.DataFrame) -> np.ndarray:
    """Return a new array of shares. A row without votes is NaN."""
    if table.shape[1] < 2 or any(dtype.kind not in "iuf" for dtype in table.dtypes):
        raise TypeError(
            "x must be a randomForest fit, or a table of votes with a column of numbers for each "
            'class, such as predict(rf, newdata, type="prob").'
        )
    votes = table.to_numpy(np.float64, na_value=np.nan, copy=True)
    if (votes < 0).any() or np.isinf(votes).any():
        raise ValueError("x holds negative or infinite votes. Give counts or probabilities.")
    if (votes > 1).any() or not (votes % 1 > 0).any():
        with np.errstate(invalid="ignore"):
            votes /= votes.sum(axis=1, keepdims=True)
    return votes


@named_arguments
def margin(x: Any, observed: Any = None) -> Margin:
    """Return the true class's share of each row's votes, less the largest other share.

    A positive margin is a correct majority. A row that was never out of bag gets NaN.

    Args:
        x: A classification forest, or a table of votes or probabilities with a column per class.
        observed: With a table, each row's true class.

    >>> margin(pd.DataFrame({"no": [0.75, 0.75], "yes": [0.25, 0.25]}), ["no", "yes"]).tolist()
    [0.5, -0.5]
    """
    if isinstance(x, RandomForest):
        if observed is not None:
            raise TypeError("A forest knows its rows' classes. observed goes with a vote table.")
        x, observed = _forest_votes(x)
    table = as_frame(x, "x")
    shares, classes = _shares(table), column_names(table)
    if observed is None:
        raise TypeError("With a table of votes, margin() needs observed: each row's true class.")
    groups, labels = read_groups(
        observed, "observed", len(table), x.index if has_index(x) else None
    )
    places = np.array(match_labels(labels, classes), int)
    if isinstance(x, np.ndarray) and len(labels) == len(classes):
        places = np.arange(len(labels))  # With no names, the columns are the classes in order.
    if (places < 0).any():
        lacking = [labels[group] for group in np.flatnonzero(places < 0)]
        raise ValueError(
            f"observed holds {listing(lacking)}, but the columns of x are {listing(classes)}."
        )
    true = np.arange(len(table)), places[groups]
    own = shares[true]
    shares[true] = -np.inf
    return Margin(own - shares.max(axis=1), table.index, name="margin").of_groups(groups, labels)


# Each turns a typical deviation into the standard deviation of a normal distribution.
_PER_MEDIAN_DEVIATION = 1.4826
_PER_MEAN_DEVIATION = 1.2533


class Outliers(ByClass):
    """The Series that `outlier` returns."""


@kernel
def _pack_squares(matrix: Floats, rows: Longs, members: Longs, squares: Floats) -> int:
    """Put each row's squared proximities that are not 0 first, and return the most in any row."""
    most = 0
    for place, row in enumerate(rows):
        count = 0
        for member in members:
            proximity = matrix[row, uint64(member)]
            squares[place, uint64(count)] = proximity * proximity
            count += proximity != 0
        most = max(most, count)
    return most


def _closeness(matrix: Floats, members: Longs) -> Floats:
    """Return each member's sum of squared proximities to them all, or 1 in place of 0."""
    sums, step = np.empty(len(members)), 1 + 2**15 // len(members)
    for first in range(0, len(members), step):
        rows = members[first : first + step]
        squares = np.zeros((len(rows), len(members)))
        block = matrix
        if not matrix.flags.carray:  # Each other layout would compile the kernel again.
            block, rows = np.ascontiguousarray(matrix[rows]), np.arange(len(rows))
        most = _pack_squares(block, rows, members, squares)
        sums[first : first + step] = r_row_sums(squares[:, :most])
    return np.where(sums == 0, 1.0, sums)


def _standardised(values: Floats) -> Floats:
    centred = values - median(values)
    spread = _PER_MEDIAN_DEVIATION * median(abs(centred))
    return centred / (spread or _PER_MEAN_DEVIATION * r_mean(abs(centred)) or 1.0)


@named_arguments
def outlier(x: Any, cls: Any = None) -> Outliers:
    """Score how far each row lies from the rest of its class. Above about 10 is worth a look.

    A row's raw score is the number of rows divided by the sum of its squared proximities to its own
    class. The class's median is subtracted from that, and the result is divided by the class's
    median absolute deviation.

    Args:
        x: A forest fitted with `proximity=True`, or a proximity matrix.
        cls: Each row's class. By default a classifier's response, or else one class for all.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> set_seed(1)
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), proximity=True)
    >>> int(outlier(rf).idxmax())
    106
    """
    matrix, index = read_proximity(x, "x")
    if cls is None and isinstance(x, RandomForest) and x.type == "classification":
        cls = x.y
    groups, labels = read_groups(
        ["all"] * len(matrix) if cls is None else cls, "cls", len(matrix), index
    )
    scores = np.empty(len(matrix))
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        scores[members] = _standardised(len(matrix) / _closeness(matrix, members))
    if index is None and isinstance(cls, pd.Series):
        index = cls.index
    return Outliers(scores, index, name="outlier").of_groups(groups, labels)


def _nearest(proximities: Floats, count: int) -> Longs:
    """Return the rows of highest proximity. Of equals, the earlier are taken."""
    least = np.partition(proximities, -count)[-count]
    closer = np.flatnonzero(proximities > least)
    return np.concatenate([closer, np.flatnonzero(proximities == least)[: count - len(closer)]])


def _largest(counts: Longs) -> np.ndarray:
    """Return each class's row of largest count, from `(n_classes, n_rows)`."""
    if not is_seeded():
        return counts.argmax(axis=1)
    from pyrandomforest.engine.growers.r_stream.tie_breaks import draw_largest

    with stream() as source:
        return draw_largest(source, counts.astype(float))


def _typical(series: pd.Series, name: Label, groups: list[Longs]) -> pd.Series:
    """Return each group's median, or its commonest level."""
    column = as_numbers(read_column(series, f"Column {name!r}"), "")
    parts = (column.take(rows) for rows in groups)
    values = [np.nan if np.isnan(part.values).all() else rough_value(part, name) for part in parts]
    return describe(name, column, None).decode(values)


@named_arguments
def classCenter(x: Any, label: Any, prox: Any, nNbr: int | None = None) -> pd.DataFrame:
    """Return a typical row for each class, in the order in which the classes first appear.

    It is the median of the largest group of that class among any one row's nearest neighbours,
    and for a factor their commonest level. After `set_seed`, ties are drawn as R draws them.

    Args:
        x: The columns to describe.
        label: Each row's class.
        prox: The rows' proximity matrix, or a forest that has one.
        nNbr: How many neighbours a row has, itself included. The smallest class's size less 1
            by default.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> iris = load_dataset("iris")
    >>> set_seed(1)
    >>> rf = randomForest("Species ~ .", iris, proximity=True)
    >>> classCenter(iris[["Petal.Length", "Petal.Width"]], iris.Species, rf.proximity)
                Petal.Length  Petal.Width
    setosa              1.50         0.20
    versicolor          4.30         1.30
    virginica           5.55         2.05
    """
    frame, (matrix, index) = as_frame(x, "x"), read_proximity(prox, "prox")
    if len(matrix) != len(frame):
        raise ValueError(f"x has {len(frame):,} rows, but prox is for {len(matrix):,}.")
    if not frame.shape[1]:
        raise ValueError("x has no columns.")
    if has_index(x):
        frame = frame.iloc[align(pd.Series(range(len(frame)), frame.index), index, "x")]
    codes, labels = read_groups(label, "label", len(frame), frame.index if has_index(x) else index)
    groups, appearing = pd.factorize(codes)
    usual = max(1, np.bincount(groups).min() - 1)
    count = usual if nNbr is None else whole_number("nNbr", nNbr, most=len(frame))
    counts = [np.bincount(groups[_nearest(row, count)], minlength=len(labels)) for row in matrix]
    members = []
    for group, row in enumerate(_largest(np.transpose(counts))):
        near = _nearest(matrix[row], count)
        near = near[groups[near] == group]
        # Rows of other classes can crowd a class out of every neighbourhood.
        members.append(near if len(near) else np.flatnonzero(groups == group))
    names = column_names(frame)
    columns = [_typical(frame.iloc[:, place], name, members) for place, name in enumerate(names)]
    table = pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
    return table.set_axis([labels[code] for code in appearing])


_FEW_ROWS = 500
"""Up to here a full decomposition is instant. Its time grows as the cube of the rows."""


def _inner_products(proximity: Floats, copies: int) -> Floats:
    """Return the doubly centred squared distances, if memory allows `copies` such tables."""
    what = f"Scaling {len(proximity):,} rows"
    require_memory(copies * proximity.nbytes, what, "Use a sample of the rows.")
    table = 1 - proximity
    table *= table
    table -= table.mean(axis=1, keepdims=True)
    table -= table.mean(axis=0)
    table *= -0.5
    return table


def _leading(proximity: Floats, k: int) -> tuple[Floats, Floats]:
    """Return the k largest eigenvalues and their vectors, smallest first."""
    rows = len(proximity)
    if rows <= max(_FEW_ROWS, 10 * k) or proximity.min() == 1:
        values, vectors = np.linalg.eigh(_inner_products(proximity, copies=4))
        return values[-k:], vectors[:, -k:]
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).normal(size=rows)
    return eigsh(_inner_products(proximity, copies=1), k, which="LA", v0=start)


@record
class Scaling(RList):
    """What R's `cmdscale` returns. `eig` and `GOF` are costly, and wait until they are read."""

    points: pd.DataFrame
    """Each row's coordinates, with a column for each dimension."""
    _proximity: Floats = field(repr=False)
    x: None = None
    """Always None, as in R."""
    ac: float = 0.0
    """The constant that was added to the distances, which is always 0."""

    @cached_property
    def eig(self) -> np.ndarray:
        """All the eigenvalues, largest first. Their time grows with the cube of the rows."""
        return np.linalg.eigvalsh(_inner_products(self._proximity, copies=2))[::-1]

    @cached_property
    def GOF(self) -> Floats:
        """The points' share of the eigenvalues' sizes, and of the positive eigenvalues."""
        totals = np.array([abs(self.eig).sum(), np.maximum(self.eig, 0).sum()])
        with np.errstate(invalid="ignore"):
            return self.eig[: self.points.shape[1]].sum() / totals


def scale_proximity(proximity: Floats, k: int, index: pd.Index | None) -> Scaling:
    """Place the rows in k dimensions. A dimension that they do not fill is 0."""
    if not all(np.allclose(row, proximity[:, place]) for place, row in enumerate(proximity)):
        raise ValueError("The proximity matrix is not symmetric. Average it with its transpose.")
    values, vectors = _leading(proximity, k)
    noise = len(proximity) * np.finfo(float).eps * values[-1]
    points = (vectors * np.sqrt(np.where(values > noise, values, 0)))[:, ::-1]
    # An axis's sign is arbitrary, so fix it: the farthest point is on the positive side.
    points *= np.sign(points[abs(points).argmax(axis=0), range(k)])
    names = [f"Dim {number}" for number in range(1, k + 1)]
    return Scaling(pd.DataFrame(points, index, names), proximity.copy())
