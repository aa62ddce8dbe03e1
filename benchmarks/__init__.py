"""Benchmarks. `python -m benchmarks` runs them all, or some by name."""
