"""Benchmarks of single paths through the package, each beside its best peer."""
