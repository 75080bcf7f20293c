"""Predicting a Dask DataFrame lazily, partition by partition."""

import sys
from dataclasses import replace
from typing import Any

import pandas as pd

from pyrandomforest.data.stringified import restore_types
from pyrandomforest.forest.fitted import PARALLEL, Fitted
from pyrandomforest.forest.prediction import Request, predict_rows


def is_dask_frame(data: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame)


def _predict_partition(rows: pd.DataFrame, fitted: Fitted, request: Request) -> Any:
    result = predict_rows(fitted, restore_types(fitted.schema, rows), request)
    # Counts of votes would be integers in some partitions, and floats where a row has a gap.
    return result if request.type == "response" else result.astype(float)


def predict_partitions(fitted: Fitted, frame: Any, request: Request) -> Any:
    """Return a lazy Series or DataFrame. A missing column is an error at once."""
    from dask import delayed
    from dask.dataframe.utils import make_meta

    if request.predict_all or request.nodes or request.proximity:
        raise ValueError(
            "predict_all, nodes and proximity need newdata in memory. Call its .compute() first."
        )
    # Only the trees travel. Partitions run in any order, so none may draw ties from R's stream.
    per_row = "recipe oob test masks inbag local proximity test_proximity padding"
    left_out: dict[str, Any] = dict.fromkeys(per_row.split())
    lean = replace(fitted, engine=PARALLEL, **left_out)
    no_rows = make_meta(frame)
    meta = _predict_partition(no_rows, lean, request)
    if frame.columns.is_unique:  # Naming the columns lets Dask leave the others unread.
        places = fitted.schema.locate(no_rows, "newdata").places
        frame = frame[frame.columns[sorted(places[name] for name in fitted.schema.inputs)].tolist()]
    model = delayed(lean, traverse=False, pure=False)
    return frame.map_partitions(_predict_partition, model, request, meta=meta)
