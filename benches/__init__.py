"""Benchmarks. Run them with benches/run.sh."""
