"""Filling missing values with forests."""
