"""Benchmarks. `python -m benchmarks` runs them and writes their figures into the docs."""
