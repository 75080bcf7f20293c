"""The draws that `train` makes before it fits: resamples, random candidates and seeds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pyrandomforest._util.arrays import Longs
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.columns.column import Column
from pyrandomforest.packages.caret.control import Control, draw_resamples, given_resamples
from pyrandomforest.rbase.random import Stream

_SEEDS = 1_000_000


def _check_count(held_out: Mapping[str, Longs], count: int) -> None:
    if len(held_out) != count:
        raise ValueError(f"indexOut has {len(held_out):,} sets of rows for {count:,} resamples.")


def _other_rows(held_out: Mapping[str, Longs], n_rows: int) -> dict[str, Longs]:
    index = {name: np.delete(np.arange(n_rows), rows) for name, rows in held_out.items()}
    for name, rows in index.items():
        if not len(rows):
            raise ValueError(f"indexOut[{name!r}] holds out every row. Leave some to train on.")
    return index


def _paired(index: Mapping[str, Longs], held_out: dict[str, Longs]) -> dict[str, Longs]:
    """Put the held-out rows in the order of their resamples, and see that none is trained on."""
    _check_count(held_out, len(index))
    if held_out.keys() == index.keys():
        held_out = {name: held_out[name] for name in index}
    for (name, rows), (out_name, out) in zip(index.items(), held_out.items(), strict=True):
        if shared := len(np.intersect1d(rows, out)):
            raise ValueError(
                f"index[{name!r}] trains on {shared:,} of the rows that indexOut[{out_name!r}] "
                "holds out, which would flatter the figures. Keep them apart, or give only one."
            )
    return held_out


def with_resamples(control: Control, training: TrainingSet, source: Stream) -> Control:
    """Return the control with the positions of each resample's rows."""
    classes, index, held_out = training.schema.classes, control.index, control.indexOut
    apart = Stream(1 + source.sample(2**31 - 1, 1)[0], source.sample_kind)
    if held_out is not None:
        held_out = given_resamples("indexOut", held_out, training.index)
    if index is not None:
        index = given_resamples("index", index, training.index)
        held_out = held_out and _paired(index, held_out)
    elif held_out is not None:
        if control.method == "cv":
            _check_count(held_out, control.number)
        index = _other_rows(held_out, len(training))
    elif control.resamples:
        y = Column(training.targets + 1, "factor", classes) if classes else Column(training.targets)
        index = draw_resamples(control, y, apart)
    return replace(control, index=index, indexOut=held_out)


def draw_seeds(control: Control, n_fits: int, source: Stream) -> list[list[int]]:
    """Return a seed for each fit of each resample, and last one for the final model."""
    count = 1 if control.index is None else len(control.index)
    if (seeds := control.seeds) is not None:
        count *= control.method != "none"
        if len(seeds) <= count or not seeds[-1] or any(len(s) < n_fits for s in seeds[:count]):
            raise ValueError(
                f"seeds must have {count + 1:,} entries: {n_fits:,} seeds for each of the "
                f"{count:,} resamples, and then one for the final model."
            )
        return seeds
    if (total := count * n_fits + 1) > _SEEDS:
        raise ValueError(f"train() would fit {total:,} models; the limit is {_SEEDS:,}.")
    drawn = (1 + source.sample(_SEEDS, total)).tolist()
    return [drawn[first : first + n_fits] for first in range(0, total, n_fits)]


def pass_over_rehearsal(control: Control, training: TrainingSet, source: Stream) -> None:
    """Make the draws that R spends on a few made-up predictions. Only "none" does not reseed."""
    rows, classes = len(training), len(training.schema.classes)
    few = min(10, rows)
    for _ in range(2):
        source.sample(few if classes else rows, few)
    source.runif(few * classes * control.classProbs)
    for _ in range(1 + (training.weights is not None)):
        source.sample(rows, few)
