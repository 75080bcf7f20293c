"""R's package pROC."""

# An unpickled curve can be plotted too, since loading its class loads this.
from pyrandomforest.companions.roc.proc import drawing as drawing
