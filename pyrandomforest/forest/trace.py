"""The table that `do_trace` prints."""

import numpy as np

from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.scores import Scores


def _judged(fitted: Fitted) -> list[Scores]:
    return [s for s in (fitted.oob, fitted.test) if s is not None and s.rows.y is not None]


def trace_header(fitted: Fitted) -> str:
    sets = len(_judged(fitted))
    if fitted.classes:
        classes = "".join(f"{number:7}" for number in range(1, fitted.classes + 1))
        return "".join([f"ntree      OOB{classes}", f"|    Test{classes}"][:sets])
    titles = "".join(["      Out-of-bag   |", "       Test set    |"][:sets])
    return f"     |{titles}\nTree |" + "      MSE  %Var(y) |" * sets


def trace_line(fitted: Fitted, tree: int) -> str:
    """Return the line for a tree, counting from 1."""
    cells = []
    for scores in _judged(fitted):
        errors = scores.errors[tree - 1]
        if fitted.classes:
            cells.append("".join(f"{100 * rate:6.2f}%" for rate in errors))
        else:
            with np.errstate(all="ignore"):
                share = 100 * errors[0] / np.var(np.asarray(scores.rows.y))
            cells.append(f" {errors[0]:8.4g} {share:8.2f} |")
    return f"{tree:5}: " + "| ".join(cells) if fitted.classes else f"{tree:4} |" + "".join(cells)
