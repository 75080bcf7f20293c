"""What base R provides: its generator, its arithmetic and its way of printing."""
