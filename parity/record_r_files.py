"""Write the R files that the quick tests read: python -m parity.record_r_files"""

from pathlib import Path

from parity.r import run_r

FIXTURES = Path(__file__).parents[1] / "tests" / "interop" / "from_r"


def fit_in_r(folder, seed, rows, trees, widest):
    settings = f"seed <- {seed}; rows <- {rows}; trees <- {trees}; widest <- {widest}\n"
    settings += f"for_fixtures <- {str(folder == FIXTURES).upper()}\n"
    run_r(settings + Path(__file__).with_name("r_forests.R").read_text(encoding="utf-8"), folder)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    fit_in_r(FIXTURES, seed=1, rows=40, trees=6, widest=35)
