"""Reading forests from R's files and writing them for R, with no R installed."""

from pyrandomforest.interop.r_files.calls import readRData, readRDS, saveRDS

__all__ = ["readRDS", "readRData", "saveRDS"]
