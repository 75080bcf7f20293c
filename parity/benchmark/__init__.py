"""The benchmark: python -m parity.benchmark FOLDER [SECTION ...]. Needs Linux, R and ../shared."""
