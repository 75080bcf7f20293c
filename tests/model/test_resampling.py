"""The loop that scores candidates over splits."""

import threading

import pytest

from pyrandomforest import runif, set_seed
from pyrandomforest._util.messages import warn
from pyrandomforest.model.resampling import run_trials
from pyrandomforest.rbase.random import Stream

SEEDS = [[1, 2], [3, 4]]


def test_trials_come_in_order_with_their_warnings_though_they_finish_out_of_order():
    second_is_done = threading.Event()

    def score(candidate, split, seed, n_jobs):
        assert seed != 1 or second_is_done.wait(10)
        warn(split + candidate)
        second_is_done.set()
        return split + candidate, seed, n_jobs

    with pytest.warns(UserWarning, match="[xy][ab]") as caught:
        found = [each.result for each in run_trials(score, "ab", "xy", SEEDS, 4, at_once=2)]
    assert found == [("xa", 1, 2), ("xb", 2, 2), ("ya", 3, 2), ("yb", 4, 2)]
    assert [str(each.message) for each in caught] == ["xa", "xb", "ya", "yb"]
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize("seeds", [None, SEEDS])
def test_trials_draw_from_rs_stream_in_turn_or_each_after_its_own_seed(seeds):
    set_seed(1)
    how = {"at_once": 4, "r_stream": seeds and Stream(9)}
    trials = run_trials(lambda *_: round(runif(1)[0], 7), "ab", "xy", seeds, 4, **how)
    # In R: set.seed(1); runif(4), and for (seed in 1:4) {set.seed(seed); runif(1)}.
    in_turn, reseeded = [0.3721239, 0.5728534, 0.9082078], [0.1848823, 0.1680415, 0.5858003]
    assert [each.result for each in trials] == [0.2655087, *(reseeded if seeds else in_turn)]


def test_one_at_a_time_no_trial_runs_before_it_is_asked_for():
    tried = []
    next(run_trials(lambda candidate, *_: tried.append(candidate), "abc", "x", [[1, 2, 3]], 4))
    assert tried == ["a"]


def test_failures_are_raised_or_counted():
    def score(candidate, *_):
        return int(candidate)

    with pytest.raises(ValueError, match=r"^invalid literal"):
        list(run_trials(score, "1a", "xy", SEEDS, 1))
    with pytest.warns(UserWarning, match="2 of 4 fits failed.*invalid literal"):
        found = list(run_trials(score, "1a", "xy", SEEDS, 1, may_fail=True))
    assert [(each.result, bool(each.fault)) for each in found] == [(1, False), (None, True)] * 2
    with pytest.raises(ValueError, match=r"No candidate could be fitted.*'a'"):
        list(run_trials(score, "ab", "xy", SEEDS, 1, may_fail=True))
