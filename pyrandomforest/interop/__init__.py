"""Models to and from other programs: R's files, ONNX, rasters and Dask."""
