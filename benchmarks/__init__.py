"""Measurements. Run them from a clone: python -m benchmarks.speed --help."""
