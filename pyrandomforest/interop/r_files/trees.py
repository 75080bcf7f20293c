"""Trees to and from the layouts of R's randomForest and ranger.

randomForest has tables of nodes by trees, padded to the largest tree. ranger has lists with a
vector for each tree.

ranger keeps a set as the binary digits of one double. But its nodes name their children, and two
nodes may name the same one. So a wider split becomes a binary search for the code's run of levels,
whose every branch ends at one of the split's two children. The search's nodes follow the tree's
own, which keep their numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import spans
from pyrandomforest.data import Schema, Variable
from pyrandomforest.data.columns.labels import MAX_LEVELS, r_labels
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.interop.r_files.values import Value, as_integers
from pyrandomforest.storage.state import require
from pyrandomforest.trees.assembly import assemble, set_words
from pyrandomforest.trees.format import LEAF, Trees, read_sets, write_sets
from pyrandomforest.trees.hazards import fill_risks, steps_of_curves

MAX_R_LEVELS = 53
"""R keeps a split's left levels as the binary digits of one double."""

_R_LEAF = -1
SECONDS_A_DAY = 86_400.0
_MAX_STEPS = 1 + MAX_LEVELS.bit_length()
_OUT_OF_ORDER = "a tree's nodes are not in the order in which R makes them"
_SPLITS_AT_ONCE = 1024


def _in_days(seconds: Floats) -> Floats:
    """Convert seconds to days, so that a time on a threshold goes the way that it goes in R."""
    finite = np.isfinite(seconds)  # A split of the missing values from all others is at infinity.
    days, rest = np.divmod(np.where(finite, seconds, 0), SECONDS_A_DAY)
    return np.where(finite, days + rest / SECONDS_A_DAY, seconds)


def _in_seconds(days: Floats) -> Floats:
    """Convert days to seconds, so that a time in milliseconds goes the same way in R as here."""
    seconds = days * SECONDS_A_DAY
    nearest = np.round(seconds, 3)
    below = np.minimum(seconds, np.nextafter(nearest, -np.inf))
    return np.where(_in_days(nearest) <= days, np.maximum(seconds, nearest), below)


def read_trees(forest: Value, schema: Schema, ntree: int, n_classes: int, own: bool) -> Trees:
    """Return checked trees. `own` marks a file from `saveRDS` here, whose times are in days."""
    height, sizes = forest["nrnodes"].integer(), forest["ndbigtree"].integers(ntree)
    require(len(forest["nodestatus"]) == height * ntree, "nodestatus has the wrong size")
    require(((sizes > 0) & (sizes <= height)).all(), "ndbigtree is out of range")
    used = np.arange(height) < sizes[:, None]

    def nodes(name: str) -> Floats:
        return forest[name].numbers(height, ntree).T[used]

    splits = nodes("nodestatus") != _R_LEAF
    column = as_integers(np.where(splits, nodes("bestvar"), 0), "bestvar") - 1
    is_known = (column >= 0) & (column < len(schema.names))
    require(is_known[splits].all(), "a split is on an unknown column")
    threshold, value = nodes("xbestsplit"), nodes("nodepred")
    n_levels = schema.n_levels
    require(n_levels.max() <= MAX_R_LEVELS, "a factor has more levels than R allows")
    ncat = forest["ncat"].integers(len(n_levels))
    require((ncat == np.maximum(n_levels, 1)).all(), "ncat does not match the levels")
    sets = threshold[np.append(n_levels, 0)[column] > 0]
    is_valid = (sets >= 0) & (sets < 2.0**64) & (sets == np.floor(sets))
    require(is_valid.all(), "a factor split is not valid")
    timed = _is_timed(schema, column) & (not own)
    threshold[timed] = _in_days(threshold[timed])
    trees = assemble(
        np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]),
        column,
        threshold,
        np.where(splits, value * 0, value - 1) if n_classes else value,
        np.zeros(len(column), np.int32),  # R does not keep the nodes' sizes.
        sets.astype(np.uint64),
        n_levels,
        n_classes,
    )
    if n_classes:
        left, right = forest["treemap"].numbers(height, 2, ntree).transpose(1, 2, 0)[:, used]
    else:
        left, right = nodes("leftDaughter"), nodes("rightDaughter")
    in_order = (left == trees.nodes["left"] + 1) & (right == left + 1)
    require(in_order[splits].all(), _OUT_OF_ORDER)
    return trees


def refuse_too_few_levels(trees: Trees, schema: Schema) -> None:
    """Check a classifier's ordered factors. A regression can split beyond a column's range."""
    counts = [len(each.levels) if each.kind == "ordered" else np.inf for each in schema.predictors]
    beyond = trees.nodes["threshold"] >= np.array([*counts, np.inf])[trees.nodes["column"]]
    if beyond.any():
        variable = schema.predictors[trees.nodes["column"][beyond][0]]
        raise ValueError(f"{variable.name!r} had more than {len(variable.levels)} levels in R")


def tree_tables(trees: Trees, schema: Schema, classifies: bool) -> dict[str, Any]:
    """Return the arrays of R's `forest` that describe the nodes."""
    sizes, column = np.diff(trees.starts), trees.nodes["column"]
    height, splits = int(sizes.max()), column != LEAF
    require_memory(48 * height * trees.n_trees, "R's tables of the trees", "Use fewer trees.")
    used = np.arange(height) < sizes[:, None]

    def table(values: np.ndarray, dtype: type) -> np.ndarray:
        padded: np.ndarray = np.zeros(used.shape, dtype)
        padded[used] = values
        return padded.T

    threshold = trees.nodes["threshold"].copy()
    threshold[np.append(schema.n_levels, 0)[column] > 0] = trees.level_sets
    left, right = (table(np.where(splits, trees.nodes["left"] + k, 0), np.int32) for k in (1, 2))
    tables = {
        "ndbigtree": sizes,
        "nodestatus": table(np.where(splits, 1 if classifies else -3, _R_LEAF), np.int32),
        "bestvar": table(column + 1, np.int32),
        "xbestsplit": table(threshold, np.float64),
        "nrnodes": height,
    }
    if classifies:
        votes = table(np.where(splits, 0, trees.value + 1), np.int32)
        return tables | {"treemap": np.stack([left, right], axis=1), "nodepred": votes}
    means = table(trees.value, np.float64)
    return tables | {"leftDaughter": left, "rightDaughter": right, "nodepred": means}


class _Searches(NamedTuple):
    """The nodes that stand for some splits. All but `entry` are `(n_new_nodes,)`."""

    entry: Longs
    """The node at which each split's search starts, `(n_splits,)`."""
    threshold: Floats
    left: Longs
    right: Longs


def _reaching(left: Ints, splits: Longs, goes_left: Bools) -> Bools:
    """Mark the levels that can reach each split, `(n_splits, n_levels)`."""
    reaches = np.ones((len(left), goes_left.shape[1]), np.bool_)
    reaches[left[splits]], reaches[left[splits] + 1] = goes_left, ~goes_left
    parents: Ints = np.zeros(1, np.int32)
    while len(parents := parents[left[parents] > 0]):
        children = np.concatenate([left[parents], left[parents] + 1])
        reaches[children] &= reaches[np.tile(parents, 2)]
        parents = children
    return reaches[splits]


def _top_bit(counts: Longs) -> Longs:
    """Return the largest power of two up to each count, or 0."""
    return (np.int64(1) << np.frexp(counts)[1]) >> 1


def _searches(left: Ints, splits: Longs, goes_left: Bools, first: int) -> _Searches:
    """Build the searches for one tree's splits on one factor, as nodes numbered from `first`.

    `left` has each node's left child, and `goes_left` is `(n_splits, n_levels)`. Only the levels
    that can reach a split divide its runs, which keeps the searches of deep splits short.
    """
    owner, level = np.nonzero(_reaching(left, splits, goes_left))
    child = left[splits][owner] + ~goes_left[owner, level]
    entry = left[splits].astype(np.int64)
    entry[owner] = child  # This stands if all the levels go one way.
    ends = np.flatnonzero((owner[:-1] == owner[1:]) & (child[:-1] != child[1:]))
    counts = np.bincount(owner[ends], minlength=len(splits))
    before, node = first + np.cumsum(counts) - counts - 1, first + np.arange(len(ends))
    # A search's tests are in order of threshold. The lowest bit of a rank gives a test's height.
    rank = node - before[owner[ends]]
    down = (rank & -rank) >> 1
    up = np.minimum(down, _top_bit(counts[owner[ends]] - rank))
    return _Searches(
        entry=np.where(counts > 0, before + _top_bit(counts), entry),
        threshold=level[ends].astype(np.float64) + 1.5,
        left=np.where(down > 0, node - down, child[ends]),
        right=np.where(up > 0, node + up, child[ends + 1]),
    )


def _follow(
    split_nodes: Longs, n_codes: int, nodes: tuple[Floats, Longs, Longs], is_search: Bools
) -> Longs:
    """Return the child at which each code leaves each split's search, `(n_splits, n_codes)`.

    `nodes` has the threshold and the two children of every node, the searches' included.
    """
    threshold, left, right = nodes
    at = np.repeat(split_nodes, n_codes)
    moving = np.arange(len(at))
    for _ in range(_MAX_STEPS):
        now = at[moving]
        at[moving] = np.where(moving % n_codes + 1 <= threshold[now], left[now], right[now])
        moving = moving[is_search[at[moving]]]
    require(not len(moving), "a factor split is not valid")
    return at.reshape(-1, n_codes)


def concatenated(parts: list[Value], sizes: list[int]) -> Floats:
    """Join a vector for each tree into one, and check that they have these sizes."""
    require(len(parts) == len(sizes), "the trees' parts differ in number")
    return np.concatenate([part.numbers(size) for part, size in zip(parts, sizes, strict=True)])


def split_points(forest: Value, column: int) -> Floats:
    """Return the distinct thresholds of the splits on a column, in either layout."""
    if not forest:
        return np.empty(0)
    if trees := forest["split.varIDs"].items():  # ranger's
        lefts = [children.items()[0] for children in forest["child.nodeIDs"].items()]
        columns, left, values = (
            np.concatenate([tree.numbers() for tree in part])
            for part in (trees, lefts, forest["split.values"].items())
        )
        return np.unique(values[(columns == column) & (left > 0)])
    splits = forest["nodestatus"].numbers() != _R_LEAF
    splits &= forest["bestvar"].numbers() == column + 1
    return np.unique(forest["xbestsplit"].numbers(len(splits))[splits])


def covariate_levels(variable: Variable) -> list[str | None]:
    """Return the levels that are written. A set has no side for a missing value, so NA is one."""
    return [*r_labels(variable.levels), *[None] * (variable.kind == "factor")]


def has_missing_sides(kept: Value) -> bool:
    """Say whether the trees have the third list of children, for missing values."""
    return any(len(tree) == 3 for tree in kept["child.nodeIDs"].items())


def is_ordered(kept: Value) -> Bools:
    """Say which predictors have thresholds. Before 0.11.5, ranger counted the response as one."""
    flags, width = kept["is.ordered"].numbers() != 0, len(kept["independent.variable.names"])
    if kept["dependent.varID"] and len(flags) > width:
        flags = np.delete(flags, kept["dependent.varID"].integer())
    require(len(flags) == width, "is.ordered has the wrong size")
    return flags


def _is_timed(schema: Schema, column: np.ndarray) -> Bools:
    """Mark the nodes that split on a time, which R counts in seconds."""
    return np.array([*(each.zone is not None for each in schema.predictors), False])[column]


def _columns(kept: Value, sizes: list[int], is_leaf: Bools, width: int) -> np.ndarray:
    """Return each node's predictor. An old ranger's numbers count the response too."""
    column = as_integers(concatenated(kept["split.varIDs"].items(), sizes), "split.varIDs")
    if response := kept["dependent.varID"]:
        column -= column > response.integer()
    require(((column >= 0) & (column < width))[~is_leaf].all(), "a split's column is unknown")
    return np.where(is_leaf, np.int32(LEAF), column)


def _leaf_table(trees: Value, is_leaf: Bools, width: int) -> Floats:
    """Return the leaves' vectors, `(n_leaves, width)`, from each tree's list of one per node."""
    nodes = [node for tree in trees.items() for node in tree.items()]
    require(len(nodes) == len(is_leaf), f"{trees.name} has the wrong size")
    return np.array([nodes[place].numbers(width) for place in np.flatnonzero(is_leaf)])


def _left_codes(right_sets: Floats, n_codes: int) -> Bools:
    """Unpack the numbers whose binary digits are the levels that go right."""
    require(((right_sets >= 0) & (right_sets < 2.0**64)).all(), "a split is not valid")
    return right_sets.astype(np.uint64)[:, None] >> np.arange(n_codes, dtype=np.uint64) & 1 == 0


def read_ranger_trees(
    kept: Value, schema: Schema, na_codes: list[int], classes: Floats, params: TreeParams
) -> Trees:
    """Return checked trees. `na_codes` has the code of each predictor's level NA, or 0."""
    sizes = [len(tree) for tree in kept["split.varIDs"].items()]
    children = [tree.items() for tree in kept["child.nodeIDs"].items()]
    is_valid = sizes and all(sizes) and all(len(each) in (2, 3) for each in children)
    require(is_valid, "child.nodeIDs is not valid")
    left, right, default = (
        as_integers(concatenated([each[k] for each in children], sizes), "child.nodeIDs")
        for k in (0, 1, -1)
    )
    within = np.repeat(sizes, sizes)
    require(((left >= 0) & (left < within) & (right >= 0) & (right < within)).all(), _OUT_OF_ORDER)
    is_leaf, values = left == 0, concatenated(kept["split.values"].items(), sizes)
    column = _columns(kept, sizes, is_leaf, len(schema.names))
    missing_go_to_left = (default != right) | (not has_missing_sides(kept))
    threshold = np.where(is_leaf, 0.0, values)
    timed = _is_timed(schema, column)
    threshold[timed] = _in_days(threshold[timed])
    na_code = np.append(na_codes, 0)[column]
    missing_go_to_left = np.where(na_code > 0, na_code <= threshold, missing_go_to_left)
    threshold -= (na_code > 0) & (na_code <= threshold)  # The later levels' codes drop by one.
    value, vectors = np.where(is_leaf, values, 0.0), None
    if n_points := len(params.time_points):
        vectors, threshold[is_leaf] = steps_of_curves(_leaf_table(kept["chf"], is_leaf, n_points))
    elif params.class_shares:
        order = np.argsort(kept["class.values"].numbers())
        shares = _leaf_table(kept["terminal.class.counts"], is_leaf, len(order)).take(order, axis=1)
        value[is_leaf], threshold[is_leaf] = shares.argmax(axis=1), shares.max(axis=1) < 1
        vectors = shares[shares.max(axis=1) < 1]
    elif len(classes):
        require(np.isin(value[is_leaf], classes).all(), "a leaf has an unknown class")
        value[is_leaf] = np.searchsorted(classes, value[is_leaf])

    # Any nodes past those that the leaves call for are the searches that stand for wide splits.
    roots = np.cumsum(sizes) - sizes
    own_sizes, root = 2 * np.add.reduceat(is_leaf, roots) - 1, np.repeat(roots, sizes)
    is_search = np.arange(len(left)) - root >= np.repeat(own_sizes, sizes)
    own, linked = np.flatnonzero(~is_search), (values, root + left, root + right)
    trees = assemble(
        np.concatenate([[0], np.cumsum(own_sizes, dtype=np.int64)]),
        *(column[own], threshold[own], value[own], np.zeros(len(own), np.int32)),
        np.zeros(set_words(column[own], schema.n_levels).sum(), np.uint64),
        *(schema.n_levels, len(classes), missing_go_to_left[own], vectors),
    )
    first_child, ordered = trees.nodes["left"], is_ordered(kept)
    in_order = is_leaf[own] | ((left[own] == first_child) & (right[own] == first_child + 1))
    for j in np.flatnonzero(schema.n_levels):
        every_split = np.flatnonzero(column[own] == j)
        n_codes = schema.n_levels[j] + (na_codes[j] > 0)
        for some in spans(0, len(every_split), _SPLITS_AT_ONCE):
            splits = every_split[some.start : some.stop]
            if ordered[j]:
                side = _follow(own[splits], n_codes, linked, is_search)
                side -= (root[own[splits]] + first_child[splits])[:, None]
                goes_left, in_order[splits] = side == 0, ((side == 0) | (side == 1)).all(axis=1)
            else:
                goes_left = _left_codes(values[own[splits]], n_codes)
            # Without a level NA, ranger reads a missing value in a set as the first level.
            trees.missing_go_to_left[splits] = goes_left[:, max(na_codes[j] - 1, 0)]
            write_sets(trees, splits, goes_left[:, np.arange(n_codes) != na_codes[j] - 1])
    require(in_order.all(), _OUT_OF_ORDER)
    if n_points:
        fill_risks(trees, n_points)
    return trees


def is_written_as_set(variable: Variable) -> bool:
    """Say whether a predictor is written with ranger's own sets of levels."""
    return variable.kind == "factor" and len(covariate_levels(variable)) <= MAX_R_LEVELS


def _left_levels(tree: Trees, splits: Longs, variable: Variable) -> Bools:
    """Say which levels go left, `(n_splits, n_levels)`, whether by a set or by a threshold."""
    if variable.kind == "factor":
        return read_sets(tree, splits, len(variable.levels))
    return np.arange(1, len(variable.levels) + 1) <= tree.nodes["threshold"][splits, None]


def _missing_go_to_left(tree: Trees, schema: Schema) -> Bools:
    """Return each node's side for a missing value. R fills none, so it goes as its fill would."""
    if schema.learns_missing:
        return tree.missing_go_to_left
    column = tree.nodes["column"]
    fills = np.array([*(each.fill for each in schema.predictors), None], float)
    goes_left = fills[column] <= tree.nodes["threshold"]
    for j in np.flatnonzero(schema.n_levels):
        splits = np.flatnonzero(column == j)
        goes_left[splits] = _left_levels(tree, splits, schema.predictors[j])[:, int(fills[j]) - 1]
    return goes_left


def tree_vectors(tree: Trees, schema: Schema, written: Schema, leaves: Floats) -> dict[str, Any]:
    """Return one tree's entries in the lists of R's `forest`.

    `written` is the schema that the file has, and `leaves` has R's value for each node as a leaf.
    """
    column, first_child = tree.nodes["column"], tree.nodes["left"]
    is_leaf, missing_left = column == LEAF, _missing_go_to_left(tree, schema)
    values = np.where(is_leaf, leaves, tree.nodes["threshold"])
    timed = _is_timed(schema, column)
    values[timed] = _in_seconds(values[timed])
    sides = (0, 1, ~missing_left)
    left, right, default = (np.where(is_leaf, 0, first_child + side) for side in sides)
    parts, size = [(left, right, default, np.maximum(column, 0), values)], len(column)
    for j in np.intersect1d(np.flatnonzero(written.n_levels), column):
        splits, variable = np.flatnonzero(column == j), written.predictors[j]
        goes_left = _left_levels(tree, splits, schema.predictors[j])
        if absent := set(variable.absent):  # These count as missing values.
            goes_left[:, [each in absent for each in variable.levels]] = missing_left[splits, None]
        if is_written_as_set(variable):
            goes_right = ~np.column_stack([goes_left, missing_left[splits]])
            values[splits] = (goes_right << np.arange(goes_right.shape[1])).sum(axis=1)
            continue
        # The split's own node sends the last level, NA, to its child and the rest to the search.
        added = _searches(first_child, splits, goes_left, size)
        values[splits], left[splits] = len(variable.levels) + 0.5, added.entry
        right[splits], size = default[splits], size + len(added.left)
        parts.append((added.left, added.right, added.left, added.left * 0 + j, added.threshold))
    *children, columns, values = (
        np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)
    )
    return {"child.nodeIDs": tuple(children), "split.varIDs": columns, "split.values": values}
