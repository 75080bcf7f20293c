"""The size of an ONNX file, worked out before it is built."""

import json

import numpy as np

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import spans
from pyrandomforest.data import Schema
from pyrandomforest.interop.onnx.graph import Graph
from pyrandomforest.trees.format import LEAF, Trees, read_sets

_MAX_BYTES = 2**31 - 1
"""The most that a message of Protocol Buffers, and so an ONNX file, can hold."""

_COPIES = 10
"""How many times its size a file takes in memory, at the most, while it is built."""

_LEVELS_AT_ONCE = 1 << 22
_OTHER_OPERATORS = 4096
"""Bytes enough for the operators that follow the trees, and for the file's header."""


def _integer_size(largest: int) -> int:
    """Return the bytes of an entry in a list of integers: a tag, and then 7 bits to a byte."""
    return 1 + -(-max(largest, 1).bit_length() // 7)


def _set_entries(trees: Trees, n_levels: Ints) -> int:
    """Count the levels that go left at the splits on factors, and a mark to end each set."""
    count = 0
    for column in np.flatnonzero(n_levels):
        splits, width = np.flatnonzero(trees.nodes["column"] == column), int(n_levels[column])
        for span in spans(0, len(splits), max(_LEVELS_AT_ONCE // width, 1)):
            # A set's unused bits may be 1, so counting the bits of its words would not do.
            sets = read_sets(trees, splits[span.start : span.stop], width)
            count += int(np.count_nonzero(sets)) + len(span)
    return count


def file_size(inputs: Graph, schema: Schema, trees: Trees, n_levels: Ints) -> int:
    """Return a close upper bound on a file's bytes, given the graph that reads its columns."""
    is_leaf, width = trees.nodes["column"] == LEAF, len(n_levels)
    n_leaves = int(is_leaf.sum() + is_leaf[trees.starts[:-1]].sum())  # A bare leaf is doubled.
    node, feature = _integer_size(n_leaves), _integer_size(2 * width)
    flags = _integer_size(1) * (3 if len(trees.missing_go_to_left) else 2)
    split = 2 * node + feature + flags + 1 + 8  # The last two are its mode and its threshold.
    n_targets = n_classes = len(schema.classes)
    doubles = n_leaves + n_classes + _set_entries(trees, n_levels)
    if len(trees.leaf_vectors):  # Leaves with the same shares have one row of the table.
        n_targets, n_rows = trees.n_trees, len({hash(row.tobytes()) for row in trees.leaf_vectors})
        doubles += (n_classes + n_rows) * n_classes
    ensemble = (n_leaves - trees.n_trees) * split + n_leaves * _integer_size(n_targets)
    reading = sum(each.ByteSize() + 8 for each in inputs.nodes) + 32 * (width + len(schema.inputs))
    names = len(json.dumps([schema.inputs, schema.classes, schema.classes]))
    return ensemble + trees.n_trees * node + 8 * doubles + reading + names + _OTHER_OPERATORS


def require_room(size: int) -> None:
    """Raise if a file of `size` bytes is too large for ONNX, or for this process to build."""
    remedy = "Use fewer trees, or smaller ones."
    if size > _MAX_BYTES:
        raise ValueError(
            f"This model would take {size:,} bytes as ONNX, and such a file holds at most "
            f"{_MAX_BYTES:,} (2 GB). {remedy}"
        )
    require_memory(_COPIES * size, "Writing this model as ONNX", remedy)
