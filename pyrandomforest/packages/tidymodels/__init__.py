"""R's tidymodels: splits, recipes, workflows, tuning and metrics."""
