"""A survival forest's curves, for new rows and out of bag."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.sparse import Table
from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.data.compact import take_rows
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.forest import RANGER, Forest
from pyrandomforest.rbase.arithmetic import r_exp
from pyrandomforest.trees.format import HAZARD
from pyrandomforest.trees.hazards import mean_hazards
from pyrandomforest.trees.routing import find_leaves, routable_rows

CELLS_AT_ONCE = 1 << 20
FEWER_CURVES = "Take fewer rows at a time, use only the risk scores, or fit with time_interest."


def _in_blocks(
    forest: Forest,
    x: Table,
    rows: Longs,
    is_oob: bool,
    n_jobs: int,
    use: Callable[[slice, Floats], Any],
    field: int = HAZARD,
) -> list[Any]:
    """Call `use(places, curves)` for some of `rows` at a time, on threads, and list the results."""
    trees, n_points = kept_trees(forest), len(forest.params.time_points)

    def step(span: range) -> Any:
        own = rows[places := slice(span.start, span.stop)]
        wanted = routable_rows(trees, some := take_rows(x, own))
        if is_oob:
            masks: Any = forest[OutOfBag].packed_masks
            wanted = np.ascontiguousarray(masks[:, own >> 3] >> 7 - (own & 7) & 1, np.bool_)
        leaves = find_leaves(trees, some, forest.schema.n_levels, wanted)
        return use(places, mean_hazards(trees, leaves, n_points, forest.engine == RANGER, field))

    size = min(CELLS_AT_ONCE // max(n_points, trees.n_trees), len(rows) // n_jobs)
    return list(in_order(step, spans(0, len(rows), max(size, 16)), n_jobs))


def empty_curves(n_rows: int, n_points: int) -> Floats:
    """Return zeros, `(n_rows, n_points)`, if there is room for them and for the survival too."""
    what = f"The curves of {n_rows:,} rows at {n_points:,} times"
    require_memory(16 * n_rows * n_points, what, FEWER_CURVES)
    return np.zeros((n_rows, n_points))


def hazard_curves(
    forest: Forest,
    x: Table,
    n_jobs: int,
    rows: Longs | None = None,
    is_oob: bool = False,
    field: int = HAZARD,
) -> Floats:
    """Return the cumulative hazard of encoded rows, or of some of them, `(n_rows, n_points)`.

    With `field`, it is the mean of that field of the leaves' steps.
    """
    rows = np.arange(x.shape[1]) if rows is None else rows
    curves = empty_curves(len(rows), len(forest.params.time_points))
    _in_blocks(forest, x, rows, is_oob, n_jobs, curves.__setitem__, field)
    return curves


def sparse_curves(curves: Floats, first_row: int = 0) -> Floats:
    """Return the flat place and the value of each cell at which a curve changes, `(n_rises, 2)`."""
    places = np.flatnonzero(np.diff(curves, axis=1, prepend=0) > 0)
    return np.column_stack([places + first_row * curves.shape[1], curves.ravel()[places]])


def sparse_oob_curves(forest: Forest, n_jobs: int) -> Floats | None:
    """Return the out-of-bag curves in that form, if the forest has what they are made from."""
    if not _can_route_oob(forest):
        return None

    def rises(places: slice, curves: Floats) -> Floats:
        return sparse_curves(curves, places.start)

    rows = np.arange(len(forest.rows))
    return np.concatenate(_in_blocks(forest, forest.rows.x, rows, True, n_jobs, rises))


def oob_curves(forest: Forest, rises: Floats | None, risks: Floats, n_jobs: int) -> Floats | None:
    """Return the out-of-bag cumulative hazards, from the rows or else from any stored `rises`."""
    if _can_route_oob(forest):
        return hazard_curves(forest, forest.rows.x, n_jobs, is_oob=True)
    if rises is None:
        return None
    curves = empty_curves(len(risks), len(forest.params.time_points))
    curves.flat[rises[:, 0].astype(np.intp)] = rises[:, 1]
    curves[np.isnan(risks)] = np.nan
    return np.maximum.accumulate(curves, axis=1, out=curves)


def _can_route_oob(forest: Forest) -> bool:
    if forest.training is None or not forest.rows.has_x or KeptTrees not in forest.results:
        return False
    return forest[OutOfBag].is_scored and forest[OutOfBag].packed_masks is not None


def curve_table(forest: Forest, curves: Floats, index: pd.Index) -> pd.DataFrame:
    """Label curves with their rows and times."""
    return pd.DataFrame(curves, index, pd.Index(forest.params.time_points, name="time"), copy=False)


def survival_of(hazards: Any) -> Any:
    """Turn an array or table of cumulative hazards into the chances of surviving."""
    chances = r_exp(np.negative(np.asarray(hazards)))
    if isinstance(hazards, pd.DataFrame):
        return pd.DataFrame(chances, hazards.index, hazards.columns, copy=False)
    return chances


def near_ties(risks: Floats) -> Longs:
    """Return the places of the risks, other than 0, whose order could depend on rounding."""
    order = np.argsort(risks)
    is_close = np.append(np.diff(risks[order]) < 1e-9 * risks[order[1:]], False)
    return order[is_close | np.roll(is_close, 1)]


def sums_in_order(curves: Floats) -> Floats:
    """Return the curves' risk scores, added from the first point to the last as ranger does."""
    return np.cumsum(curves, axis=1)[:, -1]
