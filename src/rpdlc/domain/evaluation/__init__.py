"""Offline evaluation of scorers on held-out edges."""
