"""A `randomForest` object of R's as a forest."""

import copy
import hashlib

import numpy as np
import pandas as pd

from pyrandomforest.arithmetic import r_mean
from pyrandomforest.arrays import Floats
from pyrandomforest.forest.fitted import R_STREAM, Fitted, Run
from pyrandomforest.forest.importances import Permutations
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.scores import NO_CORRECTION, Means, Rows, Scores, Votes
from pyrandomforest.forest.settings import MOST_TREES, class_labels
from pyrandomforest.interop.r_files.language import call_text
from pyrandomforest.interop.r_files.models import Model
from pyrandomforest.interop.r_files.trees import read_trees, refuse_too_few_levels
from pyrandomforest.interop.r_files.values import Value, as_integers
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA, Answers, read_schema
from pyrandomforest.messages import warn
from pyrandomforest.state import require

_TYPES = ("regression", "classification", "unsupervised")


def _index(names: list[str], count: int) -> pd.Index:
    """Take R's automatic row names, 1 to n, as pandas' own, and any others as text."""
    automatic = len(names) != count or all(name == str(k) for k, name in enumerate(names, 1))
    return pd.RangeIndex(count) if automatic else pd.Index(names)


def _permutations(means: Floats, errors: Floats, ntree: int) -> Permutations:
    """Recover the sums from which R's means and standard errors came."""
    largest = np.abs(np.nan_to_num([means, errors], posinf=0, neginf=0)).max()
    unit = Permutations.of(0, 0, largest or 1.0).unit
    squares = ((errors / unit) ** 2 * ntree + (means / unit) ** 2) * ntree
    squares[errors == 0] *= 1 - 1e-15  # Or rounding could leave a small error in place of none.
    return Permutations(means * ntree, squares, unit, ntree)


def _scores(part: Value, fitted: Fitted, y: Floats | None, times: np.ndarray) -> Scores:
    """Read the results for the training rows or for `xtest`."""
    count, classes, ntree = len(times), fitted.classes, fitted.ntree
    names = part["predicted"].attribute("names").texts() or part["votes"].dimnames(0)
    rows = Rows(_index(names, count), y, None)
    curve = part["err.rate" if classes else "mse"]
    shape = ntree, 1 + classes
    errors = curve.numbers(*shape) if curve else np.full(shape, np.nan)
    if not classes:
        intercept, slope = NO_CORRECTION if fitted.line is None else fitted.line
        means = (part["predicted"].numbers(count) - fitted.center - intercept) / slope
        return Means(rows, errors, times, np.where(times > 0, means, 0.0), fitted.center)
    table = np.nan_to_num(part["votes"].numbers(count, classes))
    votes = as_integers(np.rint(table * times[:, None]) if fitted.norm_votes else table, "votes")
    require((votes.sum(axis=1) == times).all(), "the votes do not add up")
    winners = part["predicted"].integers(count, missing=0) if part["predicted"] else 0 * times
    return Votes(rows, errors, times, votes, winners - 1, fitted.cutoff)


def _test_summary(test: Value, fitted: Fitted, tested: int, trained: int) -> Floats:
    """Return what R kept of `ytest`, which is not its values."""
    if classes := fitted.classes:
        return test["confusion"].numbers(classes, classes + 1)[:, :-1]
    variance = test["mse"].numbers(fitted.ntree)[:1] / (1 - test["rsq"].numbers(fitted.ntree)[:1])
    # R scales it by the number of training rows, where that of the test rows belongs.
    return np.nan_to_num(variance * trained / max(trained - 1, 1) * (tested - 1) / tested)


def _add_test(rf: Value, fitted: Fitted, trained: int) -> None:
    test, first_class = rf["test"], fitted.classes > 0
    count = len(test["predicted"])
    y = test["y"].numbers(count) - first_class if test["y"] else None
    times = np.where(np.isnan(test["predicted"].numbers()), 0, fitted.ntree).astype(np.int32)
    fitted.test = _scores(test, fitted, y, times)
    if y is None and (test["confusion"] or test["mse"]):
        fitted.test_summary = _test_summary(test, fitted, count, trained)
    if test["proximity"] and fitted.proximity is not None:
        fitted.test_proximity = table = test["proximity"].numbers(count, count + trained)
        if not fitted.classes and not rf[OWN_SCHEMA]:  # R divided by ntree twice.
            table[:] = np.rint(table * fitted.ntree**2) / fitted.ntree
            np.fill_diagonal(table, 1)


def _add_made_up_rows(fitted: Fitted) -> None:
    """Pad an unsupervised forest's tallies for its synthetic rows, of which R keeps nothing."""
    scores = fitted.oob
    assert isinstance(scores, Votes)
    scores.rows.y = np.repeat([0.0, 1.0], len(scores.times))
    for name in ("times", "votes", "winners"):
        real = getattr(scores, name)
        setattr(scores, name, np.concatenate([real, np.zeros_like(real) - (name == "winners")]))
    for name in ("inbag", "local"):
        if (real := getattr(fitted, name)) is not None:
            setattr(fitted, name, np.hstack([real, np.zeros_like(real)]))


def _has_row_results(rf: Value, kind: str) -> bool:
    """R's `combine` and `grow` drop the errors, and leave per-row figures that are wrong."""
    if kind == "unsupervised":
        return bool(rf["votes"] and rf["oob.times"] and not rf["predicted"])  # NULL until then.
    needed = ["mse"] if kind == "regression" else ["err.rate", "votes"]
    return all(rf[name] for name in ("y", "predicted", "oob.times", *needed))


def _add_row_results(rf: Value, fitted: Fitted) -> None:
    times = rf["oob.times"].integers()
    count, supervised = len(times), fitted.type != "unsupervised"
    y = rf["y"].numbers(count) - (fitted.classes > 0) if supervised else None
    fitted.oob = _scores(rf, fitted, y, times)
    if rf["inbag"]:
        fitted.inbag = rf["inbag"].integers(count, fitted.ntree).T
    if rf["proximity"]:
        fitted.proximity = rf["proximity"].numbers(count, count)
    if rf["localImportance"]:
        fitted.local = (
            np.nan_to_num(rf["localImportance"].numbers(len(fitted.purity), count)) * times
        )
    if not supervised:
        _add_made_up_rows(fitted)
    elif rf["test"]["predicted"]:
        _add_test(rf, fitted, count)
    if (dropped := rf["na.action"]).inherits("exclude"):
        places = np.arange(count + len(dropped))
        kept = np.setdiff1d(places, dropped.integers() - 1)
        names = rf["predicted"].attribute("names").texts() + dropped.attribute("names").texts()
        order = np.argsort(np.concatenate([kept, dropped.integers() - 1]))
        labels = _index([names[k] for k in order] if len(names) == len(order) else [], len(places))
        fitted.padding, fitted.oob.rows.index = (labels, kept), labels[kept]


def _origin(fitted: Fitted) -> Run:
    """Stand in for the seed, so that `combine` knows the same forest given twice."""
    digest = hashlib.sha256(fitted.purity.tobytes())
    for part in fitted.trees or ():
        digest.update(part.tobytes())
    return Run("R", digest.hexdigest()[:16], 0, 0, fitted.ntree)


def _as_fitted(model: Model, answers: Answers) -> Fitted:
    rf = model.forest
    kind, ntree, forest = "".join(rf["type"].texts()), rf["ntree"].count(), rf["forest"]
    require(kind in _TYPES, "the type of forest is unknown")
    require(0 < ntree <= MOST_TREES, "ntree is out of range")
    schema = read_schema(model, kind, answers)
    width, classes = len(schema.names), len(class_labels(schema))
    permuted = classes + 1 if len(rf["importance"]) > width else 0
    importance = rf["importance"].numbers(width, permuted + 1)
    fitted = Fitted(
        schema=schema,
        call=call_text(rf["call"]),
        engine=R_STREAM,
        ntree=ntree,
        mtry=rf["mtry"].count(),
        cutoff=forest["cutoff"].numbers(classes)
        if forest["cutoff"]
        else np.ones(classes) / classes,
        norm_votes=rf["votes"].kind != "INT",
        purity=importance[:, -1] * ntree,
    )
    require(fitted.type == kind, "the type of forest does not match its response")
    if forest:
        fitted.trees = read_trees(forest, schema, ntree, classes, bool(rf[OWN_SCHEMA]))
        if classes:
            refuse_too_few_levels(fitted.trees, schema)
    if permuted and rf["importanceSD"]:
        errors = rf["importanceSD"].numbers(width, permuted)
        fitted.permutations = _permutations(importance[:, :-1], errors, ntree)
    if rf["coefs"] and not classes:
        fitted.line, fitted.center = rf["coefs"].numbers(2), r_mean(rf["y"].numbers())
        require(np.isfinite(fitted.line).all(), "its bias correction is not a number")
    fitted.runs = (_origin(fitted),)
    return fitted


def _checked(fitted: Fitted) -> RandomForest:
    return RandomForest._read(RandomForest(fitted)._state())


def as_forest(model: Model, answers: Answers) -> RandomForest:
    """Convert R's forest, and put it through all the checks that `load` makes."""
    with np.errstate(all="ignore"):
        fitted = _as_fitted(model, answers)
        if not _has_row_results(model.forest, fitted.type):
            return _checked(fitted)
        try:
            whole = copy.copy(fitted)
            _add_row_results(model.forest, whole)
            return _checked(whole)
        except ValueError as fault:  # People cut these results down, to make the file small.
            rf = _checked(fitted)
            warn(f"The forest predicts, but its out-of-bag results are left out, since {fault}.")
            return rf
