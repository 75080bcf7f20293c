"""How much of a fit or a prediction only one thread can do at a time."""

import random
import resource
import threading
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pandas as pd

import pyrandomforest as prf
from benchmarks.measure import THREADS, apart
from benchmarks.workloads import WORKLOADS
from pyrandomforest.engine.forest import Accumulator

N_TREES = 500
NAMES = "Boston", "California", "letters", "Friedman", "two classes", "wide"


def _watch_gil(stop, waits):
    """Take short naps. Waking costs a second context switch only if another thread has the GIL."""
    while not stop.is_set():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        time.sleep(random.uniform(0.0005, 0.0015))
        waits.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before > 1)


def _timed(add, queues):
    """Wrap an accumulator's `add`, to charge its time to the queue in which it takes its turn."""

    def timed(accumulator, forest, batch, block):
        started = time.thread_time()
        deferred = add(accumulator, forest, batch, block)
        queues[accumulator.by_rows, block] += time.thread_time() - started
        return deferred

    return timed


def serial_shares(job, least_seconds=3):
    """Return the serial shares of a job's CPU time. They overlap, so their sum is a bound."""
    stop, waits, queues = threading.Event(), [], Counter()
    watcher = threading.Thread(target=_watch_gil, args=(stop, waits))
    with ExitStack() as stack:
        for kind in Accumulator.__subclasses__():
            stack.enter_context(mock.patch.object(kind, "add", _timed(kind.add, queues)))
        watcher.start()
        clocks = time.perf_counter, time.process_time, time.thread_time
        clocks += (partial(time.clock_gettime, time.pthread_getcpuclockid(watcher.ident)),)
        starts = [clock() for clock in clocks]
        while time.perf_counter() - starts[0] < least_seconds:
            job()
        wall, process, caller, watching = (c() - s for c, s in zip(clocks, starts, strict=True))
        stop.set()
        watcher.join()
    seconds = {
        "GIL": wall * sum(waits) / len(waits),
        "calling thread": caller,
        "longest queue": max(queues.values(), default=0.0),
    }
    return 100 * pd.Series(seconds) / (process - watching)


def _measure(work):
    fit = partial(prf.randomForest, random_state=1, n_jobs=THREADS)
    head = work.head(600, 2)
    fit(head.x, head.y, ntree=40, importance=True).predict(head.x)
    forest = fit(work.x, work.y, ntree=N_TREES)
    rows = min(100_000, 20_000_000 // work.x.shape[1])
    newdata = work.x.sample(rows, replace=True, random_state=1, ignore_index=True)
    plain = serial_shares(lambda: fit(work.x, work.y, ntree=N_TREES))
    important = serial_shares(lambda: fit(work.x, work.y, ntree=N_TREES, importance=True))
    predicting = serial_shares(lambda: forest.predict(newdata, n_jobs=THREADS))
    return {
        **plain,
        "fit": plain.sum(),
        "with importance": important.sum(),
        "predict": predicting.sum(),
    }


def serial():
    table = pd.DataFrame({name: apart(_measure, WORKLOADS[name]()) for name in NAMES}).T
    share = table.fit / 100
    for cores in 16, 64:  # By Amdahl's law.
        table[f"projected speed-up on {cores}"] = 1 / (share + (1 - share) / cores)
    yield f"Serial work in per cent of CPU time, {N_TREES} trees", table
