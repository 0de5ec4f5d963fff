"""Retrieval: the candidate generators and the filters on their output."""
