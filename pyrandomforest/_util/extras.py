"""The optional extras, and the error for one that is not installed."""

from importlib import import_module

_EXTRAS = {
    "r": ("rdata", "Reading and writing R's files"),
    "sklearn": ("sklearn", "pyrandomforest.sklearn"),
    "shap": ("shap", "to_shap()"),
    "onnx": ("onnx", "to_onnx"),
    "dask": ("distributed", "Growing trees on a cluster"),
}


def require_extra(extra: str) -> None:
    """Raise ImportError, with the command that installs the extra, unless it can be imported."""
    module, purpose = _EXTRAS[extra]
    try:
        import_module(module)
    except ModuleNotFoundError as fault:
        raise ModuleNotFoundError(
            f"{purpose} needs the extra {extra!r}. In your clone of pyrandomforest, run: "
            f'pip install ".[{extra}]"',
            name=fault.name,
        ) from fault
