"""Trees, and how their leaves combine into one prediction."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest.engine.calibration import Line
from pyrandomforest.model.outcome import Outcome, Votes
from pyrandomforest.trees.format import Trees, vector_numbers
from pyrandomforest.trees.routing import NO_LEAF, add_up, all_leaves, routable_rows


@dataclass(frozen=True)
class Ensemble:
    """The trees of any model. They read `x`, `(n_columns, n_rows)`, as `Model.encode` gives it."""

    trees: Trees
    n_levels: Ints
    """Each unordered factor's number of levels, and 0 for any other column, `(n_columns,)`."""
    outcome: Outcome
    node_weights: np.ndarray
    """The training weight in each node, `(n_nodes,)`. It is all 0 if that is not known."""
    divisor: int
    """What a sum of numbers is divided by: the number of trees for a mean, or 1 for a sum."""
    line: Line | None = None
    """Applied to that mean or sum: a forest's bias correction, or a gbm's initial value."""
    voting: Votes | None = None
    """What chooses the class if `outcome` does not, as when a leaf breaks a tie in its shares."""

    has_surrogates: ClassVar[bool] = False
    """Whether some rows follow splits that `trees` lacks, and that only `totals` knows."""

    def routable(self, x: Floats) -> Bools:
        """Mark the rows that get a prediction, `(n_rows,)`."""
        return routable_rows(self.trees, x)[0]

    def require_plain_routes(self, x: Floats | None) -> None:
        """Refuse if `trees` would misroute one of these rows or, with None, any complete row."""

    def leaves(self, x: Floats, n_jobs: int) -> Ints:
        """Return every row's leaf in every tree, `(n_trees, n_rows)`."""
        return all_leaves(self.trees, x, self.n_levels, n_jobs)

    def combine(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums over the leaves into the outcome's totals. Those by class stay as they are."""
        if sums.ndim > 1:
            return sums
        values = sums / self.divisor
        return values if self.line is None else self.line.apply(values)

    def totals(self, x: Floats, n_jobs: int) -> np.ndarray:
        """Return the outcome's totals. A row that reaches no leaf gets NaN, or no votes."""
        zeros = self.outcome.zero_totals(x.shape[1])
        return self.combine(add_up(self.trees, x, self.n_levels, self.outcome.add, zeros, n_jobs))

    def predicted(self, x: Floats, n_jobs: int) -> np.ndarray:
        """Return each row's number, or its class from 0."""
        deciding = self if self.voting is None else replace(self, outcome=self.voting)
        return deciding.outcome.predicted(deciding.totals(x, n_jobs))

    def probabilities(self, x: Floats, n_jobs: int) -> Floats:
        """Return each row's probabilities, `(n_rows, n_classes)`."""
        return self.outcome.probabilities(self.totals(x, n_jobs))


def leaf_values(trees: Trees, leaves: Ints, label: int | None = None) -> Floats:
    """Return the values of leaves, `(n_trees, n_rows)`, or their shares of the class `label`."""
    nodes = trees.starts[:-1, None] + leaves
    values = trees.value[nodes]
    if label is not None:
        values = (values == label).astype(np.float64)
        numbers = vector_numbers(trees.nodes[nodes])
        mixed = (numbers > 0) & (leaves != NO_LEAF)
        if mixed.any():
            vectors = (trees.vector_starts[:-1, None] + numbers - 1)[mixed]
            values[mixed] = trees.leaf_vectors[vectors, label]
    values[leaves == NO_LEAF] = np.nan
    return values
