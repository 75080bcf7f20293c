"""The benchmark: python -m parity.benchmark [SECTION ...]. Needs Linux, R and ../shared."""
