"""How ranger breaks a tied vote: by one draw among the classes, as its hash table lists them."""

import struct
from collections.abc import Sequence

import numpy as np

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.kernel import kernel
from pyrandomforest.engine.growers.ranger_stream.generator import first_below
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF

NO_VOTE = 2**31 - 1
"""The first vote of a class that has none."""

_N_BUCKETS = 13, 29, 59, 127, 257, 541, 1109
"""The sizes that the table takes in turn, each until it has more classes than buckets."""


@kernel
def note_first_votes(trees: Trees, leaves: Ints, first: int, first_votes: Ints) -> None:
    """Note in `first_votes`, `(n_rows, n_classes)`, the first tree to vote for each class.

    `leaves` is `(n_trees, n_rows)`, for the trees from `first` on.
    """
    for tree in range(len(leaves)):
        for row in range(leaves.shape[1]):
            if leaves[tree, row] != NO_LEAF:
                label = int(trees.value[trees.starts[tree] + leaves[tree, row]])
                first_votes[row, label] = min(first_votes[row, label], first + tree)


def _hash(value: float) -> int:
    """Return MurmurHash64A (Appleby, 2008) of a double, as a C++ table has it."""
    if value == 0:
        return 0
    factor, mask = 0xC6A4A7935BD1E995, 2**64 - 1

    def mixed(word: int) -> int:
        word = word * factor & mask
        return word ^ word >> 47

    (bits,) = struct.unpack("<Q", struct.pack("<d", value))
    word = ((0xC70F6907 ^ 8 * factor) ^ mixed(bits) * factor) & mask
    return mixed(mixed(word))


def _inserted(labels: Sequence[int], hashes: Sequence[int], listed: list[int], size: int) -> list:
    """Put each class just before the first listed one of its bucket, or else at the front."""
    for label in labels:
        same = (k for k, other in enumerate(listed) if (hashes[other] - hashes[label]) % size == 0)
        listed.insert(next(same, 0), label)
    return listed


def _table_order(labels: list[int], hashes: Sequence[int]) -> list[int]:
    listed: list[int] = []
    for size in _N_BUCKETS:
        if len(listed) < len(labels):
            listed = _inserted(listed + labels[len(listed) : size], hashes, [], size)
    return listed


def tied_rows(votes: Ints) -> np.ndarray:
    """List the rows of `votes`, `(n_rows, n_classes)`, in which several classes have the most."""
    most = votes.max(axis=1, keepdims=True, initial=1)
    return np.flatnonzero(np.count_nonzero(votes == most, axis=1) > 1)


def draw_winners(votes: Ints, first_votes: Ints, values: Sequence[float], seed: int) -> Ints:
    """Return the class of each tied row. `values` are the numbers by which ranger knows them."""
    hashes, winners, known = list(map(_hash, values)), np.empty(len(votes), np.int32), {}
    orders, is_tied = np.argsort(first_votes, axis=1), votes == votes.max(axis=1, keepdims=True)
    for row, count in enumerate(np.count_nonzero(votes, axis=1).tolist()):
        key = orders[row, :count].tobytes(), is_tied[row].tobytes()
        if key not in known:
            listed = _table_order(orders[row, :count].tolist(), hashes)
            tied = [label for label in listed if is_tied[row, label]]
            known[key] = tied[first_below(seed, len(tied))]
        winners[row] = known[key]
    return winners
