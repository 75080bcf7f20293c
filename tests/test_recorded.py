"""The cases of tests/cases/groups against what R gave when `python -m tools.record` last ran."""

import math
from functools import cache

import pytest

from tests.cases import catalog
from tests.cases.case import assert_agrees
from tests.cases.recordings import FOLDER, recorded

THROUGH_EXP_OR_LOG = {"analysis", "caret_tuning", "exp_log", "gbm", "generator", "tree"}


@cache
def has_the_recorded_exp_and_log():
    """Say whether this platform rounds as glibc did, on the processor that made the recordings."""
    case, known = catalog.find("exp_log", "random-0"), recorded("exp_log")["random-0"]
    powers = zip(case.inputs["powers"], known["exp"], strict=True)
    numbers = zip(case.inputs["numbers"], known["log"], strict=True)
    same_exp = all(math.exp(x) == y for x, y in powers if x < 700)
    return same_exp and all(math.log(x) == y for x, y in numbers)


@pytest.mark.parametrize(
    ("group", "name"),
    [(group, name) for group in catalog.GROUPS for name in catalog.names(group, live=False)],
)
def test_python_gives_what_R_gave(group, name):
    exact = group not in THROUGH_EXP_OR_LOG or has_the_recorded_exp_and_log()
    assert_agrees(catalog.find(group, name), recorded(group)[name], 0.0 if exact else 1e-13)


def test_the_fixtures_stay_small():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000
