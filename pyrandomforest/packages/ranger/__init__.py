"""R's ranger package: its arguments and results, as a way into the parallel engine."""

# Importing this registers the way to grow a ranger forest from R's file.
from pyrandomforest.packages.ranger import call  # noqa: F401
