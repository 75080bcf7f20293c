"""Ctrl-C, threads, processes, read-only installs and limits."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import load_dataset, predict, randomForest, runif, set_seed
from pyrandomforest._util.threads import in_order, stop_if_abandoned
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.builder import ForestBuilder
from pyrandomforest.engine.growers.r_stream import grower
from pyrandomforest.rbase.random import stream
from pyrandomforest.trees import routing
from tests.forests import assert_same_forest, assert_same_value, forest_of, table_for
from tests.pages import ROOT
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*out of bag", "ignore:.*fork")
both_engines = pytest.mark.parametrize("random_state", [None, 1], ids=["R", "parallel"])
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource limits")


def press_ctrl_c_during(monkeypatch, owner, name):
    """Interrupt at the third call of a function, and return the list of its calls."""
    original, calls, lock = getattr(owner, name), [], threading.Lock()

    def interrupting(*args):
        with lock:
            calls.append(name)
            if len(calls) == 3:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return original(*args)

    monkeypatch.setattr(owner, name, interrupting)
    return calls


@posix
@both_engines
def test_ctrl_c_ends_a_fit_and_leaves_the_package_usable(random_state, monkeypatch):
    set_seed(1)
    expected, threads = forest_of("regression", random_state=random_state), threading.active_count()
    calls = press_ctrl_c_during(monkeypatch, ForestBuilder, "submit")
    with pytest.raises(KeyboardInterrupt):
        forest_of("no trees", 100_000, random_state=random_state)
    assert 3 <= len(calls) < 500  # Other threads finish the batches that they were given.
    assert threading.active_count() <= threads
    with ThreadPoolExecutor(1) as pool:  # Another thread would wait for ever on a leaked lock.
        pool.submit(set_seed, 1).result(timeout=60)
    assert_same_forest(forest_of("regression", random_state=random_state), expected)


def test_a_worker_gives_up_once_its_result_is_not_wanted():
    started, outcomes = threading.Event(), []

    def work(item):
        if item == 0:
            return started.wait(60)
        started.set()
        try:
            for _ in range(6000):
                stop_if_abandoned()
                time.sleep(0.01)
        except CancelledError:
            outcomes.append("gave up")

    with closing(in_order(work, range(2), 2)) as results:
        assert next(results)
    assert outcomes == ["gave up"]
    stop_if_abandoned()  # The caller's own thread goes on.


@pytest.mark.parametrize("kind", ["regression", "classification"])
def test_a_seeded_tree_is_the_same_in_steps_of_one_node(kind, monkeypatch):
    set_seed(1)
    expected = forest_of(kind)
    monkeypatch.setattr(grower, "_VALUES_PER_STEP", 1)
    set_seed(1)
    assert_same_forest(forest_of(kind), expected)


@posix
def test_ctrl_c_ends_a_prediction(monkeypatch):
    rf, table = forest_of("regression", 64, random_state=1), table_for("regression")
    expected = predict(rf, table)
    calls = press_ctrl_c_during(monkeypatch, routing, "find_leaves")
    with pytest.raises(KeyboardInterrupt):
        predict(rf, table.iloc[np.arange(400_000) % 90], n_jobs=2)
    assert len(calls) < 12  # Of 98.
    assert_same_value(predict(rf, table), expected, "predict")


def fit_and_predict(random_state):
    rf = forest_of("classification", 30, random_state=random_state, n_jobs=2)
    return predict(rf, table_for("classification"), type="prob")


def seeded_fit_and_predict(random_state):
    set_seed(1)
    return fit_and_predict(random_state)


def test_fits_and_predictions_work_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        for state, result in enumerate(pool.map(fit_and_predict, range(8))):
            assert_same_value(result, fit_and_predict(state), "predict")


def test_concurrent_fits_on_the_stream_run_one_after_another():
    set_seed(1)
    in_turn = {fit_and_predict(None).to_numpy().tobytes() for _ in range(4)}, runif(1)
    set_seed(1)
    with ThreadPoolExecutor(4) as pool:
        at_once = {table.to_numpy().tobytes() for table in pool.map(fit_and_predict, [None] * 4)}
    assert (at_once, runif(1)) == in_turn


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_fits_work_in_child_processes(method):
    expected = [seeded_fit_and_predict(state) for state in (None, 1)]
    held, done = threading.Event(), threading.Event()

    def hold_the_stream():
        with stream():
            held.set()
            done.wait()

    threading.Thread(target=hold_the_stream).start()
    held.wait()
    try:
        with multiprocessing.get_context(method).Pool(1) as pool:
            results = pool.map_async(seeded_fit_and_predict, (None, 1)).get(timeout=200)
    finally:
        done.set()
    for result, wanted in zip(results, expected, strict=True):
        assert_same_value(result, wanted, "predict")


def run_python(code, folder=ROOT, **environment):
    command, env = [sys.executable, "-B", "-c", code], {**os.environ, **environment}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=200)
    return done.stdout + done.stderr


def test_a_forest_fits_although_numba_is_switched_off_for_debugging():
    code = (
        "import pyrandomforest as p; "
        "print(p.randomForest('medv ~ .', p.load_dataset('Boston'), random_state=1).mse[-1])"
    )
    expected = randomForest("medv ~ .", load_dataset("Boston"), random_state=1).mse[-1]
    assert run_python(code, NUMBA_DISABLE_JIT="1").strip() == str(expected)


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    # A file in a folder's place stops root too, which permissions do not.
    package = tmp_path / "pyrandomforest"
    shutil.copytree(ROOT / "pyrandomforest", package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    nowhere = str(package / "__pycache__" / "cache")
    code = (
        "import pyrandomforest as p; p.randomForest; p.set_seed(1); print(p.runif(1), p.__file__)"
    )
    output = run_python(code, tmp_path, NUMBA_CACHE_DIR="", HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert output.strip() == f"[0.26550866] {package / '__init__.py'}"


@both_engines
@pytest.mark.parametrize("classify", [True, False])
def test_a_tree_as_deep_as_it_has_rows(random_state, classify, tmp_path):
    rows = 2500
    x, y = pd.DataFrame({"a": np.arange(rows)}), np.arange(rows) % 2
    y = pd.Categorical(y) if classify else (1 - 2.0 * y) * (rows + x.a)
    set_seed(1)
    rf = randomForest(
        x, y, ntree=1, replace=False, sampsize=rows, nodesize=1, random_state=random_state
    )
    left, depth = rf._fitted[KeptTrees].trees.nodes["left"], np.zeros(2 * rows, int)
    for node in np.flatnonzero(left):
        depth[left[node] : left[node] + 2] = depth[node] + 1
    assert depth.max() == rows - 1
    np.testing.assert_allclose(predict(rf, x).astype(float), np.asarray(y, float), rtol=1e-12)


def test_a_proximity_matrix_too_large_for_memory_is_refused_before_any_tree(monkeypatch):
    monkeypatch.setattr(ForestBuilder, "submit", None)
    x = np.arange(2_000_000.0)
    with pytest.raises(ValueError, match=r"2,000,000 x 2,000,000 would need 32,0\d\d.\d GB"):
        randomForest(x, x, proximity=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_results_are_refused_under_a_memory_cap():
    output = run_python(
        "import resource, numpy as np\n"
        "from pyrandomforest import randomForest\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, -1))\n"
        "x = np.arange(20_000.0)\n"
        "for more in ({}, dict(proximity=False, keep_inbag=True, ntree=10**5),\n"
        "             dict(proximity=False, sampsize=10**8)):\n"
        "    try: randomForest(x, **more)\n"
        "    except ValueError as refusal: print(refusal)\n"
    )
    subjects = [line.split(" would need ")[0] for line in output.splitlines()]
    assert subjects == [
        "A proximity matrix of 20,000 x 20,000",
        "The bags of 100,000 trees",
        "A bag of 100,000,000 rows",
    ]


@pytest.mark.parametrize(
    "argument", [{"ntree": 10**6 + 1}, {"sampsize": 1e30}, {"nPerm": 1001}, {"n_jobs": 10**5}]
)
def test_arguments_past_their_limits_are_refused_by_name(argument):
    with pytest.raises(ValueError, match=f"{next(iter(argument))} .*at most"):
        randomForest("y ~ .", mixed_table(30, 1), **argument)
