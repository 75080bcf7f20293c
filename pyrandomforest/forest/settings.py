"""Checking the arguments that shape the trees, with R's defaults and R's rounding."""

import math
import numbers
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyrandomforest.arguments import flag, number, scalar, whole_number
from pyrandomforest.arrays import Floats, Ints, Longs
from pyrandomforest.data import Label, Schema, Training, by_label
from pyrandomforest.forest.fitted import PARALLEL, R_STREAM, Recipe
from pyrandomforest.growers.plan import Plan
from pyrandomforest.memory import require_memory
from pyrandomforest.messages import listing, warn
from pyrandomforest.random import is_seeded

MOST_TREES = 1_000_000
MOST_DRAWS = 500_000_000
MOST_REPEATS = 1_000

HOW_TO_CLASSIFY = (
    'To classify, make the response a factor: factor(y), or "as.factor(y) ~ ." in a formula.'
)


def class_labels(schema: Schema) -> tuple[Label, ...]:
    """Return the classes. An unsupervised forest's are its real rows and its made-up ones."""
    return ("1", "2") if schema.response is None else schema.classes


def follows_r(random_state: Any) -> bool:
    """Say whether a call with this `random_state` draws from R's stream."""
    return random_state is None and is_seeded()


def choose_engine(random_state: Any, client: Any) -> str:
    if not follows_r(random_state):
        return PARALLEL
    if client is not None:
        raise ValueError(
            "After set_seed, trees draw from R's stream one after another, so they cannot grow on "
            "a cluster. Pass random_state, or call set_seed(None)."
        )
    return R_STREAM


def read_seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    seed = whole_number("random_state", random_state, least=0)
    if seed >= 2**64:
        raise ValueError(f"random_state must be below 2**64, not {seed}.")
    return seed


def read_mtry(mtry: Any, schema: Schema) -> int:
    width = len(schema.predictors)
    if mtry is None:
        return math.isqrt(width) if class_labels(schema) else max(1, width // 3)
    given = number("mtry", mtry)
    used = max(1, min(width, round(given)))
    if not 1 <= given <= width:
        warn(
            f"invalid mtry: reset to within valid range. {given:g} became {used}, of {width} columns."
        )
    return used


def _per_class(name: str, value: Any, classes: Sequence[Label]) -> Floats | None:
    if value is None:
        return None
    if not classes:
        warn(f"{name} has no effect in regression. {HOW_TO_CLASSIFY}")
        return None
    values = by_label(name, value, classes, "classes")
    with np.errstate(over="ignore"):
        if not (values > 0).all() or not np.isfinite(values.sum()):
            raise ValueError(f"{name} must be positive and finite, not {listing(values)}.")
    return values


def read_cutoff(cutoff: Any, classes: Sequence[Label]) -> Floats:
    values = _per_class("cutoff", cutoff, classes)
    if values is None:
        return np.ones(len(classes)) / len(classes)
    total = math.fsum(values)
    return values / total if total > 1 else values


def _is_one_number(value: Any) -> bool:
    return not isinstance(value, Mapping) and np.size(np.asarray(value, dtype=object)) == 1


def _read_strata(training: Training) -> tuple[Ints, Sequence[Label]]:
    if training.strata is not None:
        return training.strata, training.strata_levels
    if training.y is None or not training.schema.classes:
        raise ValueError(
            "In regression, a sampsize with several numbers needs strata to go with it."
        )
    return training.y.astype(np.int32), training.schema.classes


def _read_sampsize(sampsize: Any, replace: bool, training: Training) -> tuple[Longs, Ints | None]:
    """Return the draws from each stratum, and each row's stratum."""
    rows = len(training.index) * (2 if training.y is None else 1)
    whole = sampsize is None or _is_one_number(sampsize)
    if training.y is None and not (whole and training.strata is None and training.weights is None):
        raise ValueError("An unsupervised forest takes one sampsize, and no strata or weights.")
    strata: Ints | None = None
    labels: Sequence[Label] = ()
    if sampsize is None:
        sizes = np.array([rows if replace else math.ceil(0.632 * rows)])
    elif whole:
        sizes = np.array([number("sampsize", np.asarray(sampsize, dtype=object).item())])
    else:
        strata, labels = _read_strata(training)
        sizes = by_label("sampsize", sampsize, labels, "strata")
    if whole and training.strata is not None:
        warn("strata has no effect unless sampsize has one number for each stratum.")
    _check_bag(sizes, strata, labels, training.weights, replace, rows)
    return sizes.astype(np.int64), strata


def _check_bag(
    sizes: np.ndarray,
    strata: Ints | None,
    labels: Sequence[Label],
    weights: Floats | None,
    replace: bool,
    rows: int,
) -> None:
    """Refuse a bag that cannot be drawn."""
    if not (sizes >= 1).all() or not sizes.sum() <= MOST_DRAWS:
        raise ValueError(
            f"sampsize is a number of rows, at least 1 and at most {MOST_DRAWS:,} in all, not "
            f"{listing(sizes.tolist())}. For a share of the rows, multiply it by their number."
        )
    draws = sizes.astype(np.int64)
    require_memory(64 * draws.sum(), f"A sampsize of {draws.sum():,}", "Lower sampsize.")
    groups = np.zeros(rows, np.int32) if strata is None else strata
    drawable = np.bincount(groups if weights is None else groups[weights > 0], minlength=len(draws))
    for place, (wanted, available) in enumerate(zip(draws, drawable, strict=True)):
        if available == 0 or (not replace and wanted > available):
            source = f"stratum {labels[place]!r}" if labels else "the data"
            kind = "rows" if weights is None else "rows of positive weight"
            remedy = "Lower it, or pass replace=True." if available else "Drop that stratum."
            raise ValueError(
                f"sampsize asks for {wanted:,} rows from {source}, which has {available:,} "
                f"{kind}. {remedy}"
            )


def _codes(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def _or_column(values: Any, x: Floats, convert: Any) -> Any:
    """Return the position of the predictor that these per-row values repeat, if one does."""
    if values is None:
        return None
    # A copy orders the rows as its original does, so few columns need a full comparison.
    low, high = x[:, np.argmin(values)], x[:, np.argmax(values)]
    extreme = (low <= x[:, :64].min(axis=1)) & (high >= x[:, :64].max(axis=1))
    matches = (int(c) for c in np.flatnonzero(extreme) if np.array_equal(convert(x[c]), values))
    return next(matches, values)


def read_recipe(
    training: Training,
    *,
    nodesize: Any,
    maxnodes: Any,
    replace: Any,
    sampsize: Any,
    classwt: Any,
    nPerm: Any,
) -> Recipe:
    classes = class_labels(training.schema)
    replace = flag("replace", replace)
    draws, strata = _read_sampsize(sampsize, replace, training)
    if nodesize is None:
        nodesize = 1 if classes else 5
    if maxnodes is not None:
        maxnodes = int(min(number("maxnodes", maxnodes, least=2 if classes else 1), MOST_DRAWS + 1))
    return Recipe(
        nodesize=int(min(number("nodesize", nodesize, least=0), MOST_DRAWS)),
        maxnodes=maxnodes,
        replace=replace,
        sampsize=draws,
        classwt=_per_class("classwt", classwt, classes),
        strata=_or_column(strata, training.x, _codes),
        weights=_or_column(training.weights, training.x, np.asarray),
        repeats=max(1, int(number("nPerm", nPerm, least=0, most=MOST_REPEATS))),
        positions=training.positions,
    )


def read_trace(do_trace: Any) -> int:
    """Return how many trees apart the lines of the trace are, or 0 for no trace."""
    do_trace = scalar(do_trace)
    if isinstance(do_trace, bool | np.bool_) or not isinstance(do_trace, numbers.Real):
        return int(flag("do_trace", do_trace))
    return int(number("do_trace", do_trace, least=0))


def make_plan(recipe: Recipe, schema: Schema, x: Floats, y: Floats, mtry: int) -> Plan:
    """Put a recipe and its rows in the form that a grower takes."""
    strata = _codes(x[recipe.strata]) if isinstance(recipe.strata, int) else recipe.strata
    weights = x[recipe.weights] if isinstance(recipe.weights, int) else recipe.weights
    # The recipe may come from a file, and growers check nothing.
    _check_bag(recipe.sampsize, strata, (), weights, recipe.replace, len(y))
    classes = len(class_labels(schema))
    if classes and not np.bincount(y.astype(int), minlength=classes).all():
        raise ValueError("A class of this forest has no training row.")
    return Plan(
        x=x,
        levels=schema.level_counts,
        y=y,
        classes=classes,
        unsupervised=schema.response is None,
        mtry=mtry,
        nodesize=recipe.nodesize,
        maxnodes=recipe.maxnodes,
        replace=recipe.replace,
        sampsize=recipe.sampsize,
        strata=strata,
        weights=weights,
        classwt=recipe.classwt,
    )
