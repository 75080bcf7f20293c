"""Collecting a forest's trees as they grow, without ever holding them twice."""

import numpy as np

from pyrandomforest.memory import require_memory
from pyrandomforest.trees.format import NODE, Trees

_BYTES_PER_NODE = NODE.itemsize + 8 + 4


class TreeStore:
    """Room for a known number of trees of unknown size."""

    def __init__(self, ntree: int) -> None:
        self._filled = 0
        self._trees = Trees(
            np.zeros(ntree + 1, np.int64),
            np.empty(0, NODE),
            np.empty(0),
            np.empty(0, np.int32),
            np.zeros(ntree + 1, np.int64),
            np.empty(0, np.uint64),
        )

    def add(self, trees: Trees, shift: float = 0.0) -> None:
        """Append trees, with `shift` added to their values."""
        kept, first = self._trees, self._filled
        self._filled += trees.ntree
        node, word = int(kept.starts[first]), int(kept.set_starts[first])
        nodes, words = node + len(trees.nodes), word + len(trees.level_sets)
        if nodes > len(kept.nodes) or words > len(kept.level_sets):
            to_come = 1.02 * kept.ntree / self._filled
            require_memory(
                to_come * (nodes * _BYTES_PER_NODE + words * 8),
                f"A forest of {kept.ntree:,} such trees",
                "Lower ntree, raise nodesize, set maxnodes, or pass keep_forest=False.",
            )
            self._resize(int(nodes * to_come), int(words * to_come))
            kept = self._trees
        kept.starts[first : self._filled + 1] = trees.starts + node
        kept.set_starts[first : self._filled + 1] = trees.set_starts + word
        # Records are copied field by field, several times as slowly as plain words.
        kept.nodes[node:nodes].view(np.uint64)[:] = trees.nodes.view(np.uint64)
        np.add(trees.value, shift, out=kept.value[node:nodes])
        kept.weight[node:nodes] = trees.weight
        kept.level_sets[word:words] = trees.level_sets

    def finish(self) -> Trees:
        self._resize(int(self._trees.starts[-1]), int(self._trees.set_starts[-1]))
        return self._trees

    def _resize(self, nodes: int, words: int) -> None:
        if not len(self._trees.nodes):  # Unlike a resize, this touches no page before it is used.
            self._trees = self._trees._replace(
                nodes=np.empty(nodes, NODE), value=np.empty(nodes), weight=np.empty(nodes, np.int32)
            )
        # No view of these arrays outlives a call, so they can be reallocated in place.
        for array in (self._trees.nodes, self._trees.value, self._trees.weight):
            array.resize(nodes, refcheck=False)
        self._trees.level_sets.resize(words, refcheck=False)
