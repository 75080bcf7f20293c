"""Predicting every cell of a raster that xarray holds, at once or lazily by tiles."""

import inspect
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pyrandomforest._util.messages import listing, quietly
from pyrandomforest._util.threads import spans
from pyrandomforest.data import Schema
from pyrandomforest.forest.model import RandomForest, schema_of
from pyrandomforest.forest.prediction import expecting_missing_rows, without_draws
from pyrandomforest.rbase.random import Stream, is_seeded, own_stream

_BAND_DIMS = ("band", "variable")
_NODATA_ATTRS = ("_FillValue", "missing_value", "nodata")
_TABLE_OPTIONS = ("predict_all", "nodes", "proximity")

_MAX_VALUES = 1 << 21
"""The most values, over all bands, that are predicted at once."""


def is_raster(data: xr.Dataset | xr.DataArray) -> bool:
    """Tell a raster from a DataArray that is only a table of rows and columns."""
    if isinstance(data, xr.Dataset):
        return True
    return data.ndim > 2 or _band_dim(data) is not None or set(data.dims) == {"x", "y"}


def _band_dim(data: xr.DataArray) -> str | None:
    return next((dim for dim in _BAND_DIMS if dim in data.dims), None)


def _split_bands(stack: xr.DataArray) -> tuple[list[xr.DataArray], list[list[Any]]]:
    """Return the bands, and the lists of names that they go by."""
    if (dim := _band_dim(stack)) is None:
        if stack.ndim > 2:
            raise ValueError(
                f"newdata has the dimensions {listing(stack.dims)}, and none is called 'band'. "
                "Rename the one that holds the predictors: newdata.rename(old_name='band')."
            )
        stack, dim = stack.expand_dims(band=[stack.name or 1]), "band"
    bands = [stack.isel({dim: place}, drop=True) for place in range(stack.sizes[dim])]
    # rioxarray numbers the bands, and puts a file's own names for them in `long_name`.
    described = np.atleast_1d(np.array(stack.attrs.get("long_name", ()), object)).tolist()
    return bands, [stack[dim].to_numpy().tolist(), described]


def _bands(raster: xr.Dataset | xr.DataArray) -> tuple[list[xr.DataArray], list[list[Any]]]:
    if isinstance(raster, xr.DataArray):
        return _split_bands(raster)
    bands = list(raster.data_vars.values())
    if len(bands) == 1 and bands[0].sizes.get("band", 1) > 1:  # As open_dataset reads a GeoTIFF.
        return _split_bands(bands[0])
    bands = [b.squeeze("band", drop=True) if b.sizes.get("band") == 1 else b for b in bands]
    return bands, [list(raster.data_vars), [band.attrs.get("long_name") for band in bands]]


def _predictor_bands(raster: xr.Dataset | xr.DataArray, schema: Schema) -> list[xr.DataArray]:
    """Return a band for each of the model's columns, matched as a table's columns are."""
    bands, namings = _bands(raster)
    named = [n for n in namings if len(n) == len(bands) and any(isinstance(x, str) for x in n)]
    complete = [names for names in named if set(schema.inputs) <= set(map(str, names))]
    names = (complete or named or [list(range(len(bands)))])[0]
    places = schema.locate(pd.DataFrame(columns=names), "newdata").places
    return [bands[places[name]] for name in schema.inputs]


def _nodata(band: xr.DataArray) -> list[float]:
    """Return the numbers that stand for no data. xarray drops them once it has made them NaN."""
    given = [np.ravel(band.attrs[name]) for name in _NODATA_ATTRS if name in band.attrs]
    return [float(value) for values in given if values.dtype.kind in "iuf" for value in values]


def _with_nan(cells: np.ndarray, nodata: list[float]) -> np.ndarray:
    if cells.dtype.kind in "iuf":
        for value in nodata:
            with np.errstate(over="ignore"):  # The number is rounded to the band's own type.
                cells = np.where(cells == value, np.nan, cells)
    return cells


@dataclass
class _TilePredictor:
    """A call of a model's `predict`, which can travel to a Dask worker."""

    model: Any
    options: dict[str, Any]
    nodata: list[list[float]]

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

    def tile(self, bands: tuple[np.ndarray, ...], layers: tuple[int, ...], dtype: Any) -> Any:
        """Return the predictions for bands of one shape, as `(*layers, *shape)`."""
        shape = bands[0].shape
        result = np.full((math.prod(layers), math.prod(shape)), np.nan, dtype)
        for span in spans(0, result.shape[1], max(_MAX_VALUES // (len(bands) + len(result)), 1)):
            cells = slice(span.start, span.stop)
            columns = list(map(_with_nan, (band.flat[cells] for band in bands), self.nodata))
            has_data = np.logical_or.reduce([pd.notna(column) for column in columns])
            if has_data.any():
                table = self.table([column[has_data] for column in columns])
                if isinstance(table, pd.Series) and table.dtype == "category":
                    table = table.cat.codes.where(table.notna())
                result[:, cells][:, has_data] = table.to_numpy(dtype).T
        return result.reshape(*layers, *shape)


def _estimator_table(
    estimator: Any, frame: pd.DataFrame, type: str = "response"
) -> pd.Series | pd.DataFrame:
    """Label an estimator's arrays. Unlike the other models, it refuses a table with no rows."""
    classes = getattr(estimator, "classes_", None)
    if type != "response" and (type != "prob" or classes is None):
        raise ValueError(f'type must be "response" or, for a classifier, "prob", not {type!r:.60}.')
    if not hasattr(estimator, "feature_names_in_"):
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    if type == "prob":
        return pd.DataFrame(estimator.predict_proba(frame) if len(frame) else [], columns=classes)
    values = estimator.predict(frame) if len(frame) else np.empty(0)
    return pd.Series(values if classes is None else pd.Categorical(values, classes))


@contextmanager
def _apart_from_r() -> Iterator[None]:
    """Leave R's stream alone. ranger draws from it at every call, whether it has ties or not."""
    with without_draws(), own_stream(Stream(1)) if is_seeded() else nullcontext():
        yield


def _lazy_tile(predictor: _TilePredictor, *bands: np.ndarray, layers: Any, kind: Any) -> Any:
    with _apart_from_r():  # Tiles run in any order.
        return predictor.tile(bands, layers, kind)


def _lazy_tiles(
    predictor: _TilePredictor, bands: list[Any], layers: tuple[int, ...], dtype: Any
) -> Any:
    import dask
    import dask.array

    model, options = predictor.model, predictor.options
    for name in inspect.signature(model.predict).parameters.keys() & {"n_jobs", "num_threads"}:
        options[name] = options.get(name) or 1
    if type(model) is RandomForest:
        predictor.model = model._without_rows()
    grid = tuple(range(1, 1 + bands[0].ndim))
    return dask.array.blockwise(
        _lazy_tile,
        (0,) * len(layers) + grid,
        dask.delayed(predictor, traverse=False, pure=False),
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
    bands = _predictor_bands(raster, schema)
    predictor = _TilePredictor(model, _read_options(model, args, kwargs), list(map(_nodata, bands)))
    # Predicting no cells checks the arguments at once, and shows what a prediction looks like.
    with _apart_from_r(), quietly():
        sample = predictor.table([np.empty(0) for _ in bands])
    layer: dict[Hashable, Any] = {}
    attrs: dict[str, Any] = {}
    if isinstance(sample, pd.DataFrame):
        by_class = sample.columns.tolist() == list(schema.classes)
        layer = {"class" if by_class else "layer": np.array(sample.columns.tolist())}
    elif sample.dtype == "category":
        attrs["classes"] = sample.cat.categories.tolist()
    dtype, layers = np.float32 if attrs else np.float64, sample.shape[1:]

    widest = max(bands, key=lambda band: band.ndim)
    sizes = {dim: size for band in (widest, *bands) for dim, size in band.sizes.items()}
    arrays = [band.variable.set_dims(sizes).data for band in bands]
    if any(band.chunks is not None for band in bands):
        values = _lazy_tiles(predictor, arrays, layers, dtype)
    else:
        values = predictor.tile(tuple(arrays), layers, dtype)
    coords = {name: coord.variable for band in bands for name, coord in band.coords.items()}
    result = xr.DataArray(values, coords | layer, (*layer, *sizes), "predicted", attrs)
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
