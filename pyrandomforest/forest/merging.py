"""Making one forest of several, with the figures that one fit of all their trees would have."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pyrandomforest.arrays import Floats
from pyrandomforest.forest.alignment import aligned, require_same_response
from pyrandomforest.forest.fitted import PARALLEL, R_STREAM, Fitted, Run, fingerprint
from pyrandomforest.forest.scores import NO_CORRECTION, Scores, Votes
from pyrandomforest.forest.settings import MOST_TREES
from pyrandomforest.forest.tally import finish_proximities, reopen_proximities
from pyrandomforest.messages import warn
from pyrandomforest.random import is_seeded, stream
from pyrandomforest.threads import in_order, spans
from pyrandomforest.trees.format import join, take
from pyrandomforest.trees.routing import NO_LEAF, complete_rows, find_leaves

_ROWS_TIMES_TREES = 1 << 18


def _rows_of(part: Fitted, name: str = "oob") -> str:
    scores = getattr(part, name)
    return "" if scores is None else fingerprint(part.schema, scores.rows)


def _same_rows(parts: Sequence[Fitted], name: str) -> bool:
    known = {_rows_of(part, name) for part in parts}
    return len(known) == 1 and "" not in known


def _runs(parts: Sequence[Fitted]) -> tuple[Run, ...]:
    runs = [run._replace(rows=run.rows or _rows_of(part)) for part in parts for run in part.runs]
    for one, following in pairwise(sorted(runs)):
        if one[:3] == following[:3] and following.first < one.stop:
            raise ValueError(
                "These forests repeat the same trees: they grew from the same seed, data and "
                "settings, or one was grown from another. Give each its own random_state or "
                "set_seed, or use grow() to add trees."
            )
    return tuple(runs)


def _if_all_have(parts: Sequence[Fitted], name: str, merge: Callable[[list[Any]], Any]) -> Any:
    values = [getattr(part, name) for part in parts]
    return None if any(value is None for value in values) else merge(values)


def _total(values: list[Any]) -> Any:
    return functools.reduce(operator.add, values)


def _replay(
    merged: Scores, part: Fitted, first: int, lines: Floats, is_test: bool, n_jobs: int
) -> None:
    """Score the rows with a part's trees, one tree after another."""
    x, trees, levels = merged.rows.x, part.trees, part.schema.level_counts
    assert x is not None
    assert trees is not None
    center = getattr(merged, "center", 0.0)

    def route(span: range) -> tuple[range, Any, Any]:
        some = take(trees, span.start, span.stop)
        wanted = complete_rows(x) if is_test else part.out_of_bag(span)
        return span, some, find_leaves(some, x, levels, wanted)

    pieces = spans(0, part.ntree, 1 + _ROWS_TIMES_TREES // x.shape[1])
    for span, some, leaves in in_order(route, pieces, n_jobs):
        centred, start = some._replace(value=some.value - center), first + span.start
        refit = part.line is not None and not is_test
        merged.add(start, centred, leaves, leaves != NO_LEAF, lines[start:], refit)


def _merged_scores(parts: Sequence[Fitted], name: str, lines: Floats, n_jobs: int) -> Scores:
    """Follow the error tree by tree where the rows and trees are at hand; else pool the totals."""
    each: list[Scores] = [getattr(part, name) for part in parts]
    merged = each[0].emptied()
    x = next((scores.rows.x for scores in each if scores.rows.x is not None), None)
    merged.rows = replace(merged.rows, x=x)
    merged.make_room(len(lines))
    first = 0
    for part, scores in zip(parts, each, strict=True):
        stop = first + part.ntree
        # The first part's curve is the start of the whole, drawn ties and all.
        has_curve = first == 0 and not np.isnan(scores.errors[:, 0]).any()
        if x is not None and part.trees and part.type != "unsupervised" and not has_curve:
            _replay(merged, part, first, lines, name == "test", n_jobs)
        else:
            merged.pool(scores, stop - 1, lines[stop - 1], name == "oob" and part.line is not None)
            if first == 0:
                merged.errors[: stop - 1] = scores.errors[:-1]
        first = stop
    return merged


def _add_proximities(merged: Fitted, parts: Sequence[Fitted], n_jobs: int) -> None:
    names = ["proximity"] if merged.test is None else ["proximity", "test_proximity"]
    names = [name for name in names if all(getattr(part, name) is not None for part in parts)]
    if not names or any(part.oob_prox != merged.oob_prox for part in parts):
        return
    for part in parts:
        copies = {name: getattr(part, name).copy() for name in names}
        tables = copies["proximity"], copies.get("test_proximity")
        reopen_proximities(replace(part, proximity=tables[0], test_proximity=tables[1]), n_jobs)
        for name, counts in copies.items():
            if getattr(merged, name) is not None:
                counts += getattr(merged, name)
            setattr(merged, name, counts)
    finish_proximities(merged, n_jobs)


def _draw_as_r_does(merged: Fitted, parts: Sequence[Fitted]) -> None:
    """Make the draws with which R breaks ties in its own sum of the parts' votes."""
    from pyrandomforest.growers.r_stream import draw_largest

    for name in ("oob", "test"):
        tables: list[np.ndarray] = []
        for part in parts:
            scores = getattr(part, name)
            if isinstance(scores, Votes) and scores.r_votes is not None:
                tables.append(scores.r_votes)
            elif isinstance(scores, Votes):
                tables.append(np.nan_to_num(scores.shares()) if part.norm_votes else scores.votes)
        if len(tables) < len(parts) or len({table.shape for table in tables}) > 1:
            continue
        weights = [part.ntree if name == "test" else 1 for part in parts]
        total = _total([table * float(w) for table, w in zip(tables, weights, strict=True)])
        with stream() as source:
            drawn = draw_largest(source, total)
        if (scores := getattr(merged, name)) is not None:
            scores.r_votes = total
            scores.break_ties(drawn, merged.ntree - 1)


def _checked(parts: Sequence[Fitted]) -> list[Fitted]:
    if len(kinds := sorted({part.type for part in parts})) > 1:
        raise ValueError(f"Forests of different types cannot be combined: {' and '.join(kinds)}.")
    if sum(part.ntree for part in parts) > MOST_TREES:
        raise ValueError(f"A forest has at most {MOST_TREES:,} trees.")
    if len({part.line is None for part in parts}) > 1:
        raise ValueError("Only some of these forests have corr_bias=True. Fit them all alike.")
    parts = [aligned(part, parts[0].schema) for part in parts]
    for part in parts[1:]:
        require_same_response(parts[0], part)
    if any(not np.array_equal(part.cutoff, parts[0].cutoff) for part in parts):
        warn("These forests differ in cutoff. The combined forest has the first one's.")
    return parts


def merge(forests: Sequence[Fitted], n_jobs: int) -> Fitted:
    """Join forests, with the first one's settings. Keep the measures that all of them have."""
    parts = _checked(forests)
    first, same_rows = parts[0], _same_rows(parts, "oob")
    if first.line is not None and not same_rows:
        raise ValueError(
            "A bias correction cannot be refitted to forests that grew on different rows. Fit "
            "them with corr_bias=False."
        )
    merged = Fitted(
        schema=first.schema,
        call=first.call,
        engine=R_STREAM if all(part.engine == R_STREAM for part in parts) else PARALLEL,
        ntree=sum(part.ntree for part in parts),
        mtry=first.mtry,
        cutoff=first.cutoff,
        norm_votes=first.norm_votes,
        purity=_if_all_have(parts, "purity", _total),
        runs=_runs(parts),
        trees=_if_all_have(parts, "trees", join),
        permutations=_if_all_have(parts, "permutations", _total),
        oob_prox=first.oob_prox,
        center=first.center,
    )
    if same_rows:
        merged.recipe, merged.padding = first.recipe, first.padding
        merged.masks = _if_all_have(parts, "masks", np.concatenate)
        merged.inbag = _if_all_have(parts, "inbag", np.concatenate)
        merged.local = _if_all_have(parts, "local", _total)
        lines = np.tile(
            NO_CORRECTION if first.line is None else np.full(2, np.nan), (merged.ntree, 1)
        )
        merged.oob = _merged_scores(parts, "oob", lines, n_jobs)
        if _same_rows(parts, "test"):
            merged.test = _merged_scores(parts, "test", lines, n_jobs)
        merged.line = None if first.line is None else lines[-1].copy()
        _add_proximities(merged, parts, n_jobs)
    elif merged.trees is None:
        raise ValueError(
            "These forests grew on different rows and did not all keep their trees, so there is "
            "nothing to join. Fit them with keep_forest=True."
        )
    if merged.engine == R_STREAM and merged.type == "classification" and is_seeded():
        _draw_as_r_does(merged, parts)
    return merged
