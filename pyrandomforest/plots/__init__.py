"""Drawing, with matplotlib, which is imported when the first plot is drawn."""

from pyrandomforest.plots import importance, shap  # noqa: F401  (They register pictures.)
