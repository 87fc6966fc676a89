"""The tests, and in `reference` the plain versions that they and the benchmarks compare with."""
