"""The standard errors of predictions, as ranger's `predict(type="se")` has them."""

import math

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.messages import warn
from pyrandomforest.forest.accumulators.trees import InBag, kept_trees
from pyrandomforest.forest.quantiles import row_blocks
from pyrandomforest.forest.ranger.calibration import calibrated
from pyrandomforest.forest.ranger.fitted import RangerForest
from pyrandomforest.forest.ranger.jackknife import Jackknife
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.scoring import all_leaves

_MAX_UNCALIBRATED = 20

_USUAL_MARGIN = 0.05
"""Bags whose out-of-bag share is this near 1/e get ranger's correction of the jackknife."""


def leaf_values(trees: Trees, leaves: Ints, label: int | None = None) -> Floats:
    """Return the values of leaves, `(n_trees, n_rows)`, or their shares of the class `label`."""
    nodes = trees.starts[:-1, None] + leaves
    values = trees.value[nodes]
    if label is not None:
        values = (values == label).astype(np.float64)
        numbers = trees.nodes["threshold"][nodes].astype(np.int64)
        mixed = (numbers > 0) & (leaves != NO_LEAF)
        if mixed.any():
            vectors = (trees.vector_starts[:-1, None] + numbers - 1)[mixed]
            values[mixed] = trees.leaf_vectors[vectors, label]
    values[leaves == NO_LEAF] = np.nan
    return values


def _bags(forest: RangerForest) -> tuple[Ints, bool]:
    """Return the counts of the rows that some bag left out, and whether the bags are as usual."""
    if kept := forest.get(InBag):
        inbag = kept.counts[: forest.n_trees]
    elif "inbag" in forest.figures:
        inbag = forest.figures["inbag"][: forest.n_trees].astype(np.int32)
    else:
        raise ValueError("Standard errors need the bags. Fit with keep_inbag=True.")
    left_out = inbag.min(axis=0) == 0  # ranger passes over a row that is in every bag.
    if not left_out.any() or forest.n_trees < 2:
        raise ValueError(
            "Standard errors need several trees, and bags that leave rows out. Raise num_trees, "
            "or lower sample_fraction."
        )
    usual = abs(1 - np.count_nonzero(inbag) / inbag.size - 1 / math.e) < _USUAL_MARGIN
    return inbag if left_out.all() else inbag[:, left_out], bool(usual)


def _variances(
    forest: RangerForest, x: Floats, infinitesimal: bool, subsets: list[Longs], n_jobs: int
) -> Floats:
    """Return the variances from each subset of the trees, `(n_subsets, n_rows, n_outputs)`."""
    trees, (inbag, usual) = kept_trees(forest), _bags(forest)
    labels = range(forest.n_classes) if forest.n_classes else [None]
    n_new = x.shape[1] * len(labels)
    jackknives = [Jackknife(inbag[some], infinitesimal, n_new, n_jobs, usual) for some in subsets]
    table = np.empty((len(subsets), x.shape[1], len(labels)))
    for rows in row_blocks(x.shape[1], forest.n_trees):
        leaves = all_leaves(trees, np.ascontiguousarray(x[:, rows]), forest.schema.n_levels, n_jobs)
        for output, label in enumerate(labels):
            values = leaf_values(trees, leaves, label)
            for place, (some, jackknife) in enumerate(zip(subsets, jackknives, strict=True)):
                table[place, rows, output] = jackknife.variances(values[some].T)
    return table


def standard_errors(
    forest: RangerForest, x: Floats, method: str, source: Stream, n_jobs: int
) -> Floats:
    """Return them as `(n_rows, n_outputs)`. `source` chooses the trees that calibrate them."""
    if forest.treetype == "Classification":
        raise ValueError("For the standard errors of a classification, fit with probability=True.")
    if method == "jack" and forest.n_classes:
        raise ValueError('se_method="jack" is for regression. Use "infjack".')
    n_trees, n_half = forest.n_trees, -(-forest.n_trees // 2)
    every = np.arange(n_trees)
    if method == "jack":
        return np.sqrt(np.maximum(_variances(forest, x, False, [every], n_jobs)[0], 0))
    if x.shape[1] <= _MAX_UNCALIBRATED:
        variances = _variances(forest, x, True, [every], n_jobs)[0]
        warn(
            f"With {_MAX_UNCALIBRATED} rows or fewer, standard errors are not calibrated, and an "
            "estimate of a variance below 0 gives NaN. Predict more rows at once."
        )
        return np.sqrt(np.where(variances < 0, np.nan, variances))
    # ranger draws a half of the trees for each class. One serves as well, and costs less.
    halves = [source.sample(n_trees, n_half) for _ in range(max(forest.n_classes, 1))]
    variances, from_half = _variances(forest, x, True, [every, halves[0]], n_jobs)
    share = n_half / n_trees
    inflation = (share**2 + (1 - share) ** 2) / (2 * (1 - share) ** 2)
    for whole, half in zip(variances.T, from_half.T, strict=True):
        if (known := ~np.isnan(whole)).any():
            noise = math.sqrt(inflation * np.square(half - whole)[known].mean())
            whole[known] = calibrated(whole[known], noise)
    return np.sqrt(variances)
