"""The graph data structure: kinds, node ids, pairs, construction and serialization."""
