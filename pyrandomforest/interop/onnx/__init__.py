"""Writing a model as an ONNX graph. Only `export` may be imported without the extra."""
