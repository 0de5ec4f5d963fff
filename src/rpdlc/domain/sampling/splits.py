"""Train/test splits of a graph's edges: random, temporal, or from labeled test pairs."""

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import strip_encoded
from rpdlc.domain.compute.arrays import BoolArray, Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs, concatenate_with_labels
from rpdlc.domain.manifest.manifest import SplitSummary

TEST_FRACTION = 0.1
MAX_TEST_EDGES = 100_000
MIN_PAIR_COUNT = 30
"""Training needs at least this many positive edges, and as many non-edges."""


@attrs.frozen(eq=False)
class Split:
    """A training graph, the edges held out from it, and the labeled pairs to test on."""

    training_graph: Graph
    held_out_edges: Pairs
    test_pairs: Pairs
    labels: BoolArray
    summary: SplitSummary

    @classmethod
    def from_pairs(
        cls,
        split_kind: str,
        training_graph: Graph,
        held_out_edges: Pairs,
        test_edges: Pairs,
        test_non_edges: Pairs,
        untestable_count: int,
    ) -> Split:
        """Return the split whose test pairs are `test_edges` and then `test_non_edges`.

        `untestable_count` is the number of edges omitted for an isolated endpoint.
        """
        test_pairs, labels = concatenate_with_labels(test_edges, test_non_edges)
        summary = SplitSummary(
            split_kind,
            training_graph.edge_count,
            len(held_out_edges),
            len(test_edges),
            len(test_non_edges),
            untestable_count,
        )
        return cls(training_graph, held_out_edges, test_pairs, labels, summary)


def require_trainable(graph: Graph) -> None:
    """Raise `InputError` unless `graph` has `MIN_PAIR_COUNT` positive edges and non-edges."""
    positive_count = int(np.count_nonzero(~graph.is_negative))
    if positive_count < MIN_PAIR_COUNT:
        noun, hint = "links", ""
        if positive_count < graph.edge_count:
            noun, hint = "links that are not negative", "; `weight=False` makes every link count"
        raise InputError(
            f"the graph is too small to learn from: it has {positive_count} {noun}, "
            f"and needs {MIN_PAIR_COUNT}{hint}"
        )
    non_edge_count = graph.kind.count_non_edges(graph)
    if non_edge_count < MIN_PAIR_COUNT:
        raise InputError(
            f"the graph is too complete to learn from: {non_edge_count} pairs are unlinked, "
            f"and it needs {MIN_PAIR_COUNT}"
        )


def hold_out_edges(graph: Graph, seed: int) -> Split:
    """Hold out `TEST_FRACTION` of the edges: the newest if `graph` has times, else random ones.

    The test pairs are up to `MAX_TEST_EDGES` of them, and as many uniform non-edges.
    """
    graph = strip_encoded(graph)
    require_trainable(graph)
    rng = np.random.default_rng([seed, 1])
    count = round(TEST_FRACTION * graph.edge_count)
    if graph.times is None:
        split_kind, period = "random", None
        removed_rows = rng.choice(graph.edge_count, count, replace=False)
        training_graph = graph.remove_edges(removed_rows)
    else:
        cutoff = _find_cutoff_time(graph.times, count)
        split_kind, period = "newest", (cutoff, float(graph.times.max()))
        removed_rows = np.flatnonzero(graph.times > cutoff)
        training_graph = graph.select_until(cutoff)

    held_out_edges = graph.edges[np.sort(removed_rows[~graph.is_negative[removed_rows]])]
    testable_rows = np.flatnonzero(training_graph.are_scorable(held_out_edges))
    test_edges = held_out_edges[random_sampling.subsample(MAX_TEST_EDGES, testable_rows, rng)]
    non_edges = graph.sample_non_edges(len(test_edges), rng, among=training_graph.degrees > 0)
    if not len(non_edges):
        raise InputError(
            "the graph is too sparse to test on: "
            "every held-out link has an endpoint with no other link"
        )
    untestable_count = len(held_out_edges) - len(testable_rows)
    split = Split.from_pairs(
        split_kind, training_graph, held_out_edges, test_edges, non_edges, untestable_count
    )
    negative_count = len(removed_rows) - len(held_out_edges)
    summary = attrs.evolve(split.summary, negative_links=negative_count, period=period)
    return attrs.evolve(split, summary=summary)


def _find_cutoff_time(times: Float64Array, count: int) -> float:
    """Return the timestamp for which the number of later `times` is closest to `count`."""
    timestamps, edge_counts = np.unique(times, return_counts=True)
    later_counts = len(times) - np.cumsum(edge_counts)[:-1]
    if not len(later_counts) or later_counts.min() > len(times) / 2:
        raise InputError("cannot split by time: over half of the links share the newest time")
    return float(timestamps[np.argmin(np.abs(later_counts - count))])


def build_given_split(graph: Graph, pairs: Pairs, labels: BoolArray) -> Split:
    """Return the split that tests each unique one of `pairs`, and trains without the positives.

    Raise `InputError` if a pair is invalid, or if its label contradicts `graph` or another label.
    """

    def reject_pairs(invalid_pairs: Pairs, problem: str) -> None:
        if len(invalid_pairs):
            source, target = (
                graph.ids[invalid_pairs.sources[0]],
                graph.ids[invalid_pairs.targets[0]],
            )
            raise InputError(f"the test pair {source!r}, {target!r} {problem}")

    kind = graph.kind
    edges, non_edges = kind.deduplicate(pairs[labels]), kind.deduplicate(pairs[~labels])
    reject_pairs(pairs[pairs.sources == pairs.targets], "has the same node twice")
    reject_pairs(pairs[~kind.are_valid(pairs)], "has both nodes within one side")
    reject_pairs(edges[np.isin(edges.pack(), non_edges.pack())], "is labelled both 1 and 0")
    reject_pairs(non_edges[graph.has_edges(non_edges)], "is labelled 0, but is a link of the graph")
    reject_pairs(edges[graph.has_negative_edges(edges)], "is labelled 1, but is a negative link")
    if not len(edges) or not len(non_edges):
        raise InputError("the test pairs need both labels: 1 for links and 0 for non-links")
    training_graph = graph.remove_edges(graph.find_edge_rows(edges[graph.has_edges(edges)]))
    return Split.from_pairs("given", training_graph, edges, edges, non_edges, untestable_count=0)
