"""Choosing predictors by fitting several forests."""
