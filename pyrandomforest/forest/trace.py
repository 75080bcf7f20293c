"""The table that `do_trace` prints."""

import numpy as np

from pyrandomforest.forest.accumulators.errors import OutOfBag, TestErrors
from pyrandomforest.forest.base import Forest


class Trace:
    """Prints a growing forest's errors after every `interval` trees, or never if that is 0."""

    def __init__(self, forest: Forest, interval: int) -> None:
        self._forest, self._interval, self._n_seen = forest, interval, forest.n_trees
        results = forest.get(OutOfBag), forest.get(TestErrors)
        self._scores = [each.scores for each in results if each and len(each.scores.y)]
        if interval:
            print(self._header())

    def update(self) -> None:
        n_trees, interval = self._forest.n_trees, self._interval
        if interval:
            for scores in self._scores:
                scores.update_errors(n_trees)
            for tree in range((self._n_seen // interval + 1) * interval, n_trees + 1, interval):
                print(self._line(tree), flush=True)
            self._n_seen = n_trees

    def _header(self) -> str:
        sets = len(self._scores)
        if self._forest.task.classifies:
            classes = "".join(f"{number:7}" for number in range(1, self._forest.n_classes + 1))
            return "".join([f"ntree      OOB{classes}", f"|    Test{classes}"][:sets])
        titles = "".join(["      Out-of-bag   |", "       Test set    |"][:sets])
        return f"     |{titles}\nTree |" + "      MSE  %Var(y) |" * sets

    def _line(self, tree: int) -> str:
        """Return the line for a tree, counting from 1."""
        errors = [scores.errors[tree - 1] for scores in self._scores]
        if self._forest.task.classifies:
            cells = ["".join(f"{100 * rate:6.2f}%" for rate in rates) for rates in errors]
            return f"{tree:5}: " + "| ".join(cells)
        with np.errstate(all="ignore"):
            pairs = [(e[0], e[0] / np.var(s.y)) for e, s in zip(errors, self._scores, strict=True)]
        return f"{tree:4} |" + "".join(f" {mse:8.4g} {100 * share:8.2f} |" for mse, share in pairs)
