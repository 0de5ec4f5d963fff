"""Readers of graphs from tables, graph files, in-memory objects and named datasets."""
