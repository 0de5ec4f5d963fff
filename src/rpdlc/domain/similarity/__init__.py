"""The classic similarity indices of link prediction.

The formulas use this notation: x is a pair's source and y its target, Γ(x) is the set of the
neighbors of x, k(x) its degree, A the adjacency matrix, and n the number of nodes.
"""
