"""A safe place to run picket: shared by the end-to-end tests, the demo and the benchmarks."""
