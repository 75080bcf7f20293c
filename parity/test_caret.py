"""What `train` works out before it fits, at sizes too large for whole cases."""

import numpy as np

from parity.r import run_r
from pyrandomforest.companions.caret.contrasts import MAX_ORDERED_LEVELS, polynomial_contrasts
from pyrandomforest.companions.caret.grid import read_grid
from pyrandomforest.data import Schema, Variable


def test_default_grids_are_carets():
    sizes = [(p, n) for p in [*range(2, 40), *range(495, 600), 1024, 5000] for n in (1, 3, 4, 15)]
    calls = "\n".join(f"show({width}, {length})" for width, length in sizes)
    printed = run_r(f"""suppressMessages(library(caret))
        grid <- getModelInfo("rf", regex = FALSE)$rf$grid
        show <- function(p, n) {{
          capture.output(found <- grid(matrix(0, 2, p), c(1.5, 2), n))
          cat(found$mtry, "\\n")
        }}
        {calls}""")
    for (width, length), line in zip(sizes, printed.splitlines(), strict=True):
        schema = Schema(tuple(map(Variable, range(width))), Variable("y"))
        assert read_grid(None, length, schema) == list(map(int, line.split())), (width, length)


def test_polynomial_contrasts_are_rs_to_rounding():
    printed = run_r(
        f'for (n in 2:{MAX_ORDERED_LEVELS}) cat(sprintf("%a", contr.poly(n)), "\\n")'
    ).splitlines()
    assert len(printed) == MAX_ORDERED_LEVELS - 1
    for count, line in enumerate(printed, 2):
        expected = list(map(float.fromhex, line.split()))
        # R's last digits depend on its CPU. The quick tests hold ours to a record, bit for bit.
        np.testing.assert_allclose(polynomial_contrasts(count).ravel("F"), expected, 0, 1e-8)
