"""Reading the table in docs/exports.md."""

import re
from typing import NamedTuple

from tests.pages import ROOT


class Entry(NamedTuple):
    """One of R's functions. A cell that does not start with code is read as empty."""

    r: str
    python: str
    arguments: list[tuple[str, str]]


def _code(cell):
    found = re.match(r" *`([^`]*)`", cell)
    return found[1] if found else ""


def entries():
    lines = (ROOT / "docs" / "exports.md").read_text(encoding="utf-8").splitlines()
    found = []
    for line in [line for line in lines if line.startswith("|")][2:]:
        r, python, r_argument, python_argument = map(_code, line.split("|")[1:-1])
        if r:
            found.append(Entry(r, python, []))
        found[-1].arguments.append((r_argument, python_argument))
    return found
