"""Saved models: declared records, row labels, `save` and `load`."""
