"""Feature extraction: from a graph and some pairs to the inputs of a network."""
