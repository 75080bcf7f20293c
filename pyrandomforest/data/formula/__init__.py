"""R's model formulas: their syntax, their term algebra and the functions they may call."""
