"""Trees to and from the layout of R's ranger: lists with a vector for each tree."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.threads import spans
from pyrandomforest.data import Schema, Variable
from pyrandomforest.data.columns.labels import r_labels
from pyrandomforest.interop.r_files.trees import MAX_R_LEVELS, in_days, in_seconds
from pyrandomforest.interop.r_files.values import Value, as_integers
from pyrandomforest.interop.r_files.wide_factors import follow, searches
from pyrandomforest.storage.state import require
from pyrandomforest.trees.assembly import assemble, set_words
from pyrandomforest.trees.format import LEAF, Trees, read_sets, write_sets

_OUT_OF_ORDER = "a tree's nodes are not in the order in which R makes them"
_SPLITS_AT_ONCE = 1024


def concatenated(parts: list[Value], sizes: list[int]) -> Floats:
    """Join a vector for each tree into one, and check that they have these sizes."""
    require(len(parts) == len(sizes), "the trees' parts differ in number")
    return np.concatenate([part.numbers(size) for part, size in zip(parts, sizes, strict=True)])


def covariate_levels(variable: Variable) -> list[str | None]:
    """Return the levels that are written. A set has no side for a missing value, so NA is one."""
    return [*r_labels(variable.levels), *[None] * (variable.kind == "factor")]


def has_missing_sides(kept: Value) -> bool:
    """A third list of children, which only a fit on missing values has, says where they go."""
    return any(len(tree) == 3 for tree in kept["child.nodeIDs"].items())


def is_ordered(kept: Value) -> Bools:
    """Say which predictors have thresholds. Before 0.11.5, ranger counted the response as one."""
    flags, width = kept["is.ordered"].numbers() != 0, len(kept["independent.variable.names"])
    if kept["dependent.varID"] and len(flags) > width:
        flags = np.delete(flags, kept["dependent.varID"].count())
    require(len(flags) == width, "is.ordered has the wrong size")
    return flags


def _is_timed(schema: Schema, column: np.ndarray) -> Bools:
    """Mark the nodes that split on a time, which R counts in seconds."""
    return np.array([*(each.zone is not None for each in schema.predictors), False])[column]


def _columns(kept: Value, sizes: list[int], is_leaf: Bools, width: int) -> np.ndarray:
    column = as_integers(concatenated(kept["split.varIDs"].items(), sizes), "split.varIDs")
    if response := kept["dependent.varID"]:
        column -= column > response.count()
    require(((column >= 0) & (column < width))[~is_leaf].all(), "a split's column is unknown")
    return np.where(is_leaf, np.int32(LEAF), column)


def _leaf_shares(kept: Value, is_leaf: Bools) -> Floats:
    """Return the class shares of the leaves, `(n_leaves, n_classes)`, in sorted class order."""
    values = kept["class.values"].numbers()
    nodes = [node for tree in kept["terminal.class.counts"].items() for node in tree.items()]
    require(len(nodes) == len(is_leaf), "terminal.class.counts has the wrong size")
    shares = [nodes[place].numbers(len(values)) for place in np.flatnonzero(is_leaf)]
    return np.array(shares).take(np.argsort(values), axis=1)


def _left_codes(right_sets: Floats, n_codes: int) -> Bools:
    """Unpack the numbers whose binary digits are the levels that go right."""
    require(((right_sets >= 0) & (right_sets < 2.0**64)).all(), "a split is not valid")
    return right_sets.astype(np.uint64)[:, None] >> np.arange(n_codes, dtype=np.uint64) & 1 == 0


def read_ranger_trees(
    kept: Value, schema: Schema, na_codes: list[int], classes: Floats, probability: bool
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
    threshold[timed] = in_days(threshold[timed])
    na_code = np.append(na_codes, 0)[column]
    missing_go_to_left = np.where(na_code > 0, na_code <= threshold, missing_go_to_left)
    threshold -= (na_code > 0) & (na_code <= threshold)  # The later levels' codes drop by one.
    value, vectors = np.where(is_leaf, values, 0.0), None
    if probability:
        shares = _leaf_shares(kept, is_leaf)
        value[is_leaf], threshold[is_leaf] = shares.argmax(axis=1), shares.max(axis=1) < 1
        vectors = shares[shares.max(axis=1) < 1]
    elif len(classes):
        require(np.isin(value[is_leaf], classes).all(), "a leaf has an unknown class")
        value[is_leaf] = np.searchsorted(classes, value[is_leaf])

    # Any nodes past those that the leaves call for are the searches of `wide_factors`.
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
        every_split, n_codes = (
            np.flatnonzero(column[own] == j),
            schema.n_levels[j] + (na_codes[j] > 0),
        )
        for some in spans(0, len(every_split), _SPLITS_AT_ONCE):
            splits = every_split[some.start : some.stop]
            if ordered[j]:
                side = follow(own[splits], n_codes, linked, is_search)
                side -= (root[own[splits]] + first_child[splits])[:, None]
                goes_left, in_order[splits] = side == 0, ((side == 0) | (side == 1)).all(axis=1)
            else:
                goes_left = _left_codes(values[own[splits]], n_codes)
            # Without a level NA, ranger reads a missing value in a set as the first level.
            trees.missing_go_to_left[splits] = goes_left[:, max(na_codes[j] - 1, 0)]
            write_sets(trees, splits, goes_left[:, np.arange(n_codes) != na_codes[j] - 1])
    require(in_order.all(), _OUT_OF_ORDER)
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
    """R fills nothing, so a missing value is sent the way that its fill would go."""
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
    values[timed] = in_seconds(values[timed])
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
        added = searches(first_child, splits, goes_left, size)
        values[splits], left[splits] = len(variable.levels) + 0.5, added.entry
        right[splits], size = default[splits], size + len(added.left)
        parts.append((added.left, added.right, added.left, added.left * 0 + j, added.threshold))
    *children, columns, values = (
        np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)
    )
    return {"child.nodeIDs": tuple(children), "split.varIDs": columns, "split.values": values}
