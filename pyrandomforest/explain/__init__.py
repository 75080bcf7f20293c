"""Importance, partial dependence, SHAP values and summaries, of any model."""
