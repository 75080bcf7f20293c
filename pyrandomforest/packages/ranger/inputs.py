"""The training rows as ranger reads them: its three interfaces, its classes and its factors."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.messages import quietly
from pyrandomforest.data import (
    TrainingSet,
    as_frame,
    caller_scope,
    formula_or_table,
    read_training,
)
from pyrandomforest.data.columns.column import Column, as_factor
from pyrandomforest.data.columns.labels import MAX_LEVELS
from pyrandomforest.data.columns.tables import column_names
from pyrandomforest.data.design import read_design
from pyrandomforest.data.formula.syntax import quote_name
from pyrandomforest.data.formula.terms import with_products
from pyrandomforest.packages.ranger.settings import not_ported

_SURVIVAL = re.compile(r"\s*(survival::)?Surv\s*\(")


def _interface(given: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """Return `(formula, None, data)` or `(x, y, None)`."""
    formula, data, x, y = map(given.get, ("formula", "data", "x", "y"))
    if (name := given.get("dependent_variable_name")) is not None:
        if data is None or not (formula is None and x is None and y is None):
            raise TypeError("dependent_variable_name goes with data alone, not a formula, x or y.")
        formula = f"{quote_name(str(name))} ~ ."
    if formula is not None and not isinstance(formula, str):
        raise TypeError(
            f'formula must be text, such as "y ~ .", not {type(formula).__name__}. Give '
            "predictors and a response by name: ranger(x=..., y=...)."
        )
    if formula is None and (x is None or y is None):
        raise TypeError(
            "ranger() needs a formula and data, dependent_variable_name and data, or x and y."
        )
    if formula is not None and _SURVIVAL.match(formula):
        raise not_ported("A survival forest")
    return formula_or_table("ranger", x, y, formula, data)


def read_rows(given: Mapping[str, Any]) -> tuple[TrainingSet, bool]:
    """Read those of `ranger`'s arguments that describe the rows.

    Also say whether the response is True and False, which ranger takes as classes.
    """
    x, y, data = _interface(given)
    scope, products = caller_scope(), dict[str, list[str]]()
    if isinstance(x, str):
        columns = None if data is None else list(map(str, column_names(as_frame(data))))
        x, products = with_products(x, columns)
    action = given.get("na_action") or "na_learn"
    weights = given.get("case_weights")
    rows = read_training(x, y, data, na_action=action, weights=weights, scope=scope, can_learn=True)
    if rows.y is None:
        raise ValueError('ranger() needs a response, as in "y ~ .".')
    if products:
        named = (
            replace(each, name=":".join(products[each.name])) if each.name in products else each
            for each in rows.schema.predictors
        )
        rows = replace(rows, schema=replace(rows.schema, predictors=tuple(named)))
    if rows.schema.classes or not np.all((rows.y == 0) | (rows.y == 1)):
        return rows, False
    with quietly():
        response = read_design(x, y, data, scope).response
    return rows, response is not None and response.column.kind == "logical"


def with_classes(rows: TrainingSet) -> TrainingSet:
    """Take the values of a numeric response as classes."""
    response, column = rows.schema.response, as_factor(Column(rows.targets))
    assert response is not None
    if not 2 <= len(column.levels) <= MAX_LEVELS:
        raise ValueError(
            f"Classification needs from 2 to {MAX_LEVELS:,} classes, but the response "
            f"{response.name!r} has {len(column.levels):,}."
        )
    response = replace(response, kind="factor", levels=column.levels)
    return replace(rows, schema=replace(rows.schema, response=response), y=column.values - 1)


def with_missing_sides(rows: TrainingSet) -> TrainingSet:
    """Let the trees take missing values, unless those are filled in."""
    if rows.schema.missing == "fill":
        return rows
    missing = "learn" if np.isnan(rows.x.max()) else "follow"
    return replace(rows, schema=replace(rows.schema, missing=missing))


def with_factors(rows: TrainingSet, mode: str) -> TrainingSet:
    """Under `respect_unordered_factors="ignore"`, take each factor as an ordered one."""
    if mode != "ignore":
        return rows
    predictors = (
        replace(each, kind="ordered") if n_levels else each
        for each, n_levels in zip(rows.schema.predictors, rows.schema.n_levels, strict=True)
    )
    return replace(rows, schema=replace(rows.schema, predictors=tuple(predictors)))
