"""Compile every kernel ahead of its first use: `python -m pyrandomforest.precompile`.

A kernel is compiled for the types that it is called with, so the jobs here are tiny calls that
between them reach all those types. Each job has its own large kernels, which no other compiles.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import pyrandomforest as prf
from pyrandomforest._util.kernel import KERNELS
from pyrandomforest._util.messages import progress
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import compact
from pyrandomforest.rbase import arithmetic

Job = Callable[[], object]

_N_ROWS = 600
"""Enough for nodes to be pruned."""
_NUMBERS = pd.DataFrame(np.random.default_rng(1).random((_N_ROWS, 9))).add_prefix("x")
_MIXED = _NUMBERS.assign(**{f"f{n}": pd.Categorical(np.arange(_N_ROWS) % n) for n in (3, 9)})
_Y = _NUMBERS.x0 + _NUMBERS.x1
_TWO, _THREE = pd.qcut(_Y, 2, ["a", "b"]), pd.qcut(_Y, 3, ["a", "b", "c"])


def _compact_tables(is_sparse: bool) -> list[Any]:
    compact.MIN_CELLS = 0  # Only a large table would otherwise stay float32 or sparse.
    if is_sparse:
        return [csr_array(_NUMBERS.where(_NUMBERS < 0.05, 0))]
    return [_MIXED, _MIXED.astype(dict.fromkeys(_NUMBERS, np.float32))]


def _search(y: pd.Series, class_weights: list[int] | None, is_sparse: bool) -> None:
    """Reach each piece of the parallel search, for the split rule that suits these classes."""
    options: dict[str, Any] = {"class_weights": class_weights, "importance": "permutation"}
    for x, mtry, rule in product(_compact_tables(is_sparse), (1, 9), ("gini", "extratrees")):
        for factors in "partition", "order":
            options.update(mtry=mtry, splitrule=rule, respect_unordered_factors=factors)
            prf.ranger(x=x, y=y, num_trees=1, **options).predict(x)


def _forests(seed: int | None, y: pd.Series | None) -> None:
    """Reach what `randomForest` adds up, and for a seed the growers that follow R's stream."""
    prf.set_seed(seed)
    for x, weights, replace in product((_NUMBERS, _MIXED), (None, _Y + 1), (False, True)):
        options: dict[str, Any] = {"replace": replace, "keep_forest": True}
        if y is not None:
            options.update(weights=weights, xtest=x, ytest=y, corr_bias=y is _Y)
        rf = prf.randomForest(x, y, ntree=3, localImp=True, proximity=True, **options)
        both = prf.combine(rf, prf.randomForest(x, y, ntree=3, **options))
        if y is not None:
            both.predict(x, proximity=True)


def _ranger_digits(is_sparse: bool) -> None:
    """Reach the grower that follows ranger's draws, and its sums and tie-breaks."""
    for x, y, rule in product(_compact_tables(is_sparse), (_Y, _THREE), (None, "extratrees")):
        options: dict[str, Any] = {"splitrule": rule, "importance": "permutation", "seed": 1}
        prf.ranger(x=x, y=y, num_trees=2, **options).predict(x, seed=1)


def _survival(seed: int | None, is_sparse: bool) -> None:
    y = prf.Surv(_Y, _NUMBERS.x2 < 0.7)
    for x, rule in product(_compact_tables(is_sparse), (None, "extratrees")):
        for factors in "partition", "order":
            options: dict[str, Any] = {"splitrule": rule, "respect_unordered_factors": factors}
            fit = prf.ranger(x=x, y=y, num_trees=2, importance="permutation", seed=seed, **options)
            fit.predict(x)


def _explanations() -> None:
    rf = prf.randomForest(_MIXED, _Y, ntree=1, proximity=True)
    prf.outlier(rf)
    prf.autoForest(_MIXED, _Y)
    prf.shap_values(rf, _MIXED[:2])
    prf.shap_values(rf, _MIXED[:2], background=_MIXED[:2])
    prf.partialPlot(rf, _MIXED, "x0", plot=False)
    prf.randomForest(np.arange(20_000)[:, None] % 2, np.arange(20_000), ntree=1)  # Few values.
    fit = prf.ranger(x=_MIXED, y=_Y, num_trees=30, quantreg=True, keep_inbag=True)
    for kind in "quantiles", "se":
        fit.predict(_MIXED[:30], type=kind)
    prf.ranger(x=_MIXED, y=_THREE, num_trees=1, probability=True, importance="permutation")


def _tree_and_gbm() -> None:
    for y in _Y, _THREE:
        prf.prune_tree(prf.tree("y ~ .", _MIXED.assign(y=y)))
        prf.rpart("y ~ .", _MIXED.assign(y=y))
    boosted = prf.gbm("y ~ .", "gaussian", _MIXED.assign(y=_Y), n_trees=2)
    boosted.predict(_MIXED)
    prf.plot(boosted, return_grid=True)


def _base_r() -> None:
    prf.set_seed(1)
    for n, replace, is_even in product((3, _N_ROWS), (False, True), (False, True)):
        prf.sample(n, 2, replace, None if is_even else np.arange(n) + 1)
    prf.preProcess(_NUMBERS, "pca")
    prf.rbinom(1, 1, prf.runif(1))
    prf.boot(prf.rnorm(3), lambda values, rows: values[rows].sum(), 2, random_state=1)
    arithmetic.r_row_sums(arithmetic.r_log(arithmetic.r_exp([[1.0]])))
    arithmetic.r_plain_correlation(_Y, _Y)


_RULES = (_TWO, None), (_THREE, None), (_THREE, [1, 2, 3])
JOBS: list[Job] = [
    *(partial(_search, y, costs, sparse) for y, costs in _RULES for sparse in (False, True)),
    *(partial(_forests, *case) for case in product((1, None), (_Y, _THREE, None))),
    *(partial(_ranger_digits, sparse) for sparse in (False, True)),
    *(partial(_survival, *case) for case in product((1, None), (False, True))),
    _tree_and_gbm,
    _explanations,
    _base_r,
]


def _run(job: Job) -> None:
    with redirect_stderr(io.StringIO()):  # Warnings and notices would break the progress bar.
        job()
    prf.set_seed(None)
    if any(kernel._cache.failed_to_save for kernel in KERNELS.values()):
        raise SystemExit(
            "The compiled code cannot be saved, because the cache folder is read-only or full. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to, both for this command and "
            "for the programs that use the package."
        )


def run_in_processes(jobs: Sequence[Job], n_jobs: int | None = None) -> None:
    """Share jobs among new processes, since a process compiles one kernel at a time."""
    pool = ProcessPoolExecutor(min(thread_count(n_jobs), len(jobs)), get_context("spawn"))
    with pool, progress(len(jobs), "job") as report:
        for done, _ in enumerate(pool.map(_run, jobs), 1):
            report(done)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compile all of pyrandomforest, and cache it.")
    parser.add_argument("--n-jobs", type=int, help="how many processes; by default one per core")
    n_jobs = parser.parse_args().n_jobs
    _run(partial(arithmetic.r_exp, 0))  # With nowhere to write, this fails at once.
    run_in_processes(JOBS, n_jobs)
    print("Every kernel is compiled.")
