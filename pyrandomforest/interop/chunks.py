"""Predicting a table that comes in chunks: the tiles of a raster, or the partitions of a frame."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import pandas as pd

from pyrandomforest._util.messages import quietly
from pyrandomforest.model.base import Model, model_of
from pyrandomforest.model.intervals import predict_interval
from pyrandomforest.rbase.random import Stream, is_seeded, own_stream, without_draws

_WHOLE_TABLE_OPTIONS = ("predict_all", "nodes", "proximity")


@contextmanager
def without_r_stream() -> Iterator[None]:
    """Leave R's stream alone. ranger draws from it at every call, whether it has ties or not."""
    with without_draws(), own_stream(Stream(1)) if is_seeded() else nullcontext():
        yield


class ChunkPredictor:
    """A call of a model's `predict`, which can travel to a Dask worker."""

    def __init__(self, fit: Any, options: dict[str, Any]) -> None:
        self.model, self.options = model_of(fit), options

    def __reduce__(self) -> tuple[Any, ...]:  # Only the fit knows how to store itself.
        return type(self), (self.model.fit, self.options)

    @classmethod
    def of(cls, model: Model, options: dict[str, Any], remedy: str) -> Self:
        """Check the arguments. `remedy` says how to make the new data one table."""
        if asked := [name for name in _WHOLE_TABLE_OPTIONS if options.get(name)]:
            raise ValueError(f"{asked[0]} is for a table in memory. {remedy}")
        return cls(model, model.chunk_options(options))

    def predict(self, rows: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if "interval" in self.options:
            return predict_interval(self.model, rows, **self.options)
        return self.model.predict_chunk(rows, self.options)

    def sample(self, no_rows: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Return an empty prediction, which shows the form of any other."""
        with without_r_stream(), quietly():
            sample = self.predict(no_rows)
            if sample.shape == (0, 0):  # ranger learns the columns of `what` only by calling it.
                sample = self.predict(no_rows.reset_index(drop=True).reindex([0]))[:0]
        return sample.set_axis(no_rows.index)

    def snapshot(self) -> Self:
        """Return a predictor on one thread, which no later fit or change of an argument alters."""
        model, options = self.model, copy.deepcopy(self.options)
        known = options if "interval" in options else inspect.signature(model.predict).parameters
        for name in known.keys() & {"n_jobs", "num_threads"}:
            options[name] = options.get(name) or 1
        return type(self)(model.snapshot(options), options)
