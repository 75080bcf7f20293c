"""Growing and predicting on a real cluster."""

import pickle
import time
from unittest.mock import Mock

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client

from pyrandomforest import grow, load_dataset, randomForest, runif, set_seed
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.builder import ForestBuilder
from pyrandomforest.sklearn import RandomForestClassifier
from tests.forests import KINDS, assert_same_forest, assert_same_value, forest_of
from tests.interop.clusters import assert_fit_outlives, local_client
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|no training row had)")


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def holds_nothing(client):
    return not any(client.has_what().values())


@pytest.mark.parametrize("kind", KINDS)
def test_every_figure_is_that_of_a_local_fit(client, kind):
    local = forest_of(kind, ntree=70, random_state=4)
    assert_same_forest(forest_of(kind, ntree=70, random_state=4, client=client), local)
    wait_until(lambda: holds_nothing(client))


def test_grow_carries_on_a_local_forest(client):
    grown = grow(forest_of("regression", ntree=5, random_state=4), 15, client=client)
    assert_same_forest(grown, forest_of("regression", ntree=20, random_state=4))


def test_the_table_goes_to_each_worker_once(client):
    def count_arrivals():
        from pyrandomforest.engine.distributed import _WorkerTask

        unpack, _WorkerTask.arrivals = _WorkerTask.__init__, []
        _WorkerTask.__init__ = lambda self, *parts: (self.arrivals.append(1), unpack(self, *parts))[
            1
        ]

    def arrivals():
        from pyrandomforest.engine.distributed import _WorkerTask

        return len(_WorkerTask.arrivals)

    client.run(count_arrivals)
    forest_of("regression", ntree=200, random_state=1, client=client)
    assert list(client.run(arrivals).values()) == [1, 1]


def test_a_failed_fit_leaves_nothing_on_the_workers(client, monkeypatch):
    monkeypatch.setattr(ForestBuilder, "submit", Mock(side_effect=ValueError("no room")))
    with pytest.raises(ValueError, match="no room") as kept:
        randomForest("y ~ .", mixed_table(2000, 1), ntree=200, random_state=1, client=client)
    wait_until(lambda: kept and holds_nothing(client))


def test_rs_stream_cannot_be_spread_over_a_cluster(client):
    set_seed(1)
    with pytest.raises(ValueError, match=r"cannot grow on a cluster\. Pass random_state"):
        forest_of("regression", client=client)
    assert forest_of("regression", random_state=1, client=client).engine == "parallel"
    assert runif(1)[0] == pytest.approx(0.2655086631)


def test_only_an_open_client_will_do(client):
    with pytest.raises(TypeError, match=r"such as Client\(cluster\), not LocalCluster"):
        forest_of("regression", client=client.cluster)
    closed = Client(client.cluster, set_as_default=False)
    closed.close()
    with pytest.raises(ValueError, match="client must be open"):
        forest_of("regression", client=closed)


@pytest.mark.parametrize(
    ("response", "arguments"),
    [
        ("Sales", {}),
        ("Urban", {}),
        ("Urban", {"cutoff": [0.1, 0.9]}),
        ("Urban", {"type": "prob"}),
        ("Urban", {"type": "vote", "norm_votes": False}),
        ("factor(Education)", {}),
        ("factor(Education)", {"type": "prob"}),
    ],
)
def test_lazy_predictions_are_those_made_in_memory(client, response, arguments):
    table = load_dataset("Carseats").astype({"ShelveLoc": str}).set_axis(np.arange(400) // 3)
    rf = randomForest(f"{response} ~ log(Price) + ShelveLoc + US", table, ntree=20, random_state=1)
    table["Price"] = table.Price.mask(table.index == 7)
    table["row"] = range(400)
    frame = dd.from_pandas(table, npartitions=4)
    lazy = rf.predict(frame[frame.row < 250], **arguments)  # The last partition is empty.
    expected = rf.predict(table[table.row < 250], **arguments)
    assert lazy.npartitions == 4
    assert_same_value(client.compute(lazy).result(), expected, response)


def test_nothing_is_read_until_asked_and_then_only_that_partition():
    table, read = mixed_table(90, 5), []
    rf = randomForest("y ~ .", table, ntree=10, random_state=1)

    def part(number):
        read.append(number)
        return table[30 * number : 30 * number + 30]

    frame = dd.from_map(part, range(3), meta=table[:0])
    lazy = rf.predict(frame)
    with pytest.raises(ValueError, match="lacks the column 'a'"):
        rf.predict(frame.drop(columns="a"))
    with pytest.raises(ValueError, match=r"nodes is for a table in memory.*compute"):
        rf.predict(frame, nodes=True)
    assert read == []
    assert lazy.partitions[1].compute(scheduler="sync").equals(rf.predict(table[30:60]))
    assert read == [1]


def test_a_lazy_result_keeps_the_fit_and_the_arguments_that_it_was_given():
    table = mixed_table(90, 5, classes=2)
    X, cutoff = table[["a", "b"]], np.array([0.1, 0.9])
    estimator = RandomForestClassifier(10, random_state=1).fit(X, table.y)
    rf = randomForest(X, table.y, ntree=10, random_state=1)
    expected = [each.predict(X, cutoff=cutoff) for each in (rf, estimator.forest_)]
    frame = dd.from_pandas(X, npartitions=2)
    lazy = [each.predict(frame, cutoff=cutoff) for each in (rf, estimator.forest_)]
    grow(rf, 30)
    estimator.fit(X, table.y[::-1])
    cutoff[:] = 0.9, 0.1
    for later, now in zip(lazy, expected, strict=True):
        assert later.compute(scheduler="sync").equals(now)


def test_the_training_rows_stay_out_of_the_graph():
    table = mixed_table(90, 5)
    rf = randomForest("y ~ a + b", table, ntree=10, maxnodes=4, random_state=1)
    lazy = rf.predict(dd.from_pandas(table.assign(a=0.0, y=0.0), npartitions=2))
    graph = pickle.dumps(dict(lazy.dask))
    assert rf._fitted[KeptTrees].trees.value.tobytes() in graph
    assert not any(table[name].to_numpy().tobytes() in graph for name in "ay")


def test_ties_go_to_the_first_class_whatever_the_partitions():
    table = mixed_table(90, 5, classes=2)
    set_seed(1)
    rf = randomForest("y ~ a + b", table, ntree=2)
    tied = rf.predict(table, type="prob")["u"] == 0.5
    predicted = rf.predict(dd.from_pandas(table, npartitions=3)).compute()
    assert tied.sum() > 10
    assert (predicted[tied] == "u").all()


def test_the_fit_outlives_a_killed_worker(client, monkeypatch):
    assert_fit_outlives(client, monkeypatch, victims=1)


def test_a_cluster_that_adapts_from_no_workers_starts_one(monkeypatch):
    monkeypatch.setattr("pyrandomforest.engine.distributed._QUIET_SECONDS", 0.001)
    local = forest_of("regression", ntree=40, random_state=4)
    with local_client(n_workers=0, processes=False) as client:
        client.cluster.adapt(minimum=0, maximum=1)
        with pytest.warns(UserWarning, match="no workers, and the fit is waiting"):
            grown = forest_of("regression", ntree=40, random_state=4, client=client)
    assert_same_forest(grown, local)
