"""Principal components, by Jacobi's rotations. LAPACK's signs and last digits vary by machine."""

import math

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined, kernel

MAX_COLUMNS = 1_000
_MAX_SWEEPS = 60


@kernel
def add_cross_products(rows: Floats, sums: Floats) -> None:
    """Add the products of each pair of columns of `(n_rows, n_columns)`, row by row."""
    for row in rows:
        for i in range(len(row)):
            for j in range(len(row)):
                sums[i, j] += row[i] * row[j]


@inlined
def _rotate(a: Floats, b: Floats, cosine: float, sine: float) -> None:
    for k in range(len(a)):
        a[k], b[k] = cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]


@kernel
def _sweep(matrix: Floats, vectors: Floats, least: float) -> int:
    """Rotate each entry off the diagonal that is above `least` to 0, and count them."""
    count = 0
    for i in range(len(matrix)):
        for j in range(i + 1, len(matrix)):
            if abs(matrix[i, j]) > least:
                ratio = (matrix[j, j] - matrix[i, i]) / (2 * matrix[i, j])
                tangent = math.copysign(1 / (abs(ratio) + math.sqrt(ratio * ratio + 1)), ratio)
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                _rotate(matrix[i], matrix[j], cosine, tangent * cosine)
                _rotate(matrix[:, i], matrix[:, j], cosine, tangent * cosine)
                _rotate(vectors[i], vectors[j], cosine, tangent * cosine)
                matrix[i, j] = matrix[j, i] = 0.0
                count += 1
    return count


def principal_components(x: Floats) -> tuple[Floats, Floats]:
    """Decompose complete columns, `(n_columns, n_rows)`, as they are: centre them first if wanted.

    Return the running share of the variance, and the loadings, `(n_columns, n_components)`. Each
    component's largest loading is positive.
    """
    if len(x) > MAX_COLUMNS:
        raise ValueError(f"PCA takes at most {MAX_COLUMNS:,} columns, not {len(x):,}.")
    matrix, vectors = np.zeros((len(x), len(x))), np.eye(len(x))
    add_cross_products(np.ascontiguousarray(x.T) / (np.abs(x).max() or 1), matrix)
    for _ in range(_MAX_SWEEPS):
        if not _sweep(matrix, vectors, 1e-18 * matrix.diagonal().max()):
            break
    order = np.argsort(-matrix.diagonal(), kind="stable")[: x.shape[1]]
    variances, vectors = np.cumsum(matrix.diagonal()[order].clip(0)), vectors[order]
    largest = vectors[np.arange(len(order)), np.abs(vectors).round(12).argmax(axis=1)]
    return variances / (variances[-1] or 1), vectors.T * np.sign(largest)
