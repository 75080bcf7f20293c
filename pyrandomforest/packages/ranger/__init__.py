"""R's ranger package: its arguments, its fields and its printouts."""

# Importing these registers `plot`, and the way to grow a ranger forest from R's file.
from pyrandomforest.packages.ranger import call, plots  # noqa: F401
