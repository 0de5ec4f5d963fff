"""Explanations of scores: a one-line reason for each pair, and the result types of `explain`."""
