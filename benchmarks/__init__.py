"""Timings beside plain implementations. Run `python -m benchmarks`."""
