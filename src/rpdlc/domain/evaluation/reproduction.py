"""The result types of `reproduce`, and the paper's published values."""

import attrs

HELD_OUT_PROTOCOL = "held out"
"""The protocol that removes the test edges before it computes features."""
LEAKING_PROTOCOL = "paper's protocol (leaks)"
"""The protocol that computes features on a graph that contains the test edges."""
DISTANCES = range(2, 12)

PUBLISHED_STATISTICS = {
    # nodes, edges, "Avg. degree", mean distance: the paper's Table 1
    "jazz": (198, 5484, 27.70, 2.24),
    "netscience": (1589, 2742, 1.73, 5.53),
    "facebook": (4039, 2742, 21.85, 4.70),
}
PUBLISHED_SAMPLE_SIZES = {
    # for each of DISTANCES: the paper's Table 2
    "jazz": (26986, 37120, 38879, 39188, *[39204] * 6),
    "netscience": (15033, 27763, 47283, 71451, 96547, 119057, 133755, 142461, 148085, 151385),
    "facebook": (2896641, 6878493, 12740053, 15305223, 15982437, 16297901, *[16313521] * 4),
}


@attrs.frozen
class Statistics:
    """A graph's size and mean distance, with the paper's values if it reports any."""

    graph: str
    nodes: int
    edges: int
    edges_per_node: float
    mean_distance: float
    paper_nodes: int | None = None
    paper_edges: int | None = None
    paper_average_degree: float | None = None
    paper_mean_distance: float | None = None


@attrs.frozen
class SampleSize:
    """The number of ordered pairs within `distance` hops, including each node with itself."""

    graph: str
    distance: int
    pairs: int
    paper_pairs: int | None


@attrs.frozen
class ExtractionTiming:
    """The time to extract the profiles of all nodes, for one `influence` setting."""

    graph: str
    influence: int
    seconds: float


@attrs.frozen
class Trial:
    """The AUC of one setting in one experiment."""

    graph: str
    protocol: str
    experiment: str
    """The parameter that `setting` is a value of: influence, method or metric."""
    setting: str
    auc: float


@attrs.frozen
class ExampleHeatMap:
    """The heat map of one example pair."""

    graph: str
    influence: int
    pair: str
    """The pair's class: link or non-link."""
    values: list[list[float]]


@attrs.frozen
class ReproductionResults:
    """All results of the experiments, as the report shows them."""

    seed: int
    statistics: list[Statistics] = attrs.Factory(list)
    sample_sizes: list[SampleSize] = attrs.Factory(list)
    extractions: list[ExtractionTiming] = attrs.Factory(list)
    trials: list[Trial] = attrs.Factory(list)
    example_maps: list[ExampleHeatMap] = attrs.Factory(list)
