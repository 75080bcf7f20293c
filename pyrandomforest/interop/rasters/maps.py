"""Predicting every cell of a raster that xarray holds, at once or lazily by tiles."""

import copy
import inspect
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pyrandomforest._util.messages import quietly
from pyrandomforest._util.threads import spans
from pyrandomforest.forest.model import RandomForest, predict_table, schema_of
from pyrandomforest.forest.prediction import expecting_missing_rows, without_draws
from pyrandomforest.interop.rasters.bands import Packing, predictor_bands
from pyrandomforest.rbase.random import Stream, is_seeded, own_stream

_TABLE_OPTIONS = ("predict_all", "nodes", "proximity")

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


@dataclass
class _TilePredictor:
    """A call of a model's `predict`, which can travel to a Dask worker."""

    model: Any
    options: dict[str, Any]
    packings: list[Packing]

    def table(self, columns: list[np.ndarray]) -> pd.Series | pd.DataFrame:
        """Predict cells, given as one vector for each band."""
        schema = schema_of(self.model)
        frame = pd.DataFrame(dict(zip(schema.inputs, columns, strict=True)), copy=False)
        if hasattr(self.model, "forest_"):
            return _estimator_table(self.model, frame, **self.options)
        if not any(isinstance(name, str) for name in schema.names):
            frame = frame.set_axis(schema.names, axis=1)
        with expecting_missing_rows():
            result = self.model.predict(frame, **self.options)
        if isinstance(result, pd.Series | pd.DataFrame):
            return result
        if result.se is None:  # This is ranger's result.
            return result.predictions
        return pd.DataFrame({"predictions": result.predictions, "se": result.se})

    def sample(self) -> pd.Series | pd.DataFrame:
        """Check the arguments, and show what a prediction looks like, without reading a cell."""
        with _apart_from_r(), quietly():
            sample = self.table([np.empty(0) for _ in self.packings])
            if sample.shape == (0, 0):  # ranger learns the columns of `what` only by calling it.
                sample = self.table([np.full(1, np.nan) for _ in self.packings])
        if sample.shape[1:] == (0,):
            raise ValueError("These arguments ask for no values, so the map would have no layers.")
        return sample

    def tile(self, bands: tuple[np.ndarray, ...], layers: tuple[int, ...], dtype: Any) -> Any:
        """Return the predictions for bands of one shape, as `(*layers, *shape)`."""
        shape = bands[0].shape
        result = np.full((math.prod(layers), math.prod(shape)), np.nan, dtype)
        # A model that never met a missing value could only guess at one.
        enough = np.logical_or if schema_of(self.model).incomplete else np.logical_and
        for span in spans(0, result.shape[1], max(_MAX_VALUES // (len(bands) + len(result)), 1)):
            cells = slice(span.start, span.stop)
            stored = (band.flat[cells] for band in bands)
            columns = list(map(Packing.unpack, self.packings, stored))
            has_data = enough.reduce([pd.notna(column) for column in columns])
            if has_data.any():
                table = self.table([column[has_data] for column in columns])
                result[:, cells][:, has_data] = _cell_values(table)
        return result.reshape(*layers, *shape)


def _estimator_table(estimator: Any, frame: pd.DataFrame, /, **options: Any) -> Any:
    """Label an estimator's arrays. Unlike the other models, it refuses a table with no rows."""
    if not len(frame):
        schema = schema_of(estimator)
        row = [np.nan if schema.learns_missing else (*v.levels, 0)[0] for v in schema.predictors]
        return _estimator_table(estimator, pd.DataFrame([row], columns=frame.columns), **options)
    if not hasattr(estimator, "feature_names_in_"):
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    values = predict_table(estimator, frame, **options)
    if values.ndim == 2:
        return pd.DataFrame(values)
    classes = getattr(estimator, "classes_", None)
    return pd.Series(values if classes is None else pd.Categorical(values, classes))


@contextmanager
def _apart_from_r() -> Iterator[None]:
    """Leave R's stream alone. ranger draws from it at every call, whether it has ties or not."""
    with without_draws(), own_stream(Stream(1)) if is_seeded() else nullcontext():
        yield


def _lazy_tile(predictor: _TilePredictor, *bands: np.ndarray, layers: Any, kind: Any) -> Any:
    with _apart_from_r():  # Tiles run in any order.
        return predictor.tile(bands, layers, kind)


def _snapshot(predictor: _TilePredictor) -> _TilePredictor:
    """Return a predictor on one thread, which no later fit or change of an argument can alter."""
    model, options = predictor.model, copy.deepcopy(predictor.options)
    for name in inspect.signature(model.predict).parameters.keys() & {"n_jobs", "num_threads"}:
        options[name] = options.get(name) or 1
    if type(model) is RandomForest:
        model = model._without_rows()
    elif hasattr(model, "forest_"):  # Only an estimator is fitted in place.
        needs_leaves = options.get("type") == "quantiles"  # A worker gets it as a pickle.
        model = copy.copy(model).set_params(n_jobs=model.n_jobs or 1, store_rows=needs_leaves)
    return _TilePredictor(model, options, predictor.packings)


def _lazy_tiles(
    predictor: _TilePredictor, bands: list[Any], layers: tuple[int, ...], dtype: Any
) -> Any:
    import dask
    import dask.array

    grid = tuple(range(1, 1 + bands[0].ndim))
    return dask.array.blockwise(
        _lazy_tile,
        (0,) * len(layers) + grid,
        dask.delayed(_snapshot(predictor), traverse=False, pure=False),
        None,
        *(part for band in bands for part in (dask.array.asarray(band), grid)),
        new_axes=dict(enumerate(layers)),
        meta=np.empty((0,) * (len(layers) + len(grid)), dtype),
        layers=layers,
        kind=dtype,
    )


def _read_options(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that follow the raster, by name."""
    names = list(inspect.signature(model.predict).parameters)[1:] or ["type"]  # Or an estimator's.
    if len(args) > len(names) or kwargs.keys() & set(names[: len(args)]):
        raise TypeError("predict() was given too many arguments, or one of them twice.")
    options = dict(zip(names, args, strict=False)) | kwargs
    if asked := [name for name in _TABLE_OPTIONS if options.get(name)]:
        raise ValueError(f"{asked[0]} is for a table, not a raster. Pass newdata.to_dataframe().")
    if options.get("type") == "se" and options.get("se_method") != "jack":
        raise ValueError(
            'For a map of standard errors, give se_method="jack". With "infjack", a cell\'s figure '
            "would depend on the other cells in its tile."
        )
    if hasattr(model, "_usual_count") and options.get("n_trees") is None:
        options["n_trees"] = model._usual_count()  # A gbm would announce it for every tile.
    return options


def predict_raster(
    model: Any, raster: xr.Dataset | xr.DataArray, /, *args: Any, **kwargs: Any
) -> xr.DataArray:
    """Return a model's predictions on the raster's grid. They are lazy if the raster is."""
    schema = schema_of(model)
    bands, packings = predictor_bands(raster, schema)
    predictor = _TilePredictor(model, _read_options(model, args, kwargs), packings)
    sample = predictor.sample()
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
    layers = sample.shape[1:]

    widest = max(bands, key=lambda band: band.ndim)
    sizes = {dim: size for band in (widest, *bands) for dim, size in band.sizes.items()}
    arrays = [band.variable.set_dims(sizes).data for band in bands]
    if any(band.chunks is not None for band in bands):
        values = _lazy_tiles(predictor, arrays, layers, dtype)
    else:
        values = predictor.tile(tuple(arrays), layers, dtype)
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
