"""The second thread of a fit on R's stream."""

import threading
from contextlib import closing

import pytest

from pyrandomforest import runif, set_seed
from pyrandomforest.engine import builder as background
from tests.forests import KINDS, assert_same_forest, forest_of


@pytest.fixture(autouse=True)
def _hand_over_every_job(monkeypatch):
    monkeypatch.setattr(background, "_LEAST_SECONDS", 0)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", KINDS)
def test_a_second_thread_changes_neither_the_forest_nor_the_stream(kind):
    def fit(n_jobs):
        set_seed(1)
        return forest_of(kind, n_jobs=n_jobs), list(runif(3))

    (alone, next_draws), (helped, helped_draws) = fit(1), fit(2)
    assert_same_forest(alone, helped)
    assert next_draws == helped_draws


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_jobs_leave_the_calling_thread_only_if_a_second_is_allowed(n_jobs):
    threads = []
    with closing(background.Background(n_jobs)) as jobs:
        jobs.run(lambda: threads.append(threading.current_thread()))
        jobs.wait()
    assert (threads == [threading.current_thread()]) == (n_jobs == 1)


def test_an_error_in_a_job_reaches_the_caller():
    with closing(background.Background(2)) as jobs:
        jobs.run(int, "no number")
        with pytest.raises(ValueError, match="no number"):
            jobs.wait()
