"""R 4.5's `contr.poly(n)` under three BLAS kernels, as `sprintf("%a", ...)` wrote it.

"avx2" and "avx512" are OpenBLAS with OPENBLAS_CORETYPE set to Haswell and SkylakeX, and
"reference" is Debian's libblas3.
"""

import json
from pathlib import Path

import numpy as np


def recorded_contrasts(blas):
    """Return each table, of shape (n_levels, n_levels - 1), by its number of levels."""
    lines = json.loads(Path(__file__).with_suffix(".json").read_text())[blas]
    return {
        int(count): np.reshape(list(map(float.fromhex, line.split())), (-1, int(count))).T
        for count, line in lines.items()
    }
