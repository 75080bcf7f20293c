"""R's package pROC."""

# An unpickled curve can be plotted too, since loading its class loads this.
from pyrandomforest.packages.proc import plots  # noqa: F401
