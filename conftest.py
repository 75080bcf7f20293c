"""Settings for the tests and the docstring examples, made before Numba or matplotlib loads."""

import os
import signal
import sys
from pathlib import Path

import pytest

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["MPLBACKEND"] = "Agg"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / ".numba_cache")

# Light optimisation compiles sooner. NUMBA_OPT=3 tests the machine code that users get.
if os.environ.setdefault("NUMBA_OPT", "1") == "1":
    os.environ["NUMBA_LOOP_VECTORIZE"] = "0"

# These run only when they are named: pytest tests/slow
collect_ignore = ["tests/slow"]

# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def needs_other_kernels(item):
    """Say whether a test is one of those that compile much, but not the parallel engine."""
    places = ("tests/test_recorded.py", "tests/packages/gbm/", "tests/packages/tree/")
    return item.nodeid.startswith(places) and "ranger" not in item.nodeid


def pytest_collection_modifyitems(config, items):
    """Start the first two workers on different kernels, so that each finds the other's cached.

    `--dist worksteal` gives each worker an equal run of consecutive tests.
    """
    if not hasattr(config, "workerinput"):
        return
    others = [item for item in items if needs_other_kernels(item)]
    rest = [item for item in items if not needs_other_kernels(item)]
    rest.sort(key=lambda item: not item.nodeid.startswith("tests/engine/growers/"))
    share = len(items) // config.workerinput["workercount"]
    items[:] = rest[:share] + others + rest[share:]


@pytest.fixture(autouse=True)
def _fresh_state():
    """Leave no seed and no figure for the next test."""
    yield
    if "pyrandomforest.rbase.random" in sys.modules:
        sys.modules["pyrandomforest.rbase.random"].set_seed(None)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
