"""Making one forest of several, with the figures that one fit of all their trees would have."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from pyrandomforest._util.messages import warn
from pyrandomforest.data import Label, Schema, TrainingSet
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.accumulators import ACCUMULATORS
from pyrandomforest.engine.accumulators.errors import OutOfBag, TestErrors
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.alignment import Alignment, require_same_response, with_level_sets
from pyrandomforest.engine.forest import MAX_TREES, PARALLEL, R_STREAM, Forest, Run
from pyrandomforest.rbase.random import is_seeded, stream


def merge(forests: Sequence[Forest], n_jobs: int) -> Forest:
    """Join forests, with the first one's settings. Keep the results that all of them have."""
    parts = _checked(forests)
    schema = _common_schema([part.schema for part in parts])
    has_copies = any(part.has_copies for part in parts)
    merged = replace(
        parts[0],
        schema=schema,
        params=parts[0].params._replace(na_learn=schema.learns_missing),
        engine=parts[0].engine if len({part.engine for part in parts}) == 1 else PARALLEL,
        n_trees=sum(part.n_trees for part in parts),
        runs=_runs(parts),
        training=None if has_copies else _common_rows([part.training for part in parts]),
        test_set=_common_rows([part.test_set for part in parts]),
        results={},
        has_copies=has_copies,
    )
    if merged.training is not None:
        known = [part.rows.clusters for part in parts if part.rows.clusters is not None]
        if not all(np.array_equal(each, known[0]) for each in known):
            raise ValueError("These forests have different clusters. Fit them all alike.")
    else:
        _check_different_rows(parts)
        merged.test_set = None
    for kind in ACCUMULATORS:
        can_merge = merged.training is not None or not kind.needs_same_rows
        if can_merge and all(kind in part.results for part in parts):
            merged.put(kind.merge(parts, merged, n_jobs))
    if merged.engine == R_STREAM and merged.task == Task.CLASSIFICATION and is_seeded():
        _draw_as_r_does(merged, parts, OutOfBag)
        _draw_as_r_does(merged, parts, TestErrors)
    return merged


def with_common_factors(forests: Sequence[Forest]) -> list[Forest]:
    """Make unordered each factor that the forests do not all split in the same order."""
    orders: dict[Label, set[Any]] = {}
    for variable in (each for forest in forests for each in forest.schema.predictors):
        orders.setdefault(variable.name, set()).add((variable.kind, variable.levels))

    def restated(forest: Forest) -> Forest:
        predictors = tuple(
            replace(each, kind="factor") if each.levels and len(orders[each.name]) > 1 else each
            for each in forest.schema.predictors
        )
        if predictors == forest.schema.predictors:
            return forest
        schema = replace(forest.schema, predictors=predictors)
        rows = forest.training and replace(forest.training, schema=schema)
        result = replace(forest, schema=schema, training=rows, results=dict(forest.results))
        if kept := forest.get(KeptTrees):
            trees = with_level_sets(kept.trees, forest.schema.n_levels, schema.n_levels)
            result.put(KeptTrees(trees))
        return result

    return list(map(restated, forests))


def _checked(forests: Sequence[Forest]) -> list[Forest]:
    """Return the forests in the first one's order of labels, or say why they cannot be joined."""
    if len(tasks := sorted({forest.task for forest in forests})) > 1:
        raise ValueError(f"Forests of different types cannot be combined: {' and '.join(tasks)}.")
    if sum(forest.n_trees for forest in forests) > MAX_TREES:
        raise ValueError(f"A forest has at most {MAX_TREES:,} trees.")
    if len({forest.options.corr_bias for forest in forests}) > 1:
        raise ValueError("Only some of these forests have corr_bias=True. Fit them all alike.")
    if len({forest.params.class_shares for forest in forests}) > 1:
        raise ValueError(
            "Some of these forests average the classes' probabilities, and others count votes. "
            "Fit them all alike: with one function and, in ranger, the same probability."
        )
    if len({forest.params.time_points.tobytes() for forest in forests}) > 1:
        raise ValueError(
            "These survival forests have different time points. Fit them all with the same times "
            "as time_interest."
        )
    if len({forest.has_clusters for forest in forests}) > 1:
        raise ValueError("Only some of these forests have clusters. Fit them all alike.")
    first, *others = parts = [_aligned(forest, forests[0].schema) for forest in forests]
    for part in others:
        require_same_response(first.schema, part.schema, first.training, part.training)
    if any(not np.array_equal(part.options.cutoff, first.options.cutoff) for part in others):
        warn("These forests differ in cutoff. The combined forest has the first one's.")
    return parts


def _common_schema(schemas: Sequence[Schema]) -> Schema:
    """Return the first schema, handling missing values only in a way that all the forests can.

    Any fills are the first forest's. A level is absent only if no forest had a row of it.
    """
    ways = {schema.missing for schema in schemas}
    if "learn" in ways and not all(schema.learns_missing for schema in schemas):
        raise ValueError("Only some of these forests have na_action=na_learn. Fit them all alike.")
    common = schemas[0].missing if len(ways) == 1 else "learn" if "learn" in ways else None
    predictors = list(schemas[0].predictors)
    for j, variable in enumerate(predictors):
        if variable.absent:
            everywhere = set.intersection(*(set(each.predictors[j].absent) for each in schemas))
            predictors[j] = replace(
                variable, absent=tuple(filter(everywhere.__contains__, variable.absent))
            )
    incomplete = any(schema.incomplete for schema in schemas)
    return replace(schemas[0], predictors=tuple(predictors), incomplete=incomplete).handling(common)


def _check_different_rows(parts: Sequence[Forest]) -> None:
    if parts[0].options.corr_bias:
        raise ValueError(
            "A bias correction cannot be refitted to forests that grew on different rows. Fit "
            "them with corr_bias=False."
        )
    if not all(KeptTrees in part.results for part in parts):
        raise ValueError(
            "These forests grew on different rows and did not all keep their trees, so there is "
            "nothing to join. Fit them with keep_forest=True."
        )


def _aligned(forest: Forest, schema: Schema) -> Forest:
    """Return the same forest in another schema's order of columns, levels and classes."""
    alignment = Alignment(forest.schema, schema)
    if alignment.changes_nothing():
        return forest
    return replace(
        forest,
        schema=alignment.schema,
        options=forest.options._replace(cutoff=forest.options.cutoff[alignment.classes]),
        training=forest.training and alignment.rows(forest.training),
        test_set=forest.test_set and alignment.rows(forest.test_set),
        results={kind: result.aligned(alignment) for kind, result in forest.results.items()},
    )


def _common_rows(each: Sequence[TrainingSet | None]) -> TrainingSet | None:
    """Return the rows if all have the same ones, with the predictors if any has them."""
    known = [rows for rows in each if rows is not None and rows.fingerprint]
    if len(known) < len(each) or len({rows.fingerprint for rows in known}) > 1:
        return None
    return next((known[0].with_x(rows.x) for rows in known if rows.has_x), known[0])


def _runs(parts: Sequence[Forest]) -> tuple[Run, ...]:
    runs = [
        run._replace(rows=run.rows or (part.training.fingerprint if part.training else ""))
        for part in parts
        for run in part.runs
    ]
    for one, following in pairwise(sorted(runs)):
        if one[:3] == following[:3] and following.first < one.stop:
            raise ValueError(
                "These forests repeat the same trees: they grew from the same seed, data and "
                "settings, or one was grown from another. Give each its own random_state or "
                "set_seed, or use grow() to add trees."
            )
    return tuple(runs)


def _draw_as_r_does(merged: Forest, parts: Sequence[Forest], kind: Any) -> None:
    """Make the draws with which R breaks ties in its own sum of the parts' votes."""
    from pyrandomforest.engine.growers.r_stream.tie_breaks import draw_largest

    if not all(kind in part.results for part in parts):
        return
    tables = []
    for part in parts:
        scores, table = part[kind].scores, part[kind].scores.r_votes
        if table is None:
            table = np.nan_to_num(scores.shares()) if part.options.norm_votes else scores.votes
        tables.append(table * float(part.n_trees if kind is TestErrors else 1))
    if len({table.shape for table in tables}) > 1:
        return
    total = functools.reduce(operator.add, tables)
    with stream() as source:
        drawn = draw_largest(source, total)
    if kind in merged.results:
        merged[kind].scores.r_votes = total
        merged[kind].scores.break_ties(drawn, merged.n_trees - 1)


@singledispatch
def join_forests(first: Forest, others: Sequence[Forest], n_jobs: int) -> Forest:
    """Merge forests. A subclass that holds more than its accumulators registers its own way."""
    return merge([first, *others], n_jobs)
