"""The size and fidelity report of an exported file."""

import attrs


@attrs.frozen
class ExportReport:
    """The size of an exported file, and the fidelity of its scores to the model's.

    Close pairs are the nearest non-links, each sampled by a short random walk from a random node.

    Attributes
    ----------
    bytes, stored_pairs : int
        The file's size, and the number of pairs in its lookup table.
    exact_share_of_top_10, exact_share_of_random_pairs : float
        The fraction of the recommendations, and of random non-links, that get the exact score.
    largest_exact_error : float
        The largest absolute error among the scores that are marked exact.
    mean_error, rank_correlation : float
        The mean absolute error and Spearman's correlation of the scores of random non-links.
    exact_share_of_close_pairs, mean_error_on_close_pairs : float
        The same for close pairs. They are 1 and 0 for a graph that has none.
    close_pairs : str
        Their definition for this kind of graph, such as "pairs two links apart".
    """

    bytes: int
    stored_pairs: int
    exact_share_of_top_10: float = attrs.field(repr=False)
    exact_share_of_random_pairs: float = attrs.field(repr=False)
    largest_exact_error: float = attrs.field(repr=False)
    mean_error: float
    rank_correlation: float
    exact_share_of_close_pairs: float = attrs.field(repr=False)
    mean_error_on_close_pairs: float
    close_pairs: str = attrs.field(repr=False)
