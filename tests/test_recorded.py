"""The cases of parity/cases against what R gave when `python -m parity.record` last ran."""

import pytest

from parity import cases
from parity.case import assert_agrees
from parity.record import FOLDER, recorded


@pytest.mark.parametrize(
    ("group", "name"),
    [(group, name) for group in cases.GROUPS for name in cases.names(group, live=False)],
)
def test_python_gives_what_R_gave(group, name):
    assert_agrees(cases.find(group, name), recorded(group)[name])


def test_the_fixtures_stay_small():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000
