"""Reading R's results from tests/recorded, where `python -m tools.record` writes them."""

import json
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "recorded"


def unpack(layouts, numbers):
    """Cut a run of doubles into results. In a layout, a number is a count of doubles."""
    used = 0

    def result(part):
        nonlocal used
        if isinstance(part, list):
            return part
        used += part
        return numbers[used - part : used]

    return {
        case: layout if isinstance(layout, str) else {k: result(v) for k, v in layout.items()}
        for case, layout in layouts.items()
    }


@cache
def recorded(group):
    """Return the results of each case in a group, by the name of the case."""
    with np.load(FOLDER / f"{group}.npz") as file:
        return unpack(json.loads(file["layout"].item()), file["numbers"])


def recorded_contrasts(blas):
    """Return R 4.5's `contr.poly(n)`, of shape (n, n - 1), by n, as `sprintf("%a", ...)` wrote it.

    `blas` is "avx2" or "avx512", for OpenBLAS with OPENBLAS_CORETYPE set to Haswell or SkylakeX,
    or "reference", for Debian's libblas3.
    """
    lines = json.loads((FOLDER / "contrasts.json").read_text())[blas]
    return {
        int(count): np.reshape(list(map(float.fromhex, line.split())), (-1, int(count))).T
        for count, line in lines.items()
    }
