"""The pilot forests, whose out-of-bag errors choose the settings of the final trees.

A candidate is a kind of tree at one node size. The squared error of any mix of the candidates
follows from their predictions' cross products, so every mix can be tried.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.clusters import clusters_of
from pyrandomforest.engine.fit import Execution, fit
from pyrandomforest.engine.forest import OutputOptions
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.model.pca import add_cross_products
from pyrandomforest.packages.auto.pruned_totals import NODE_SIZES, PrunedTotals
from pyrandomforest.rbase.random import Stream

N_TREES = 200
BAG_SHARE = 0.8
"""The share of the rows in a final tree's bag. A pilot's bag is this share of that again."""
_PILOT_TREES, _N_FOLDS = 25, 5
_PARTS = 10
"""A kind's share of the final trees is so many tenths."""
_MTRY_PER_ROOT = 8
"""`mtry` is at most this many times the square root of the columns, which bounds the work."""
MAX_ASSUMED_SLOPE = 1.25
"""The most that the choice counts on calibration to stretch a mix's predictions."""
_ROUNDING, _MAX_OPTIMISM = 1e-9, 2.0
"""An error that is nearly 0 would otherwise make any ratio to it huge."""


class TreeKind(NamedTuple):
    """The final trees of one kind."""

    mtry: int
    is_random: bool
    node_size: int = 1
    n_trees: int = 0
    error: float = math.nan
    """The squared error that the pilot expects of a forest of this kind alone."""

    def params(self, common: TreeParams) -> TreeParams:
        return common._replace(
            mtry=self.mtry, num_random_splits=int(self.is_random), min_node_size=self.node_size
        )


class Tuning(NamedTuple):
    """What the pilots chose, and what an honest error of the final forest needs from them."""

    kinds: tuple[TreeKind, ...]
    optimism: float = 1.0
    """By how many times the choices flatter an out-of-bag error."""
    tree_variance: float = 0.0
    """The variance of one tree's prediction."""


def true_outputs(y: Floats, n_classes: int) -> Floats:
    """Return what a perfect forest would predict, `(n_rows, n_outputs)`: numbers, or 0 and 1."""
    return 1.0 * (y[:, None] == np.arange(n_classes)) if n_classes else y[:, None]


def _kinds(n_columns: int) -> list[TreeKind]:
    most = min(n_columns, int(_MTRY_PER_ROOT * math.sqrt(n_columns)))
    pairs = itertools.product((False, True), sorted({max(1, most // 3), most}))
    return [TreeKind(mtry, is_random) for is_random, mtry in pairs]


class _Moments(NamedTuple):
    """Weighted sums over some rows, from which any mix's error follows."""

    products: Floats
    """Of the candidates' centred predictions and, last, the truth, `(n_candidates + 1,) * 2`.

    The noise of a pilot's few trees is taken off, so they are what very many trees would give.
    """
    tree_variance: Floats
    """The variance of one tree's prediction, `(n_candidates,)`."""


def _total(parts: list[_Moments]) -> _Moments:
    return _Moments(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _moments(pilots: list[PrunedTotals], truth: Floats, weights: Floats, rows: Longs) -> _Moments:
    """Sum over some rows. `truth` is as the pilots' sums have it, and all the weights sum to 1."""
    times = np.repeat([each.times[rows] for each in pilots], len(NODE_SIZES), axis=0).T
    sums = np.concatenate([each.sums[rows] for each in pilots], axis=1)
    means = sums[..., :-1] / times[..., None]
    tree_variance = (
        (sums[..., -1] - times * (means**2).sum(axis=2)) / (times - 1) * weights[rows, None]
    )
    table = np.concatenate([means, truth[rows, None]], axis=1) - np.average(truth, 0, weights)
    table = table.transpose(0, 2, 1) * np.sqrt(weights[rows])[:, None, None]
    products = np.zeros(table.shape[2:] * 2)
    add_cross_products(table.reshape(-1, table.shape[2]).copy(), products)
    products[:-1, :-1] -= np.diag((tree_variance / times).sum(axis=0))
    return _Moments(products, tree_variance.sum(axis=0))


def _errors(
    moments: _Moments, chosen: Longs, mix: Floats, slopes: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the squared errors of mixes, `(n_mixes, n_chosen)`, and their slopes, `(n_mixes,)`.

    A slope stands for the calibration. Unless it is given, it is the best one.
    """
    products = moments.products[np.ix_(chosen, chosen)]
    variance = (mix[:, :, None] * mix[:, None] * products).sum(axis=(1, 2))
    variance += (mix * moments.tree_variance[chosen]).sum(axis=1) / N_TREES
    covariance = (mix * moments.products[chosen, -1]).sum(axis=1)
    if slopes is None:
        slopes = np.clip(
            covariance / np.where(variance > 0, variance, np.inf), 0, MAX_ASSUMED_SLOPE
        )
    return moments.products[-1, -1] - 2 * slopes * covariance + slopes * slopes * variance, slopes


@functools.cache
def _mixes(n_kinds: int) -> Floats:
    mix = np.indices([_PARTS + 1] * n_kinds).reshape(n_kinds, -1).T
    return mix[mix.sum(axis=1) == _PARTS] / _PARTS


def _best_mix(moments: _Moments) -> tuple[Longs, Floats, Floats]:
    """Return each kind's best candidate, the best mix of those as `(1, n_kinds)`, and the slope."""
    every = np.arange(len(moments.tree_variance))
    alone = _errors(moments, every, np.eye(len(every)))[0].reshape(-1, len(NODE_SIZES))
    chosen = every[:: len(NODE_SIZES)] + alone.argmin(axis=1)
    errors, slopes = _errors(moments, chosen, mixes := _mixes(len(chosen)))
    return chosen, mixes[[errors.argmin()]], slopes[[errors.argmin()]]


def _optimism(folds: list[_Moments]) -> float:
    """Return the error on rows that took no part in the choices, over that on rows that did."""
    whole = _total(folds)
    apparent = _errors(whole, *_best_mix(whole))[0].item()
    if len(folds) < 2 or apparent <= _ROUNDING * whole.products[-1, -1]:
        return 1.0
    held_out = sum(
        _errors(fold, *_best_mix(_total(folds[:k] + folds[k + 1 :])))[0].item()
        for k, fold in enumerate(folds)
    )
    return float(np.clip(held_out / apparent, 1, _MAX_OPTIMISM))


def choose_kinds(
    rows: TrainingSet, common: TreeParams, options: OutputOptions, execution: Execution
) -> Tuning:
    """Give each kind of tree its best node size, and then its best share of the final forest."""
    kinds, pilots, n_classes = _kinds(len(rows.x)), [], len(options.cutoff)
    size = 16 * len(rows) * len(kinds) * len(NODE_SIZES) * (n_classes + 2)
    require_memory(size, "Tuning on so many rows and classes", "Use randomForest or ranger.")
    common = common._replace(sampsize=np.maximum(common.sampsize * BAG_SHARE, 1).astype(np.int64))
    if common.drawable_share < 1:
        common = common._replace(drawable_share=common.drawable_share * BAG_SHARE)
    for place, kind in enumerate(kinds, 1):
        seeded = execution._replace(seed=((execution.seed or 0) + place * 2**61) % 2**64)
        settings = kind.params(common), options
        pilot = fit(rows, *settings, [PrunedTotals], _PILOT_TREES, seeded, scores_oob=False)
        pilots.append(pilot[PrunedTotals])
    weights = rows.relative_weights * (np.min([each.times for each in pilots], axis=0) > 1)
    if not len(scored := np.flatnonzero(weights)):
        return Tuning(tuple(kind._replace(n_trees=N_TREES // len(kinds)) for kind in kinds))
    truth = true_outputs(rows.targets - pilots[0].origin, n_classes)
    clusters = clusters_of(rows)
    numbers = Stream(1).sample(int(clusters.max()) + 1)[clusters[scored]] % _N_FOLDS
    parts = (scored[numbers == fold] for fold in np.unique(numbers))
    folds = [_moments(pilots, truth, weights / weights.sum(), part) for part in parts]
    chosen, mix, _ = _best_mix(whole := _total(folds))
    sizes, counts = NODE_SIZES[chosen % len(NODE_SIZES)], np.rint(mix[0] * N_TREES)
    errors = _errors(whole, chosen, np.eye(len(chosen)))[0].clip(0)
    kinds = [
        kind._replace(node_size=int(size), n_trees=int(count), error=float(error))
        for kind, size, count, error in zip(kinds, sizes, counts, errors, strict=True)
    ]
    return Tuning(tuple(kinds), _optimism(folds), float((mix * whole.tree_variance[chosen]).sum()))
