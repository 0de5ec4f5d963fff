"""The split of a backtest: a graph to predict from, and the edges that appeared later."""

from collections.abc import Sequence

import numpy as np

from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.merging import map_edges
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.sampling.splits import MAX_TEST_EDGES, Split

_UNTESTED_CAUSES = {
    "already_linked": "in the graph already",
    "negative": "negative",
    "unknown": "with a node that the graph lacks",
    "isolated": "with a node that has no link yet",
    "seen_in_training": "known to a version from its training",
    "self": "from a node to itself",
}
"""The text for each reason not to test a later edge. An edge counts under the first that holds."""


def describe_untested(untested_counts: dict[str, int]) -> str:
    """Return the nonzero counts of `build_backtest_split` as text, such as "3 negative"."""
    return ", ".join(
        f"{count:,} {_UNTESTED_CAUSES[cause]}" for cause, count in untested_counts.items() if count
    )


def build_backtest_split(
    graph: Graph, later_graph: Graph, training_graphs: Sequence[Graph], seed: int
) -> tuple[Split, dict[str, int]]:
    """Return the split that tests on `later_graph`'s new edges, and the others' count by cause.

    An edge is new if it is neither in `graph` nor in the versions' `training_graphs`.
    """
    later_edges = map_edges(graph.ids, later_graph)
    training_edges = Pairs.concatenate(
        map_edges(graph.ids, training_graph) for training_graph in training_graphs
    )
    training_edges = training_edges[training_edges.are_known]
    is_testable, untested_counts = _classify_edges(graph, later_graph, later_edges, training_edges)
    if not is_testable.any():
        raise InputError(
            f"{later_graph.name} has no link to test on: {describe_untested(untested_counts)}; "
            "give links that came after the versions were trained"
        )

    rng = np.random.default_rng([seed, 1])
    held_out_edges = graph.kind.deduplicate(later_edges[is_testable])
    test_rows = random_sampling.subsample(MAX_TEST_EDGES, np.arange(len(held_out_edges)), rng)
    test_edges = held_out_edges[test_rows]
    all_edges = Pairs.concatenate([graph.edges, later_edges[later_edges.are_known], training_edges])
    full_graph = Graph.from_edges(graph.ids, graph.kind.deduplicate(all_edges), graph.kind)
    non_edges = full_graph.sample_non_edges(len(test_edges), rng, among=graph.degrees > 0)
    if not len(non_edges):
        raise InputError(
            f"with {later_graph.name}, every pair is a link: there is no non-link to test against"
        )
    split = Split.from_pairs(
        "later", graph, held_out_edges, test_edges, non_edges, untested_counts["isolated"]
    )
    return split, untested_counts


def _classify_edges(
    graph: Graph, later_graph: Graph, later_edges: Pairs, training_edges: Pairs
) -> tuple[BoolArray, dict[str, int]]:
    """Return whether each of `later_edges` is testable, and the others' count by cause.

    Both sets of edges use the node indices of `graph`.
    """
    is_known = later_edges.are_known
    known_edges = later_edges[is_known]

    def scatter_known(values: BoolArray) -> BoolArray:
        mask = np.zeros(len(later_edges), np.bool_)
        mask[is_known] = values
        return mask

    masks_by_cause = {
        "already_linked": scatter_known(graph.has_edges(known_edges)),
        "negative": later_graph.is_negative,
        "unknown": ~is_known,
        "isolated": scatter_known(~graph.are_scorable(known_edges)),
        "seen_in_training": scatter_known(
            np.isin(graph.kind.compute_keys(known_edges), graph.kind.compute_keys(training_edges))
        ),
    }
    is_testable = np.ones(len(later_edges), np.bool_)
    untested_counts = {}
    for cause, has_cause in masks_by_cause.items():
        untested_counts[cause] = int(np.count_nonzero(is_testable & has_cause))
        is_testable &= ~has_cause
    untested_counts["self"] = later_graph.report.self_loops if later_graph.report else 0
    return is_testable, untested_counts
