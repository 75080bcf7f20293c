"""A real cluster, of two worker processes on the loopback address, and killing its workers."""

from contextlib import contextmanager

import psutil
from distributed import Client, LocalCluster

from pyrandomforest import randomForest
from pyrandomforest.engine.builder import ForestBuilder
from tests.forests import assert_same_forest
from tests.trees.reference import mixed_table


@contextmanager
def local_client(n_workers=2, processes=True):
    settings = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    # Even with no dashboard the scheduler serves HTTP, and would take the usual port 8787.
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=2, processes=processes, **settings
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_fit_outlives(client, monkeypatch, victims):
    """Kill so many of the cluster's workers at the tenth tree, and compare with a local fit."""
    table, settings = mixed_table(90, 5), {"ntree": 150, "importance": True, "random_state": 2}
    local, add = randomForest("y ~ .", table, **settings), ForestBuilder.submit
    doomed = list(client.cluster.workers.values())[:victims]
    addresses = {nanny.worker_address for nanny in doomed}

    def add_and_kill(builder, batch):
        add(builder, batch)
        if batch.places.stop == 10:
            for nanny in doomed:
                psutil.Process(nanny.pid).kill()

    # One tree to a task, so that many are still to be submitted when the workers die.
    monkeypatch.setattr("pyrandomforest.engine.distributed._ROWS_TIMES_TREES", 1)
    monkeypatch.setattr(ForestBuilder, "submit", add_and_kill)
    assert_same_forest(randomForest("y ~ .", table, client=client, **settings), local)
    assert not addresses & client.nthreads().keys()
