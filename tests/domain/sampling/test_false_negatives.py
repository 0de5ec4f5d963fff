import numpy as np
import pytest

import rpdlc
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.extractor import LocalFeatureExtractor
from rpdlc.domain.features.groups.low_rank import LOW_RANK_GROUP
from rpdlc.domain.graph.pairs import concatenate_with_labels
from rpdlc.domain.sampling.false_negatives import compute_false_negative_offsets


def compute_block_model_offsets(block_density):
    """Return the offsets of positives and of negatives, in a graph of 12 disconnected blocks."""
    rng, blocks = np.random.default_rng(0), np.arange(2400) % 12
    is_edge = np.triu((blocks == blocks[:, None]) & (rng.random((2400, 2400)) < block_density), 1)
    graph = rpdlc.load_graph(np.argwhere(is_edge), kind="undirected")
    held_out_rows, names = np.arange(0, graph.edge_count, 10), list(LOW_RANK_GROUP.log_offsets)
    pairs, labels = concatenate_with_labels(
        graph.edges[held_out_rows], graph.sample_non_edges(len(held_out_rows), rng)
    )
    context = FeatureContext(graph.remove_edges(held_out_rows), get_default_budget(2400))
    extractor = LocalFeatureExtractor(context, {"summary": names})
    summaries = extract_oriented(extractor, pairs)["summary"]
    offsets = compute_false_negative_offsets(summaries, names, labels, slope=30)
    return offsets[labels], offsets[~labels]


def test_low_rank_graph_offsets_only_the_reconstructed_pairs():
    positive_offsets, negative_offsets = compute_block_model_offsets(0.95)
    assert np.median(positive_offsets) < -10
    assert np.median(negative_offsets) == 0


def test_offsets_are_zero_when_positives_are_poorly_reconstructed():
    assert np.concatenate(compute_block_model_offsets(0.2)) == pytest.approx(0)


def test_offsets_are_zero_without_low_rank_features():
    offsets = compute_false_negative_offsets(np.ones((4, 1)), ["ra"], np.arange(4) < 2, slope=30)
    assert not offsets.any()
