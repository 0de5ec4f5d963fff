"""Readers of graph file formats: GML, GraphML, GEXF, Matrix Market, node-link JSON and Pajek."""
