"""The feature cache, and the two formats of its entries."""
