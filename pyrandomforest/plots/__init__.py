"""Drawing, with matplotlib, which is imported when the first plot is drawn."""

from pyrandomforest.plots import shap  # noqa: F401  (It registers `plot` for SHAP values.)
