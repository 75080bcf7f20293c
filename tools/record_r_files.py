"""Write the R files that the main tests read: python -m tools.record_r_files

R needs randomForest, ranger, caret, parsnip, workflows and recipes.
"""

from parity.r_fits import fit_in_r, fit_ranger_in_r, wrap_in_r
from tests.interop.r_files.r_forests import FIXTURES

if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    fit_in_r(FIXTURES, seed=1, rows=40, trees=6, widest=35, for_fixtures=True)
    fit_ranger_in_r(FIXTURES, rows=40, trees=5)
    fit_ranger_in_r(FIXTURES, rows=30, trees=4, script="unusual.R")
    for script in ("caret.R", "tidymodels.R"):
        wrap_in_r(script, FIXTURES, rows=40, trees=6, for_fixtures=True)
