"""Every case against a running R. PARITY_FIRST=100000 draws other random cases."""

import os
from functools import cache

import pytest

from parity.r import in_r
from tests.cases import catalog
from tests.cases.case import assert_agrees

FIRST = int(os.environ.get("PARITY_FIRST", "0"))
NAMES = {group: catalog.names(group, live=True, first=FIRST) for group in catalog.GROUPS}


@cache
def answers(group):
    return in_r([catalog.find(group, name) for name in NAMES[group]])


@pytest.mark.parametrize(
    ("group", "name"),
    [
        pytest.param(group, name, marks=pytest.mark.xdist_group(group))
        for group, names in NAMES.items()
        for name in names
    ],
)
def test_python_gives_what_R_gives(group, name):
    assert_agrees(catalog.find(group, name), answers(group)[name])
