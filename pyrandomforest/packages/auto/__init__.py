"""`autoForest`, which tunes and calibrates a forest out of bag."""
