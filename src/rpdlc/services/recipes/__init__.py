"""Training recipes. A recipe defines a model's features, training examples and networks."""
