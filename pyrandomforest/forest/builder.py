"""Adding batches of trees to a forest's accumulators, from many threads and in tree order."""

import threading
from collections.abc import Collection
from dataclasses import dataclass

from pyrandomforest.forest.base import Accumulator, Forest
from pyrandomforest.forest.batches import BatchResult, BatchTask


@dataclass
class _Queue:
    """Some accumulators, or one block of their rows, which take the batches one at a time."""

    accumulators: list[Accumulator]
    block: int
    n_trees: int
    busy: bool = False


class ForestBuilder:
    """Takes a forest, which it changes, from its present number of trees to `n_trees`.

    Batches may be submitted in any order. The thread that submits one also does whatever adding
    has become possible, and never waits for another, so no thread has to do the adding alone.
    The caller adds to the accumulators in `left_out` itself.
    """

    def __init__(
        self, forest: Forest, n_trees: int, task: BatchTask, left_out: Collection[type] = ()
    ) -> None:
        self._forest, self._lock = forest, threading.Lock()
        self._waiting: dict[int, BatchResult] = {}
        for each in forest.results.values():
            each.open(forest, n_trees, task)
        own = [each for kind, each in forest.results.items() if kind not in left_out]
        by_rows, whole = ([a for a in own if a.by_rows == flag] for flag in (True, False))
        self._queues = [_Queue(whole, 0, forest.n_trees)]
        self._queues += [_Queue(by_rows, block, forest.n_trees) for block in range(task.n_blocks)]

    def submit(self, batch: BatchResult) -> None:
        with self._lock:
            self._waiting[batch.first] = batch
        for queue in self._queues:
            while self._advance(queue):
                pass

    def _advance(self, queue: _Queue) -> bool:
        """Give a queue its next batch, unless that has not arrived or the queue is busy."""
        with self._lock:
            if queue.busy or queue.n_trees not in self._waiting:
                return False
            queue.busy, batch = True, self._waiting[queue.n_trees]
        deferred = []
        try:
            for each in queue.accumulators:
                deferred.append(each.add(self._forest, batch, queue.block))
            with self._lock:
                queue.busy, queue.n_trees = False, batch.places.stop
                self._forest.n_trees = min(each.n_trees for each in self._queues)
                if self._forest.n_trees >= queue.n_trees:
                    del self._waiting[batch.first]
        finally:
            for work in filter(None, deferred):
                work()
        return True

    def finish(self, n_jobs: int) -> None:
        for each in self._forest.results.values():
            each.close(self._forest, n_jobs)
