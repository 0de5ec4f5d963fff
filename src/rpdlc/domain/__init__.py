"""Graphs, formulas, kernels and ports. No I/O."""
