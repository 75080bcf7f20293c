"""The candidate columns of a node: drawing them, and the cuts that `min_bucket` allows in each.

The candidates that are being searched are the columns of an array of lanes, whose rows are named
here. A column with missing values takes two lanes, one for each side that they can go to.
"""

from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.bags import find_weighted, set_weight
from pyrandomforest.engine.growers.parallel.extras import LAST_RANK, MISSING_RIGHT, Extras
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rng import below, uniform
from pyrandomforest.engine.growers.parallel.rows import Rows
from pyrandomforest.engine.growers.parallel.samples import Samples
from pyrandomforest.engine.growers.params import TreeParams

COLUMN, SIDE, LOW, HIGH, N_ROWS = range(5)
"""A lane's column and where its missing values go. A cut must be above LOW and at most HIGH."""


@inlined
def list_columns(always_split: Longs, columns: Ints) -> None:
    """List all the columns, with those that are always tried first. Those must be ascending."""
    for column in range(len(columns)):
        columns[column] = column
    for place in range(len(always_split)):
        other = always_split[place]
        columns[place], columns[other] = columns[other], columns[place]


@inlined
def draw_column(
    params: TreeParams, extras: Extras | None, columns: Ints, n_drawn: int, stream: Words
) -> int:
    """Draw a column that the node has not tried, or return -1 if there is none."""
    if n_drawn < len(params.always_split):
        return int64(columns[n_drawn])
    if n_drawn == len(columns):
        return -1
    if extras is not None and len(extras.column_sums):
        return _draw_weighted(extras.column_sums, columns, n_drawn, stream)
    other = uint64(n_drawn + below(stream, len(columns) - n_drawn))
    column = int64(uint32(columns[other]))
    columns[other], columns[n_drawn] = columns[n_drawn], column
    return column


@routine
def _draw_weighted(sums: Floats, columns: Ints, n_drawn: int, stream: Words) -> int:
    if sums[1] == 0:
        return -1
    columns[n_drawn] = column = find_weighted(sums, uniform(stream) * sums[1])
    set_weight(sums, column, 0.0)
    return column


@routine
def restore_weights(params: TreeParams, sums: Floats, drawn: Ints) -> None:
    """Let the columns that a node drew by weight be drawn again."""
    for place in range(len(params.always_split), len(drawn)):
        set_weight(sums, int64(drawn[place]), params.column_weights[drawn[place]])


@inlined
def varies(ranks: Ranks, column: int, samples: Samples) -> bool:
    first = rank_of(ranks, column, samples[0].row)
    for i in range(1, len(samples)):  # noqa: SIM110 (Kernels have no generators.)
        if rank_of(ranks, column, samples[i].row) != first:
            return True
    return False


@inlined
def sided_rank(rank: int, side: int) -> int:
    """Return a rank, with a missing value's moved to the end if it goes right."""
    return LAST_RANK if (rank == 0) & (side == MISSING_RIGHT) else rank


@routine
def limit_cuts(samples: Samples, ranks: Ranks, lanes: Rows, n_lanes: int, heap: Longs) -> None:
    """Set each lane's LOW and HIGH so that both sides have `len(heap)` draws or more."""
    for lane in range(n_lanes):
        column, side = lanes[COLUMN, lane], lanes[SIDE, lane]
        for row, sign in ((LOW, 1), (HIGH, -1)):
            for place in range(len(heap)):
                heap[place] = LAST_RANK + 1
            for i in range(len(samples)):
                key = sign * sided_rank(rank_of(ranks, column, samples[i].row), side)
                for _ in range(samples[i].draws):
                    if key >= heap[0]:
                        break
                    _replace_largest(heap, key)
            lanes[row, lane] = sign * heap[0]


@inlined
def _replace_largest(heap: Longs, key: int) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = key
