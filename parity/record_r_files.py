"""Write the R files that the quick tests read: python -m parity.record_r_files

R needs randomForest, ranger, caret, parsnip, workflows and recipes.
"""

from pathlib import Path

from parity.r import run_r

FIXTURES = Path(__file__).parents[1] / "tests/interop/r_files/from_r"


def fit_in_r(folder, seed, rows, trees, widest):
    settings = f"seed <- {seed}; rows <- {rows}; trees <- {trees}; widest <- {widest}\n"
    settings += f"for_fixtures <- {str(folder == FIXTURES).upper()}\n"
    run_r(settings + Path(__file__).with_name("r_forests.R").read_text(encoding="utf-8"), folder)


def wrap_in_r(script, folder, rows, trees):
    """Run r_caret.R or r_tidymodels.R."""
    settings = (
        f"rows <- {rows}; trees <- {trees}; for_fixtures <- {str(folder == FIXTURES).upper()}"
    )
    parts = [Path(__file__).with_name(name).read_text("utf-8") for name in ("r_wrapped.R", script)]
    run_r("\n".join([settings, *parts]), folder)


def fit_ranger_in_r(folder, rows, trees, script="r_ranger.R"):
    """Run r_ranger.R or r_unusual.R."""
    script = Path(__file__).with_name(script).read_text(encoding="utf-8")
    run_r(f"rows <- {rows}; trees <- {trees}\n{script}", folder)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    fit_in_r(FIXTURES, seed=1, rows=40, trees=6, widest=35)
    fit_ranger_in_r(FIXTURES, rows=40, trees=5)
    fit_ranger_in_r(FIXTURES, rows=30, trees=4, script="r_unusual.R")
    for script in ("r_caret.R", "r_tidymodels.R"):
        wrap_in_r(script, FIXTURES, rows=40, trees=6)
