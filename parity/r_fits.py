"""Fitting models in R, and saving them in a folder beside what R predicts from them."""

from parity.r import r_script, run_r


def fit_in_r(folder, seed, rows, trees, widest, for_fixtures=False):
    """Run forests.R."""
    settings = f"seed <- {seed}; rows <- {rows}; trees <- {trees}; widest <- {widest}\n"
    settings += f"for_fixtures <- {str(for_fixtures).upper()}\n"
    run_r(settings + r_script("forests.R"), folder)


def wrap_in_r(script, folder, rows, trees, for_fixtures=False):
    """Run caret.R or tidymodels.R."""
    settings = f"rows <- {rows}; trees <- {trees}; for_fixtures <- {str(for_fixtures).upper()}"
    run_r("\n".join([settings, r_script("preamble.R"), r_script(script)]), folder)


def fit_ranger_in_r(folder, rows, trees, script="ranger.R"):
    """Run ranger.R or unusual.R."""
    run_r(f"rows <- {rows}; trees <- {trees}\n{r_script(script)}", folder)
