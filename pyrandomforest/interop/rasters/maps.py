"""Predicting every cell of a raster that xarray holds, at once or lazily by tiles."""

import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pyrandomforest._util.threads import spans
from pyrandomforest.data import Schema
from pyrandomforest.interop.chunks import ChunkPredictor, without_r_stream
from pyrandomforest.interop.rasters.bands import Packing, predictor_bands
from pyrandomforest.model.base import Model, expecting_missing_rows

_MAX_VALUES = 1 << 21
"""The most values, over all bands, that are predicted at once."""


def _class_numbers(classes: pd.Index) -> np.ndarray | None:
    """Return the numbers that the classes are, or None. In R's files, numbers are always text."""
    try:
        numbers = np.array([float(label) for label in classes])
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() and len(set(numbers)) == len(classes) else None


def _cell_values(table: pd.Series | pd.DataFrame) -> np.ndarray:
    """Return predictions as numbers, `(n_cells,)` or `(n_layers, n_cells)`."""
    if isinstance(table, pd.DataFrame) or table.dtype != "category":
        return table.to_numpy(np.float64).T
    if (numbers := _class_numbers(table.cat.categories)) is None:
        numbers = np.arange(len(table.cat.categories))
    return np.append(numbers, np.nan)[table.cat.codes]


def _as_table(schema: Schema, columns: list[np.ndarray]) -> pd.DataFrame:
    named = any(isinstance(name, str) for name in schema.names)
    names = schema.inputs if named else schema.names
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


@dataclass
class _TilePredictor:
    """Predicts cells that are given as stored, with one vector for each band."""

    chunks: ChunkPredictor
    packings: list[Packing]
    layers: tuple[int, ...]
    dtype: type[np.floating]

    def tile(self, *bands: np.ndarray) -> Any:
        """Return the predictions for bands of one shape, as `(*layers, *shape)`."""
        schema, shape = self.chunks.model.schema, bands[0].shape
        result = np.full((math.prod(self.layers), math.prod(shape)), np.nan, self.dtype)
        # A model that never met a missing value could only guess at one.
        enough = np.logical_or if schema.incomplete else np.logical_and
        for span in spans(0, result.shape[1], max(_MAX_VALUES // (len(bands) + len(result)), 1)):
            cells = slice(span.start, span.stop)
            stored = (band.flat[cells] for band in bands)
            columns = list(map(Packing.unpack, self.packings, stored))
            has_data = enough.reduce([pd.notna(column) for column in columns])
            if has_data.any():
                with expecting_missing_rows():
                    table = self.chunks.predict(_as_table(schema, [c[has_data] for c in columns]))
                result[:, cells][:, has_data] = _cell_values(table)
        return result.reshape(*self.layers, *shape)


def _lazy_tile(predictor: _TilePredictor, *bands: np.ndarray) -> Any:
    with without_r_stream():  # Tiles run in any order.
        return predictor.tile(*bands)


def _lazy_tiles(predictor: _TilePredictor, bands: list[Any]) -> Any:
    import dask.array

    later = replace(predictor, chunks=predictor.chunks.snapshot())
    grid = tuple(range(1, 1 + bands[0].ndim))
    axes = (0,) * len(later.layers) + grid
    return dask.array.blockwise(
        _lazy_tile,
        axes,
        dask.delayed(later, traverse=False, pure=False),
        None,
        *(part for band in bands for part in (dask.array.asarray(band), grid)),
        new_axes=dict(enumerate(later.layers)),
        meta=np.empty((0,) * len(axes), later.dtype),
    )


def predict_raster(
    model: Model, raster: xr.Dataset | xr.DataArray, options: dict[str, Any]
) -> xr.DataArray:
    """Return a model's predictions on the raster's grid. They are lazy if the raster is."""
    schema = model.schema
    bands, packings = predictor_bands(raster, schema)
    chunks = ChunkPredictor.of(model, options, "Pass newdata.to_dataframe(), not a raster.")
    sample = chunks.sample(_as_table(schema, [np.empty(0) for _ in bands]))
    if sample.shape[1:] == (0,):
        raise ValueError("These arguments ask for no values, so the map would have no layers.")
    dtype: type[np.floating] = np.float64
    layer: dict[Hashable, Any] = {}
    attrs: dict[str, Any] = {}
    if isinstance(sample, pd.DataFrame):
        by_class = sample.columns.tolist() == list(schema.classes)
        layer = {"class" if by_class else "layer": np.array(sample.columns.tolist())}
    elif sample.dtype == "category":
        if (numbers := _class_numbers(sample.cat.categories)) is None:
            attrs["classes"] = sample.cat.categories.tolist()
        if numbers is None or np.array_equal(numbers, numbers.astype(np.float32)):
            dtype = np.float32
    predictor = _TilePredictor(chunks, packings, sample.shape[1:], dtype)

    widest = max(bands, key=lambda band: band.ndim)
    sizes = {dim: size for band in (widest, *bands) for dim, size in band.sizes.items()}
    arrays = [band.variable.set_dims(sizes).data for band in bands]
    is_lazy = any(band.chunks is not None for band in bands)
    values = _lazy_tiles(predictor, arrays) if is_lazy else predictor.tile(*arrays)
    coords = {name: coord.variable for band in bands for name, coord in band.coords.items()}
    result = xr.DataArray(
        values, copy.deepcopy(coords) | layer, (*layer, *sizes), "predicted", attrs
    )
    result.encoding["_FillValue"] = dtype(np.nan)  # A file declares this as its no data.
    return _with_crs(result, raster, widest)


def _with_crs(result: xr.DataArray, raster: Any, band: xr.DataArray) -> xr.DataArray:
    """Keep the coordinate reference system, which a band names as its grid mapping."""
    mapping = band.encoding.get("grid_mapping", band.attrs.get("grid_mapping"))
    if mapping in raster.coords or mapping in getattr(raster, "data_vars", ()):
        result = result.assign_coords({mapping: raster[mapping].variable})
        result.encoding["grid_mapping"] = mapping
    for source in (raster, band):
        result.attrs |= {k: source.attrs[k] for k in ("crs", "transform") if k in source.attrs}
    return result
