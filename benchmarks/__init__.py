"""Scripts that produce the measurements in docs/benchmarks.md."""
