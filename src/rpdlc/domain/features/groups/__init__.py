"""The feature groups: each feature's name, log offset and definition, and the kernel for it.

The definitions use this notation, and ignore the direction of edges unless they say otherwise:

    s, t       the source and the target of the oriented pair
    N(x), d(x) the neighbors of x, and their number
    CN(x, y)   the number of common neighbors, |N(x) ∩ N(y)|
    J(x, y)    the Jaccard similarity, CN(x, y) / |N(x) ∪ N(y)|
    z          an influence node: the neighbor of t that one heat map column describes

They give the exact values. Near hubs, `TraversalBudget` truncates or samples the traversals.
Titles and labels are user-facing text, which `explain` prints.
"""
