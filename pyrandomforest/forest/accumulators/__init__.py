"""One accumulator for each result of a forest. `forest.base.Accumulator` is their interface."""
