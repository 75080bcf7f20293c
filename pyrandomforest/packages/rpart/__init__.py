"""R's package rpart, after Therneau and Atkinson's "An introduction to recursive partitioning"."""

from pyrandomforest.packages.rpart import plots as plots  # It registers the picture.
