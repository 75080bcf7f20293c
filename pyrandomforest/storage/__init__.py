"""Saved models: the archive, row labels, `save` and `load`."""
