"""Real servers and real jobs, for the tests and the benchmarks."""
