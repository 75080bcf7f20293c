"""Forests to and from other worlds."""
