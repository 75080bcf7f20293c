"""Metrics of predictions: errors, rates of a confusion matrix, and ROC curves."""
