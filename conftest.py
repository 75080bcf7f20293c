"""Settings for the tests and the docstring examples, made before Numba or matplotlib loads."""

import os
import signal
import sys
from pathlib import Path

import pytest

# Kernels cached without bounds checks would be reused as they are, hence a cache of their own.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / ".numba_cache")
os.environ["MPLBACKEND"] = "Agg"

# These run only when they are named: pytest tests/slow
collect_ignore = ["tests/slow"]

# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _fresh_state():
    """Leave no seed and no figure for the next test."""
    yield
    if "pyrandomforest.rbase.random" in sys.modules:
        sys.modules["pyrandomforest.rbase.random"].set_seed(None)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
