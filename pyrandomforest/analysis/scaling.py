"""Classical multidimensional scaling of 1 - proximity, as by R's `cmdscale`."""

from dataclasses import field
from functools import cached_property

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.memory import require_memory

_FEW_ROWS = 500
"""Up to here a full decomposition is instant. Its time grows as the cube of the rows."""


def _inner_products(proximity: Floats, copies: int) -> Floats:
    """Return the doubly centred squared distances, if memory allows `copies` such tables."""
    what = f"Scaling {len(proximity):,} rows"
    require_memory(copies * proximity.nbytes, what, "Use a sample of the rows.")
    table = 1 - proximity
    table *= table
    table -= table.mean(axis=1, keepdims=True)
    table -= table.mean(axis=0)
    table *= -0.5
    return table


def _leading(proximity: Floats, k: int) -> tuple[Floats, Floats]:
    """Return the k largest eigenvalues and their vectors, smallest first."""
    rows = len(proximity)
    if rows <= max(_FEW_ROWS, 10 * k) or proximity.min() == 1:
        values, vectors = np.linalg.eigh(_inner_products(proximity, copies=4))
        return values[-k:], vectors[:, -k:]
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).normal(size=rows)
    return eigsh(_inner_products(proximity, copies=1), k, which="LA", v0=start)


@record
class Scaling(RList):
    """What R's `cmdscale` returns. `eig` and `GOF` are costly, and wait until they are read."""

    points: pd.DataFrame
    """Each row's coordinates, with a column for each dimension."""
    _proximity: Floats = field(repr=False)
    x: None = None
    """Always None, as in R."""
    ac: float = 0.0
    """The constant that was added to the distances, which is always 0."""

    @cached_property
    def eig(self) -> np.ndarray:
        """All the eigenvalues, largest first."""
        return np.linalg.eigvalsh(_inner_products(self._proximity, copies=2))[::-1]

    @cached_property
    def GOF(self) -> Floats:
        """The points' share of the eigenvalues' sizes, and of the positive eigenvalues."""
        totals = np.array([abs(self.eig).sum(), np.maximum(self.eig, 0).sum()])
        with np.errstate(invalid="ignore"):
            return self.eig[: self.points.shape[1]].sum() / totals


def scale_proximity(proximity: Floats, k: int, index: pd.Index | None) -> Scaling:
    """Place the rows in k dimensions. A dimension that they do not fill is 0."""
    if not all(np.allclose(row, proximity[:, place]) for place, row in enumerate(proximity)):
        raise ValueError("The proximity matrix is not symmetric. Average it with its transpose.")
    values, vectors = _leading(proximity, k)
    noise = len(proximity) * np.finfo(float).eps * values[-1]
    points = (vectors * np.sqrt(np.where(values > noise, values, 0)))[:, ::-1]
    # An axis's sign is arbitrary, so fix it: the farthest point is on the positive side.
    points *= np.sign(points[abs(points).argmax(axis=0), range(k)])
    names = [f"Dim {number}" for number in range(1, k + 1)]
    return Scaling(pd.DataFrame(points, index, names), proximity.copy())
