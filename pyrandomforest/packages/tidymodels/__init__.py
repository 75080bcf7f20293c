"""R's tidymodels: splits, recipes, workflows, tuning and metrics."""

# Importing this gives models and workflows their methods for fitting and searching.
from pyrandomforest.packages.tidymodels import tuning  # noqa: F401
