"""Some rows' proximities to all rows, as sparse blocks, so that no n x n matrix is ever held."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.forest.accumulators.errors import OutOfBag
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.base import Forest
from pyrandomforest.trees.format import take
from pyrandomforest.trees.routing import find_leaves

Sparse = Any
"""scipy's compressed rows, which is not imported just to name a type."""

_PAIRS_AT_ONCE = 1 << 20
_TREES_AT_ONCE = 16


class Neighbours:
    """The rows in each leaf of a forest. With `out_of_bag`, only those that were not drawn."""

    def __init__(self, forest: Forest, x: Floats, out_of_bag: bool, n_jobs: int) -> None:
        from scipy.sparse import csr_array

        trees, n_levels = kept_trees(forest), forest.schema.n_levels
        oob_mask = forest[OutOfBag].oob_mask(range(forest.n_trees))
        oob_mask |= not out_of_bag

        def route(some: range) -> np.ndarray:
            wanted = oob_mask[some.start : some.stop]
            return find_leaves(take(trees, some.start, some.stop), x, n_levels, wanted)

        leaves = np.vstack(list(in_order(route, spans(0, forest.n_trees, _TREES_AT_ONCE), n_jobs)))
        row, tree = np.nonzero(oob_mask.T)
        places = row, trees.starts[tree] + leaves[tree, row]
        shape = x.shape[1], len(trees.nodes)
        self._leaves = csr_array((np.ones(len(row), np.int32), places), shape)
        self._members = self._leaves.T.tocsr()
        padded = np.pad(oob_mask.T, ((0, 0), (0, -forest.n_trees % 64)))
        self._oob_bits = np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64).T.copy()
        self._n_jobs = n_jobs

    def _proximities(self, rows: Longs) -> tuple[Longs, Sparse]:
        shared = self._leaves[rows] @ self._members
        shared.sort_indices()
        own = np.repeat(rows, np.diff(shared.indptr))
        n_trees_in_common = np.zeros(shared.nnz, np.int32)
        for words in self._oob_bits:
            n_trees_in_common += np.bitwise_count(words[own] & words[shared.indices])
        shared.data = shared.data / n_trees_in_common
        return rows, shared

    def mean_leaf_sizes(self, rows: Longs) -> Floats:
        """Return the mean number of rows in the leaves that each of these rows is in."""
        return self._total_leaf_sizes(rows) / np.maximum(1, np.diff(self._leaves.indptr)[rows])

    def leaf_totals(self, rows: Longs, table: Sparse) -> Sparse:
        """Add up `table`, `(n_rows, n_columns)`, over every leaf that each of these rows is in."""
        return self._leaves[rows] @ (self._members @ table)

    def _total_leaf_sizes(self, rows: Longs) -> Longs:
        return self._leaves[rows] @ np.diff(self._members.indptr).astype(np.int64)

    def of(self, rows: Longs) -> Iterator[tuple[Longs, Sparse]]:
        """Yield blocks of the rows, each with its sparse proximities, `(n_block, n_rows)`."""
        pairs = np.minimum(self._total_leaf_sizes(rows), self._leaves.shape[0])
        block = np.cumsum(pairs) // _PAIRS_AT_ONCE
        blocks = np.split(rows, np.flatnonzero(np.diff(block)) + 1)
        return in_order(self._proximities, blocks, self._n_jobs)
