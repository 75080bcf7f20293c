"""Boruta, which tests whether each predictor does better than shuffled ones."""

from pyrandomforest.packages.boruta import plots as plots  # It registers the picture.
