"""The table of cases: one module in groups/ for each group.

A module has `FIXED`, a list of cases. It may also have `draw(rng)`, which makes a random case
from a `numpy.random.RandomState`, with `LIVE`, how many are run against R, and `RECORDED`, how
many of those are kept as fixtures.
"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

GROUPS = sorted(path.stem for path in Path(__file__).with_name("groups").glob("*.py"))


def names(group, live, first=0):
    """Name a group's cases. Random ones are numbered from `first`."""
    module = import_module(f"tests.cases.groups.{group}")
    count = getattr(module, "LIVE" if live else "RECORDED", 0)
    return [case.name for case in module.FIXED] + [f"random-{first + i}" for i in range(count)]


def find(group, name):
    module = import_module(f"tests.cases.groups.{group}")
    if name.startswith("random-"):
        # Unlike a Generator, a RandomState gives the same draws in every NumPy release.
        return replace(module.draw(np.random.RandomState(int(name[7:]))), name=name)
    return next(case for case in module.FIXED if case.name == name)
