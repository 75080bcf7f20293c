"""The one forest fit, its accumulators and its growers."""
