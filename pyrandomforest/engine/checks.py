"""The errors and warnings of a forest fit, about its response, its predictors and its bags."""

from itertools import compress

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.messages import argument_names, listing, warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.sparse import SparseTable, Table
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.compact import each_column
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.growers.base import MAX_BARE_ROOTS, MAX_SINGLE_CLASS_BAGS
from pyrandomforest.engine.growers.params import MAX_DRAWS
from pyrandomforest.trees.format import Trees

_GLANCE = 32
"""How many rows usually show that a column varies, without a pass over the rest."""
_ALWAYS_IN_BAG_DRAWS = 4
"""A row that a bag draws more often than this, on average, is left out of under 2% of them."""
_MIN_CLUSTERS = 3
_MORE_TREES = "More trees would help."


def check_response(name: object, y: Floats) -> None:
    """Warn of a numeric response that looks like classes. Refuse one that cannot be squared."""
    if len(set(y[:_GLANCE])) <= 5 and len(np.unique(y)) <= 5:
        warn(
            "The response has five or fewer unique values. Are you sure you want to do "
            f"regression? {HOW_TO_CLASSIFY}"
        )
    with np.errstate(all="ignore"):
        variance = float(np.var(y))
    if not np.isfinite(variance) or (variance == 0 and y.min() < y.max()):
        size = "small" if variance == 0 else "large"
        raise ValueError(
            f"The response {name!r} is too {size} to square in 64 bits. Rescale it, for example "
            "by dividing by its largest value."
        )


def check_centring(name: object, y: Floats, center: float) -> None:
    """Refuse a response most of whose values become equal when R subtracts their mean."""
    distinct = np.unique(y)
    lost = len(distinct) - len(np.unique(distinct - center))
    message = (
        f"R subtracts the mean of the response {name!r}, {center:.3g}, which wipes out {lost:,} of "
        f"its {len(distinct):,} distinct values. Look for an outlier or a code for missing values, "
        "or take logarithms. Or pass random_state: the parallel engine does not centre."
    )
    if 2 * lost > len(distinct):
        raise ValueError(message)
    if lost > max(10, len(distinct) // 20):  # A few pairs such as 0.7 and 0.1 * 7 do no harm.
        warn(message)


def is_constant(x: Floats) -> np.ndarray:
    """Say, along the last axis, whether the values are all equal or all missing."""
    return (x == x[..., :1]).all(axis=-1) | np.isnan(x).all(axis=-1)


def _constant_columns(x: Table) -> list[int]:
    if isinstance(x, SparseTable):
        counts = np.bincount(x.matrix.indices, minlength=len(x))
        found, suspects = np.flatnonzero(counts == 0), np.flatnonzero(counts == x.shape[1])
    else:
        found, suspects = np.empty(0, int), np.flatnonzero(is_constant(x[:, :_GLANCE]))
    others = compress(suspects.tolist(), map(is_constant, each_column(x, suspects)))
    return sorted([*found.tolist(), *others])


def check_predictors(training: TrainingSet) -> None:
    """Warn of constant predictors, and refuse a classification that has no others."""
    names = training.schema.names
    constant = [names[column] for column in _constant_columns(training.x)]
    if len(constant) == len(names) and training.schema.task.classifies:
        raise ValueError(
            f"No predictor varies, so no tree can split. These are constant: {listing(constant)}."
        )
    if constant:
        warn(
            f"These predictors are constant: {listing(constant)}. They cannot split but can "
            "use up mtry, so drop them."
        )


def warn_of_text(training: TrainingSet) -> None:
    """Warn that text predictors are taken as factors, whereas R 4 reads them as numbers."""
    if training.text_columns:
        warn(
            f"Text predictors are taken as unordered factors: {listing(training.text_columns)}. "
            "For R's forest with stringsAsFactors=TRUE, call factor(table) before you split the "
            "table. R 4 itself reads text as alphabetical codes, which ordered(column) gives."
        )


def check_bag(sampsize: np.ndarray, replace: bool, rows: TrainingSet) -> None:
    """Refuse a bag that cannot be drawn. `sampsize` has the draws from each stratum."""
    name = argument_names().sampsize
    if not (sampsize >= 1).all() or not sampsize.sum() <= MAX_DRAWS:
        raise ValueError(
            f"{name} is a number of rows, at least 1 and at most {MAX_DRAWS:,} in all, not "
            f"{listing(sampsize.tolist())}. For a share of the rows, multiply it by their number."
        )
    draws, weights, labels = sampsize.astype(np.int64), rows.weights, rows.strata_levels
    require_memory(64 * draws.sum(), f"A bag of {draws.sum():,} rows", f"Lower {name}.")
    groups = rows.stratum_codes
    drawable = np.bincount(groups if weights is None else groups[weights > 0], minlength=len(draws))
    for place, (wanted, available) in enumerate(zip(draws, drawable, strict=True)):
        if available == 0 or (not replace and wanted > available):
            source = f"stratum {labels[place]!r}" if labels else "the data"
            kind = "rows" if weights is None else "rows of positive weight"
            remedy = "Lower it, or pass replace=True." if available else "Drop that stratum."
            raise ValueError(
                f"{name} asks for {wanted:,} rows from {source}, which has {available:,} "
                f"{kind}. {remedy}"
            )


def check_clusters(rows: TrainingSet, replace: bool) -> None:
    """Refuse clusters that bags cannot draw whole."""
    if rows.clusters is None:
        return
    if rows.y is None or rows.inbag is not None:
        raise ValueError("clusters needs a response, and cannot go with bags of your own (inbag).")
    if (count := len(np.unique(rows.clusters[rows.relative_weights > 0]))) < _MIN_CLUSTERS:
        raise ValueError(
            f"The rows form only {count} cluster{'s' * (count != 1)}, and at least {_MIN_CLUSTERS} "
            "are needed. Make the clusters smaller, or leave the argument out."
        )
    if rows.weights is not None and not replace:
        raise ValueError("With both clusters and weights, bags need replace=True.")


def _expected_draws(forest: Forest) -> Floats:
    """Return about how often a bag draws each row, `(n_rows,)`."""
    rows = forest.rows
    if rows.strata is None and rows.weights is None:
        return np.broadcast_to(forest.params.sampsize / len(rows.targets), len(rows.targets))
    strata = rows.stratum_codes
    weights = rows.relative_weights
    totals = np.maximum(np.bincount(strata, weights), np.finfo(float).tiny)
    return weights / totals[strata] * forest.params.sampsize[strata]


def _why_unscored(never: Bools, forest: Forest, sampsize: str) -> str:
    """Say what keeps rows in the bags, and which class loses most by it."""
    rows = forest.rows
    if rows.inbag is not None:
        return "Every bag of inbag draws them."
    draws = _expected_draws(forest)[: len(never)]
    held = never & (draws > (_ALWAYS_IN_BAG_DRAWS if forest.params.replace else 1 - 1e-9))
    if not held.any():
        return _MORE_TREES
    which = f"{np.count_nonzero(held):,} of them"
    if rows.schema.classes:
        codes = rows.targets.astype(np.intp)
        lost, sizes = np.bincount(codes, held), np.bincount(codes)
        worst = int(np.argmax(lost / sizes))
        label = rows.schema.classes[worst]
        which = f"{lost[worst]:,.0f} of the {sizes[worst]:,} rows of the class {label!r}"
    cause = f"{sampsize} puts" if rows.weights is None else "The weights put"
    return f"{cause} {which} in every bag, so the errors say little of such rows. Lower {sampsize}."


def warn_of_unscored_rows(forest: Forest) -> None:
    """Warn if any row was out of bag for no tree."""
    sampsize = argument_names().sampsize
    never = forest[OutOfBag].scores.times[: len(forest.rows)] == 0
    if never.all():
        warn(
            "No row was ever out of bag, so the out-of-bag errors and permutation importances "
            f"are NaN. Lower {sampsize}."
        )
    elif never.any():
        why = _why_unscored(never, forest, sampsize)
        warn(
            f"{np.count_nonzero(never):,} of {len(never):,} rows were never out of bag. They have "
            f"no prediction and are left out of the errors. {why}"
        )


def single_class_message(training: TrainingSet) -> str:
    counts = np.bincount(training.targets.astype(int))
    rare = training.schema.class_labels[int(counts.argmin())]
    return (
        f"{MAX_SINGLE_CLASS_BAGS} bags in a row held a single class. The rarest class, {rare!r}, "
        f"has {counts.min():,} of {counts.sum():,} rows. Give a sampsize for each class, or a "
        "larger one. Or pass random_state: the parallel engine keeps such bags."
    )


BARE_ROOTS_MESSAGE = (
    f"{MAX_BARE_ROOTS:,} trees in a row found no split: the predictors hardly vary in the bags. "
    "Drop constant predictors, or raise mtry or sampsize."
)


def refuse_infinite_thresholds(schema: Schema, trees: Trees) -> None:
    if len(columns := trees.nodes["column"][np.isinf(trees.nodes["threshold"])]):
        raise ValueError(
            f"The predictor {schema.names[columns[0]]!r} is so large that R's midpoint of "
            "two values overflows. Rescale it."
        )


FIT_AND_COMBINE = "Fit a new forest and combine() the two."
OTHER_ROWS = (
    "{} does not hold the rows that this forest was fitted with. Pass the same table as then, "
    "unchanged and in the same order."
)
