"""Growing the parallel engine's trees on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from pyrandomforest.extras import require_extra
from pyrandomforest.forest.harvest import Harvest, Job
from pyrandomforest.growers.plan import Grower
from pyrandomforest.messages import warn
from pyrandomforest.threads import spans

_ROWS_TIMES_TREES = 1 << 20
"""The most in one task, whose results are then some tens of megabytes."""

_TASKS_PER_THREAD = 16
"""Submitted at once. More would pile up results; fewer let workers idle and lose the table."""

_MOST_SHIPMENTS = 3
_QUIET_SECONDS = 30


class _Shipment:
    """A job as a worker holds it. The ranking of the columns is done there, once."""

    def __init__(self, job: Job, seed: int) -> None:
        self._job, self._seed = job, seed
        self._lock = threading.Lock()
        self._grower: Grower | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shipment, (self._job, self._seed)

    def grow_trees(self, numbers: range) -> Harvest:
        from pyrandomforest.growers.parallel import ParallelGrower

        with self._lock:
            self._grower = self._grower or ParallelGrower(self._job.plan, self._seed, 1)
        return self._job.run(self._grower, numbers)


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
    """An adaptive cluster starts a worker for a task, but not for data that is being sent."""
    if client.nthreads():
        return
    task = client.submit(int, pure=False)
    try:
        task.result(timeout=_QUIET_SECONDS)
    except TimeoutError:
        warn(
            "The cluster has no workers, and the fit is waiting for one. If none is on its way, "
            "interrupt the fit and call cluster.scale or cluster.adapt."
        )
        task.result()
    finally:
        task.release()


def _window(client: Any) -> int:
    """Return how many tasks to keep submitted, which follows the cluster as it grows."""
    return _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))


def _harvests(client: Any, job: Job, seed: int, numbers: range) -> Generator[Harvest, None, None]:
    _wait_for_a_worker(client)
    shipment = client.scatter(_Shipment(job, seed), broadcast=True, hash=False)
    window = _window(client)
    rows = len(job.plan.y) + (0 if job.xtest is None else job.xtest.shape[1])
    size = min(-(-len(numbers) // window), max(1, _ROWS_TIMES_TREES // rows))
    ahead: deque[Any] = deque()
    try:
        for batch in spans(numbers.start, numbers.stop, 1 if job.plan.unsupervised else size):
            ahead.append(client.submit(_Shipment.grow_trees, shipment, batch, pure=False))
            if len(ahead) > window:
                yield ahead.popleft().result()
                window = _window(client)
        while ahead:
            yield ahead.popleft().result()
    finally:
        # A traceback keeps these alive, and with them the table on every worker.
        for future in (*ahead, shipment):
            future.release()


def harvests_from_cluster(
    client: Any, job: Job, seed: int, numbers: range
) -> Generator[Harvest, None, None]:
    """Yield the harvests of these trees in order.

    Dask runs a dead worker's tasks again, but cannot remake the table if no worker has it left.
    """
    _check_client(client)
    for shipments in range(1, _MOST_SHIPMENTS + 1):
        try:
            with closing(_harvests(client, job, seed, numbers)) as harvests:
                for harvest in harvests:
                    numbers = numbers[harvest.trees.ntree :]
                    yield harvest
            return
        except (CancelledError, OSError) as fault:  # OSError: a worker died while it was sent.
            if shipments == _MOST_SHIPMENTS or client.status != "running":
                raise RuntimeError(
                    "The cluster could not take or keep the training table. It needs running "
                    "workers, each with memory for the whole table. See their logs."
                ) from fault
