"""A `randomForest` object of R's as a forest."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.accumulators.errors import (
    NO_CORRECTION,
    Means,
    OutOfBag,
    TestErrors,
    VoteTotals,
)
from pyrandomforest.engine.accumulators.importance import (
    ImpurityDecrease,
    LocalImportance,
    PermutationImportance,
    power_of_two_below,
)
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.forest import MAX_TREES, R_FILE, R_STREAM, Forest, OutputOptions, Run
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.interop.r_files.trees import read_trees, refuse_too_few_levels
from pyrandomforest.interop.r_files.values import Value, as_integers, call_text
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA, ColumnHints, read_schema
from pyrandomforest.interop.r_files.wrappers import WrappedForest
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.storage.state import require

_TYPES = ("regression", "classification", "unsupervised")


def _index(names: list[str], count: int) -> pd.Index:
    """Take R's automatic row names, 1 to n, as pandas' own, and any others as text."""
    automatic = len(names) != count or all(name == str(k) for k, name in enumerate(names, 1))
    return pd.RangeIndex(count) if automatic else pd.Index(names)


def _permutations(means: Floats, errors: Floats, ntree: int) -> PermutationImportance:
    """Recover the sums from which R's means and standard errors came."""
    largest = np.abs(np.nan_to_num([means, errors], posinf=0, neginf=0)).max()
    unit = power_of_two_below(largest or 1.0)
    squares = ((errors / unit) ** 2 * ntree + (means / unit) ** 2) * ntree
    squares[errors == 0] *= 1 - 1e-15  # Or rounding could leave a small error in place of none.
    return PermutationImportance(means * ntree, squares, unit, ntree)


def _rows(part: Value, forest: Forest, y: Floats | None, count: int) -> TrainingSet:
    names = part["predicted"].names() or part["votes"].dimnames(0)
    return TrainingSet.of(forest.schema, None, y, _index(names, count))


def _scores(part: Value, forest: Forest, times: np.ndarray) -> Means | VoteTotals:
    """Read the results for the training rows or for `xtest`."""
    count, classes, options = len(times), forest.n_classes, forest.options
    curve, shape = part["err.rate" if classes else "mse"], (forest.n_trees, 1 + classes)
    common = np.empty(0), curve.numbers(*shape) if curve else np.full(shape, np.nan), times
    if not classes:
        line = forest.bias_correction
        intercept, slope = NO_CORRECTION if line is None else line
        means = (part["predicted"].numbers(count) - options.center - intercept) / slope
        return Means(*common, np.where(times > 0, means, 0.0), options.center)
    table = np.nan_to_num(part["votes"].numbers(count, classes))
    votes = as_integers(np.rint(table * times[:, None]) if options.norm_votes else table, "votes")
    require((votes.sum(axis=1) == times).all(), "the votes do not add up")
    winners = part["predicted"].integers(count, missing=0) if part["predicted"] else 0 * times
    return VoteTotals(*common, votes, winners - 1, options.cutoff)


def _test_summary(test: Value, forest: Forest, tested: int, trained: int) -> Floats:
    """Return the confusion counts or the variance of `ytest`. R does not keep its values."""
    if classes := forest.n_classes:
        return test["confusion"].numbers(classes, classes + 1)[:, :-1]
    mse, rsq = (test[name].numbers(forest.n_trees)[:1] for name in ("mse", "rsq"))
    variance = mse / (1 - rsq)
    # R scales it by the number of training rows, where that of the test rows belongs.
    return np.nan_to_num(variance * trained / max(trained - 1, 1) * (tested - 1) / tested)


def _add_test(rf: Value, forest: Forest, trained: int) -> None:
    test, count = rf["test"], len(rf["test"]["predicted"])
    y = test["y"].numbers(count) - (forest.n_classes > 0) if test["y"] else None
    times = np.where(np.isnan(test["predicted"].numbers()), 0, forest.n_trees).astype(np.int32)
    forest.test_set = _rows(test, forest, y, count)
    forest.put(errors := TestErrors(_scores(test, forest, times)))
    if y is None and (test["confusion"] or test["mse"]):
        errors.summary = _test_summary(test, forest, count, trained)
    if test["proximity"] and Proximity in forest.results:
        forest[Proximity].test_table = table = test["proximity"].numbers(count, count + trained)
        if not forest.n_classes and not rf[OWN_SCHEMA]:  # R divided by ntree twice.
            table[:] = np.rint(table * forest.n_trees**2) / forest.n_trees
            np.fill_diagonal(table, 1)


def _with_synthetic_rows(table: np.ndarray, forest: Forest, axis: int, fill: int = 0) -> np.ndarray:
    """Pad an unsupervised forest's table for its synthetic rows, of which R keeps nothing."""
    if forest.schema.response is not None:
        return table
    return np.concatenate([table, np.full_like(table, fill)], axis)


def _has_row_results(rf: Value, kind: str) -> bool:
    """Say whether the results by row are sound. After R's `combine` or `grow` they are not."""
    if kind == "unsupervised":
        return bool(rf["votes"] and rf["oob.times"] and not rf["predicted"])  # NULL until then.
    needed = ["mse"] if kind == "regression" else ["err.rate", "votes"]
    return all(rf[name] for name in ("y", "predicted", "oob.times", *needed))


def _add_row_results(rf: Value, forest: Forest) -> None:
    times = rf["oob.times"].integers()
    count, supervised = len(times), forest.task != "unsupervised"
    y = rf["y"].numbers(count) - (forest.n_classes > 0) if supervised else None
    forest.training, scores = _rows(rf, forest, y, count), _scores(rf, forest, times)
    if isinstance(scores, VoteTotals):
        scores.times = _with_synthetic_rows(times, forest, 0)
        scores.votes = _with_synthetic_rows(scores.votes, forest, 0)
        scores.winners = _with_synthetic_rows(scores.winners, forest, 0, -1)
    forest.put(OutOfBag(scores, None))
    if rf["inbag"]:
        counts = rf["inbag"].integers(count, forest.n_trees).T
        forest.put(InBag(_with_synthetic_rows(counts, forest, 1)))
    if rf["proximity"]:
        forest.put(Proximity(rf["proximity"].numbers(count, count)))
    if rf["localImportance"]:
        means = np.nan_to_num(rf["localImportance"].numbers(len(forest.schema.names), count))
        forest.put(LocalImportance(_with_synthetic_rows(means * times, forest, 1)))
    if supervised and rf["test"]["predicted"]:
        _add_test(rf, forest, count)
    if (dropped := rf["na.action"]).inherits("exclude"):
        places = np.arange(count + len(dropped))
        kept = np.setdiff1d(places, dropped.integers() - 1)
        names = rf["predicted"].names() + dropped.names()
        order = np.argsort(np.concatenate([kept, dropped.integers() - 1]))
        labels = _index([names[k] for k in order] if len(names) == len(order) else [], len(places))
        forest.training = replace(forest.rows, index=labels[kept], na_exclude_index=(labels, kept))


def origin(forest: Forest) -> Run:
    """Identify a forest by a digest of its trees, so that `combine` can detect duplicates."""
    digest = hashlib.sha256(forest[ImpurityDecrease].totals.tobytes())
    if (kept := forest.get(KeptTrees)) is not None:
        for name in ("starts", "nodes", "value", "n_node_samples", "set_starts", "level_sets"):
            digest.update(getattr(kept.trees, name).tobytes())
    return Run(R_FILE, digest.hexdigest()[:16], 0, 0, forest.n_trees)


def _without_rows(model: WrappedForest, hints: ColumnHints) -> Forest:
    rf = model.forest
    kind, ntree, kept = rf["type"].text(), rf["ntree"].integer(), rf["forest"]
    require(kind in _TYPES, "the type of forest is unknown")
    require(0 < ntree <= MAX_TREES, "ntree is out of range")
    schema = read_schema(model, kind, hints)
    width, classes = len(schema.names), len(schema.class_labels)
    permuted = classes + 1 if len(rf["importance"]) > width else 0
    importance = rf["importance"].numbers(width, permuted + 1)
    cutoff = kept["cutoff"].numbers(classes) if kept["cutoff"] else np.ones(classes) / classes
    options = OutputOptions(cutoff, norm_votes=rf["votes"].kind != "INT")
    params = TreeParams(mtry=rf["mtry"].integer())
    forest = Forest(schema, params, options, R_STREAM, call_text(rf["call"]), ntree)
    forest.put(ImpurityDecrease(importance[:, -1] * ntree))
    require(forest.task == kind, "the type of forest does not match its response")
    if kept:
        forest.put(KeptTrees(read_trees(kept, schema, ntree, classes, bool(rf[OWN_SCHEMA]))))
        if classes:
            refuse_too_few_levels(forest[KeptTrees].trees, schema)
    if permuted and rf["importanceSD"]:
        errors = rf["importanceSD"].numbers(width, permuted)
        forest.put(_permutations(importance[:, :-1], errors, ntree))
    if rf["coefs"] and not classes:
        forest.bias_correction = rf["coefs"].numbers(2)
        forest.options = options._replace(corr_bias=True, center=r_mean(rf["y"].numbers()))
        require(np.isfinite(forest.bias_correction).all(), "its bias correction is not a number")
    forest.runs = (origin(forest),)
    return forest


def _checked(forest: Forest) -> RandomForest:
    return RandomForest._read(RandomForest(forest)._state())


def as_forest(model: WrappedForest, hints: ColumnHints) -> RandomForest:
    """Convert R's forest, and put it through all the checks that `load` makes."""
    with np.errstate(all="ignore"):
        forest = _without_rows(model, hints)
        if not _has_row_results(model.forest, forest.task):
            return _checked(forest)
        try:
            whole = replace(forest, results=dict(forest.results))
            _add_row_results(model.forest, whole)
            return _checked(whole)
        except ValueError as fault:  # People cut these results down, to make the file small.
            rf = _checked(forest)
            warn(f"The forest predicts, but its out-of-bag results are left out, since {fault}.")
            return rf
