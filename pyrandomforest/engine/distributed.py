"""Growing trees on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from pyrandomforest._util.messages import warn
from pyrandomforest._util.resources import require_extra
from pyrandomforest._util.threads import spans
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.growers.base import Grower

_ROWS_TIMES_TREES = 1 << 20
"""The most in one task, whose results are then some tens of megabytes."""

_TASKS_PER_THREAD = 16
"""Submitted at once. More would pile up results; fewer let workers idle and lose the table."""

_MAX_SENDS = 3
_QUIET_SECONDS = 30


class _WorkerTask:
    """A task as a worker holds it. The ranking of the columns is done there, once."""

    def __init__(self, task: BatchTask, seed: int) -> None:
        self._task, self._seed = task, seed
        self._lock = threading.Lock()
        self._grower: Grower | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _WorkerTask, (self._task, self._seed)

    def grow_trees(self, numbers: range) -> BatchResult:
        with self._lock:
            self._grower = self._grower or self._task.new_grower(self._seed, 1)
        return self._task.run(self._grower, numbers)


def _check_client(client: Any) -> None:
    require_extra("dask")
    from distributed import Client

    if not isinstance(client, Client):
        raise TypeError(
            f"client must be a dask.distributed.Client, such as Client(cluster), not "
            f"{type(client).__name__}."
        )
    if client.asynchronous or client.status != "running":
        raise ValueError("client must be open, and not asynchronous. Make a new Client(cluster).")


def _wait_for_a_worker(client: Any) -> None:
    """Submit a trivial task, since an adaptive cluster starts no worker for data that is sent."""
    if client.nthreads():
        return
    probe = client.submit(int, pure=False)
    try:
        probe.result(timeout=_QUIET_SECONDS)
    except TimeoutError:
        warn(
            "The cluster has no workers, and the fit is waiting for one. If none is on its way, "
            "interrupt the fit and call cluster.scale or cluster.adapt."
        )
        probe.result()
    finally:
        probe.release()


def _window(client: Any) -> int:
    """Return how many tasks to keep submitted, which follows the cluster as it grows."""
    return _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))


def _batch_results(
    client: Any, task: BatchTask, seed: int, numbers: range
) -> Generator[BatchResult, None, None]:
    _wait_for_a_worker(client)
    sent = client.scatter(_WorkerTask(task, seed), broadcast=True, hash=False)
    window = _window(client)
    size = min(-(-len(numbers) // window), max(1, _ROWS_TIMES_TREES // task.n_rows))
    size = 1 if task.data.task is Task.UNSUPERVISED else size  # Each tree has its own rows.
    ahead: deque[Any] = deque()
    try:
        for batch in spans(numbers.start, numbers.stop, size):
            ahead.append(client.submit(_WorkerTask.grow_trees, sent, batch, pure=False))
            if len(ahead) > window:
                yield ahead.popleft().result()
                window = _window(client)
        while ahead:
            yield ahead.popleft().result()
    finally:
        # A traceback keeps these alive, and with them the table on every worker.
        for future in (*ahead, sent):
            future.release()


def grow_on_cluster(
    client: Any, task: BatchTask, seed: int, numbers: range
) -> Generator[BatchResult, None, None]:
    """Yield the results of these trees in order.

    Dask runs a dead worker's tasks again, but cannot remake the table if no worker has it left.
    """
    _check_client(client)
    for attempt in range(1, _MAX_SENDS + 1):
        try:
            with closing(_batch_results(client, task, seed, numbers)) as results:
                for result in results:
                    numbers = numbers[result.trees.n_trees :]
                    yield result
            return
        except (CancelledError, OSError) as fault:  # OSError: a worker died while it was sent.
            if attempt == _MAX_SENDS or client.status != "running":
                raise RuntimeError(
                    "The cluster could not take or keep the training table. It needs running "
                    "workers, each with memory for the whole table. See their logs."
                ) from fault
