"""`Trees` as ONNX's TreeEnsemble operator."""

import numpy as np
from onnx import helper

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest.interop.onnx.graph import DOUBLE, INT64, Graph, declare, tensor
from pyrandomforest.trees.compact import splits_by_depth
from pyrandomforest.trees.format import LEAF, Trees, read_sets, vector_numbers

_AT_MOST, _BELOW, _MEMBER = 0, 1, 6

_MAX_SHARES = 1 << 18
"""The most class shares, of all the trees' leaves, that a graph holds at once."""


def _tree_of_node(trees: Trees) -> Longs:
    return np.repeat(np.arange(trees.n_trees), np.diff(trees.starts))


def _left_levels(trees: Trees, splits: Longs, n_levels: Ints) -> tuple[Longs, Longs]:
    """List the levels that go left at these splits on factors: each one's split and its code."""
    column, found = trees.nodes["column"][splits], [np.empty((2, 0), np.int64)]
    for each in np.unique(column):
        own = splits[column == each]
        which, level = np.nonzero(read_sets(trees, own, int(n_levels[each])))
        found.append(np.stack([own[which], level + 1]))
    split, code = np.concatenate(found, axis=1)
    order = np.argsort(split, kind="stable")
    return split[order], code[order]


def _features(graph: Graph, x: str, trees: Trees, n_levels: Ints) -> tuple[str, Ints]:
    """Add a copy of each factor, for splits at odd depths. Also return what each node reads.

    ONNX Runtime merges a split on a set with a child that splits on the same feature, if their
    other branches have equal weights. It overlooks their classes and their sides for missing
    values, so no child may read the feature that its parent does.
    """
    feature, factors = np.maximum(trees.nodes["column"], 0), np.flatnonzero(n_levels)
    if not len(factors):
        return x, feature
    copy = np.arange(len(n_levels))
    copy[factors] = len(n_levels) + np.arange(len(factors))
    for splits, _ in splits_by_depth(trees)[1::2]:
        feature[splits] = copy[feature[splits]]
    return graph.add("Concat", x, graph.add("Gather", x, factors, axis=1), axis=1), feature


def add_ensemble(
    graph: Graph, x: str, trees: Trees, n_levels: Ints, targets: Longs, weights: Floats, width: int
) -> str:
    """Add the sums, `(n_rows, width)`, to which each row's leaves add their weights.

    `targets` and `weights` have an entry for each leaf: its column of the sums, and what it adds.
    """
    column, roots = trees.nodes["column"], trees.starts[:-1]
    is_leaf = column == LEAF
    # A tree that is only a leaf is written as a split between that leaf and a copy of it.
    # ONNX Runtime 1.25 can give a wrong value if both sides are the same leaf.
    listed = ~is_leaf
    listed[roots] = True
    splits = np.flatnonzero(listed)
    left = (trees.nodes["left"] + roots[_tree_of_node(trees)])[splits]
    right = left + ~is_leaf[splits]
    split_number = np.cumsum(listed) - 1
    number = np.where(is_leaf, np.cumsum(is_leaf) - 1, split_number)
    false_ids, is_bare = number[right], is_leaf[splits]
    leaves = np.concatenate([np.arange(len(weights)), false_ids[is_bare]])
    false_ids[is_bare] = np.arange(len(weights), len(leaves))

    on_factor = ~is_leaf & (n_levels[column] > 0)
    owner, codes = _left_levels(trees, np.flatnonzero(on_factor), n_levels)
    n_members = np.bincount(owner, minlength=len(column))
    # A set may not be empty. A split that sends only missing values left has a test that all fail.
    modes = np.select([n_members > 0, on_factor], [_MEMBER, _BELOW], _AT_MOST).astype(np.uint8)
    threshold = np.where(on_factor, 0.0, trees.nodes["threshold"])
    x, feature = _features(graph, x, trees, n_levels)
    ends, sides = np.cumsum(n_members[n_members > 0]), trees.missing_go_to_left
    members = np.insert(codes.astype(np.float64), ends, np.nan)
    return graph.add(
        "TreeEnsemble",
        x,
        n_targets=width,
        tree_roots=split_number[roots],
        nodes_featureids=feature[splits],
        nodes_modes=tensor(modes[splits]),
        nodes_splits=tensor(threshold[splits]),
        membership_values=tensor(members) if len(members) else None,
        nodes_missing_value_tracks_true=sides[splits] if len(sides) else None,
        nodes_truenodeids=number[left],
        nodes_trueleafs=is_leaf[left],
        nodes_falsenodeids=false_ids,
        nodes_falseleafs=is_leaf[right],
        leaf_targetids=targets[leaves],
        leaf_weights=tensor(weights[leaves]),
    )


def add_sums(graph: Graph, x: str, trees: Trees, n_levels: Ints) -> str:
    """Add the sum of the leaves' values, `(n_rows, 1)`."""
    values = trees.value[trees.nodes["column"] == LEAF]
    return add_ensemble(graph, x, trees, n_levels, np.zeros(len(values), np.int64), values, 1)


def add_votes(graph: Graph, x: str, trees: Trees, n_levels: Ints, n_classes: int) -> str:
    """Add the count of the trees' votes, `(n_rows, n_classes)`."""
    classes = trees.value[trees.nodes["column"] == LEAF].astype(np.int64)
    return add_ensemble(graph, x, trees, n_levels, classes, np.ones(len(classes)), n_classes)


def add_shares(graph: Graph, x: str, trees: Trees, n_levels: Ints, n_classes: int) -> str:
    """Add the sum of the leaves' class shares, `(n_rows, n_classes)`.

    An ONNX leaf holds one number, so here it is a row of a table of shares. These are summed in
    tree order, since the last bit can settle a tie, and for a block of rows at a time.
    """
    if not len(trees.leaf_vectors):
        return add_votes(graph, x, trees, n_levels, n_classes)
    is_leaf = trees.nodes["column"] == LEAF
    tree, vector = _tree_of_node(trees)[is_leaf], vector_numbers(trees.nodes)[is_leaf]
    every = np.concatenate([np.eye(n_classes), trees.leaf_vectors])
    table, places = np.unique(every, axis=0, return_inverse=True)
    own = np.where(vector, n_classes + trees.vector_starts[tree] + vector - 1, trees.value[is_leaf])
    rows = places.ravel()[own.astype(np.int64)].astype(np.float64)

    body = graph.subgraph()
    block = declare(body.new_name(), DOUBLE, None, len(n_levels))
    found = add_ensemble(body, block.name, trees, n_levels, tree, rows, trees.n_trees)
    by_tree = body.add("Transpose", body.add("Cast", found, to=INT64))
    running = body.add("CumSum", body.add("Gather", table, by_tree), 0)
    sums = declare(body.add("Gather", running, trees.n_trees - 1), DOUBLE, None, n_classes)

    add, most = graph.add, max(_MAX_SHARES // (trees.n_trees * n_classes), 1)
    n_rows = add("Shape", x, end=1)
    some = add("Max", n_rows, [1])
    size = add("Min", some, [most])
    n_blocks = add("Div", add("Add", some, add("Sub", size, [1])), size)
    extra = add("Sub", add("Mul", n_blocks, size), n_rows)
    padded = add("Pad", x, add("Concat", [0, 0], extra, [0], axis=0))
    blocks = add("Reshape", padded, add("Concat", n_blocks, size, [len(n_levels)], axis=0))
    each = helper.make_graph(body.nodes, "block", [block], [sums])
    scanned = add("Scan", blocks, body=each, num_scan_inputs=1)
    return add("Slice", add("Reshape", scanned, [-1, n_classes]), [0], n_rows)
