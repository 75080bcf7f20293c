"""R's package ROCR."""

# An unpickled result can be plotted too, since loading its class loads this.
from pyrandomforest.companions.roc.rocr import drawing as drawing
