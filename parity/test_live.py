"""Every case against a running R. PARITY_FIRST=100000 draws other random cases."""

import os
from functools import cache

import pytest

from parity import cases
from parity.case import assert_agrees
from parity.r import in_r

FIRST = int(os.environ.get("PARITY_FIRST", "0"))
NAMES = {group: cases.names(group, live=True, first=FIRST) for group in cases.GROUPS}


@cache
def answers(group):
    return in_r([cases.find(group, name) for name in NAMES[group]])


@pytest.mark.parametrize(
    ("group", "name"),
    [
        pytest.param(group, name, marks=pytest.mark.xdist_group(group))
        for group, names in NAMES.items()
        for name in names
    ],
)
def test_python_gives_what_R_gives(group, name):
    assert_agrees(cases.find(group, name), answers(group)[name])
