"""A raster's bands: which predictor each holds, and what its stored values stand for.

rioxarray numbers a file's bands from 1, and lists their names and scales in attributes. xarray
leaves those lists as they are when bands are selected, reordered or joined.
"""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pyrandomforest._util.messages import listing
from pyrandomforest.data import Schema

_BAND_DIMS = ("band", "variable")

# The attributes that say each thing. A list has a value for each band only in `_PER_BAND`.
_NAME = ("long_name",)
_NODATA = ("_FillValue", "missing_value", "nodata", "nodatavals")
_SCALE = ("scale_factor", "scales")
_OFFSET = ("add_offset", "offsets")
_PER_BAND = ("nodatavals", *_SCALE, *_OFFSET)

_UNPACK_FIRST = "Open each file with mask_and_scale=True."
_KEEP_APART = 'Put the files in a Dataset instead, as in xr.Dataset({"a": first, "b": second}).'


class Packing(NamedTuple):
    """How a band stores its values."""

    nodata: list[float]
    scale: float
    offset: float

    @property
    def rescales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def unpack(self, cells: np.ndarray) -> np.ndarray:
        """Return the values that stored cells stand for, with NaN for no data."""
        if cells.dtype.kind not in "iuf":
            return cells
        missing = np.zeros(cells.shape, bool)
        for value in self.nodata:
            with np.errstate(over="ignore"):  # The number is rounded to the band's own type.
                missing |= cells == value
        cells = np.where(missing, np.nan, cells) if missing.any() else cells
        return cells.astype(np.float64) * self.scale + self.offset if self.rescales else cells


class _Band(NamedTuple):
    cells: xr.DataArray
    label: Hashable
    """Its variable's name, or its label along the band dimension."""
    siblings: pd.Index
    """The labels of all the bands that share its attributes, with its own."""
    attrs: dict[Hashable, Any]

    def listed(self, attribute: str) -> list[Any]:
        return np.ravel(np.array(self.attrs.get(attribute, ()), object)).tolist()

    def place(self, count: int) -> int | None:
        """Return its place in an attribute that lists `count` bands, or None if that is lost."""
        labels, names = self.siblings, self.listed("long_name")
        if isinstance(self.label, str):
            is_listed = len(names) == count and names.count(self.label) == 1
            return names.index(self.label) if is_listed else None
        if labels.dtype.kind not in "iuf" or not labels.is_unique:
            return None
        if labels.isin(range(1, count + 1)).all():
            return pd.RangeIndex(1, count + 1).get_loc(self.label)
        # Other numbers, such as wavelengths, show only whether the bands are still in order.
        in_order = len(labels) == count and labels.is_monotonic_increasing
        return labels.get_loc(self.label) if in_order else None

    def description(self) -> Any:
        """Return its own entry of `long_name`, or None."""
        names = self.listed("long_name")
        if len(names) == len(self.siblings) == 1:
            return names[0]
        place = self.place(len(names))
        return None if place is None else names[place]

    def numbers(self, attributes: tuple[str, ...]) -> list[float]:
        """Return its own numbers in these attributes."""
        found = []
        for attribute in attributes:
            values = self.listed(attribute)
            if attribute in _PER_BAND and pd.Series(values).nunique(dropna=False) > 1:
                if (place := self.place(len(values))) is None:
                    raise ValueError(
                        f"The attribute {attribute!r} of newdata lists {listing(values)}, and "
                        f"nothing says which is for the band {self.label!r}. {_UNPACK_FIRST}"
                    )
                values = [values[place]]
            for value in values:
                with suppress(TypeError, ValueError):  # A number may be text, and "none" is none.
                    found.append(float(value))
        return found

    def packing(self) -> Packing:
        scales, offsets = [*self.numbers(_SCALE), 1.0], [*self.numbers(_OFFSET), 0.0]
        packing = Packing(list(set(self.numbers(_NODATA))), scales[0], offsets[0])
        labels, names = self.siblings, self.listed("long_name")
        joined = not labels.is_unique or (len(labels) > len(names) == 1 and names[0] in labels)
        if joined and (packing.rescales or not np.isnan(packing.nodata).all()):
            raise ValueError(
                "The bands of newdata were joined from several files, and only the first file's "
                f"scale and mark for no data were kept. {_KEEP_APART}"
            )
        return packing


def is_raster(data: xr.Dataset | xr.DataArray) -> bool:
    """Tell a raster from a DataArray that is only a table of rows and columns."""
    if isinstance(data, xr.Dataset):
        return True
    return data.ndim > 2 or _band_dim(data) is not None or set(data.dims) == {"x", "y"}


def _band_dim(data: xr.DataArray) -> str | None:
    return next((dim for dim in _BAND_DIMS if dim in data.dims), None)


def _attributes(variable: xr.DataArray, raster: xr.Dataset) -> dict[Hashable, Any]:
    """Add the Dataset's attributes where a variable has none, as `to_dataset` moves them there.

    An attribute that xarray has applied to the values has moved to the encoding.
    """
    attrs, own = dict(variable.attrs), variable.attrs.keys() | variable.encoding.keys()
    for group in (_NAME, _NODATA, _SCALE, _OFFSET):
        if own.isdisjoint(group):
            attrs |= {name: raster.attrs[name] for name in group if name in raster.attrs}
    return attrs


def _stacked_bands(stack: xr.DataArray, attrs: dict[Hashable, Any]) -> list[_Band]:
    if (dim := _band_dim(stack)) is None:
        if stack.ndim > 2:
            raise ValueError(
                f"newdata has the dimensions {listing(stack.dims)}, and none is called 'band'. "
                "Rename the one that holds the predictors: newdata.rename(old_name='band')."
            )
        stack, dim = stack.expand_dims("band"), "band"
    labels = pd.Index(stack[dim].to_numpy().tolist())
    return [
        _Band(stack.isel({dim: place}, drop=True), label, labels, attrs)
        for place, label in enumerate(labels.tolist())
    ]


def _bands(raster: xr.Dataset | xr.DataArray) -> list[_Band]:
    if isinstance(raster, xr.DataArray):  # With a band dimension, its name is not that of a band.
        return _stacked_bands(raster.rename(None) if _band_dim(raster) else raster, raster.attrs)
    variables = list(raster.data_vars.values())
    if len(variables) == 1 and "band" in {*raster.dims, *raster.coords}:
        # This is how open_dataset reads a GeoTIFF.
        return _stacked_bands(variables[0], _attributes(variables[0], raster))
    bands, labels = [], pd.Index([each.name for each in variables])
    for each in variables:
        cells = each.squeeze("band", drop=True) if each.sizes.get("band") == 1 else each
        siblings = pd.Index([each.name]) if "long_name" in each.attrs else labels
        bands.append(_Band(cells, each.name, siblings, _attributes(each, raster)))
    return bands


def _names(bands: list[_Band], schema: Schema) -> list[Any]:
    """Return what the bands are called, or their positions if they have no names."""
    namings = [[band.label for band in bands], [band.description() for band in bands]]
    if len(bands) == 1:
        namings.append([bands[0].cells.name])
    named = [names for names in namings if any(isinstance(name, str) for name in names)]
    complete = [names for names in named if set(schema.inputs) <= set(map(str, names))]
    if named:
        return (complete or named)[0]
    stale = [name for band in bands[:1] for name in band.listed("long_name") if name]
    if stale and any(isinstance(name, str) for name in schema.names):
        remedy = "Name each band, with newdata.assign_coords(band=[...])."
        raise ValueError(
            f"newdata has the bands {listing(namings[0])}, but its attribute long_name has "
            f"{listing(stale)}, so the names do not fit the bands. "
            + (remedy if bands[0].siblings.is_unique else _KEEP_APART)
        )
    return list(range(len(bands)))


def predictor_bands(
    raster: xr.Dataset | xr.DataArray, schema: Schema
) -> tuple[list[xr.DataArray], list[Packing]]:
    """Return a band for each of the model's columns, matched as a table's columns are."""
    bands = _bands(raster)
    places = schema.locate(pd.DataFrame(columns=_names(bands, schema)), "newdata").places
    used = [bands[places[name]] for name in schema.inputs]
    return [band.cells for band in used], [band.packing() for band in used]
