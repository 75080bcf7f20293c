"""The section `paths`: uses that the ten workloads do not cover, each against its best peer.

A module's `CASES` maps a title to a function that returns our seconds, the peer and its seconds.
"""

from importlib import import_module

import pandas as pd

from benchmarks.measure import apart

MODULES = "splits", "inputs", "small", "tools"


def _measure(module):
    cases = import_module(f"{__name__}.{module}").CASES
    return {title: case() for title, case in cases.items()}


def paths():
    rows = {title: row for module in MODULES for title, row in apart(_measure, module).items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["ours", "peer", "theirs"])
    yield "Seconds on other paths", table.assign(ratio=table.theirs / table.ours)
