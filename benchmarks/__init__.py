"""The benchmark: python -m benchmarks FOLDER [SECTION ...]. Needs Linux, R and ../shared."""
