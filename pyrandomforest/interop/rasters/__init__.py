"""Predicting the rasters that xarray holds."""

from pyrandomforest.interop.rasters.bands import is_raster
from pyrandomforest.interop.rasters.maps import predict_raster

__all__ = ["is_raster", "predict_raster"]
