"""The cascade, checked by its properties and by the calls that it makes to stub networks."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.extractor import LocalFeatureExtractor
from rpdlc.domain.ranking.cascade import CascadeScorer, Thresholds
from rpdlc.domain.ranking.model_scorer import PartialLogits

LOGITS = st.floats(-12, 12, width=32)
THRESHOLDS = st.tuples(LOGITS, LOGITS).map(lambda pair: Thresholds(*sorted(pair)))


def blend(thresholds, first_stage, first, second):
    return thresholds.blend_logits(*np.float32([[first_stage], [first], [second]]))[0]


@given(THRESHOLDS, LOGITS, LOGITS, LOGITS)
def test_blended_logit_lies_between_its_inputs(thresholds, first_stage, first, second):
    logits = [first_stage, first, second]
    assert min(logits) - 1e-4 <= blend(thresholds, *logits) <= max(logits) + 1e-4


@given(THRESHOLDS, LOGITS, LOGITS, LOGITS, st.sampled_from([0, 1]))
def test_blended_logit_has_no_jump(thresholds, first_stage, first, second, changed_index):
    for value in thresholds:
        below, above = [first_stage, first, second], [first_stage, first, second]
        below[changed_index], above[changed_index] = value - 1e-4, value + 1e-4
        assert blend(thresholds, *below) == pytest.approx(blend(thresholds, *above), abs=0.05)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ((-3, np.nan, np.nan), -3),  # early exit
        ((0, -2, np.nan), -2),  # the first orientation alone
        ((0, 4, 2), 3),  # the first orientation calls for the second
        ((5, -2, 1), -0.5),  # the first stage does
    ],
)
def test_each_regime_gives_the_logit_of_its_last_stage(logits, expected):
    assert blend(Thresholds(-1, 1), *logits) == expected


class StubNetwork:
    """Returns its one input feature, shifted, and records the size of each call."""

    def __init__(self, input_name, shift, preferred_batch_size=1):
        self.input_name, self.shift, self.batch_sizes = input_name, shift, []
        self.preferred_batch_size = preferred_batch_size

    def __call__(self, inputs):
        self.batch_sizes.append(len(inputs[self.input_name]))
        return inputs[self.input_name][:, 0] + np.float32(self.shift)


GRAPH = nx.powerlaw_cluster_graph(400, 4, 0.5, seed=0)


def build_scorer(preferred_batch_size=1):
    """The first stage's logit is CN, and an orientation's is its source's degree minus 10."""
    context = FeatureContext(rpdlc.load_graph(GRAPH), get_default_budget(400))
    return CascadeScorer(
        LocalFeatureExtractor(context, {"summary": ["source_degree"]}, raw=True),
        StubNetwork("summary", -10),
        context,
        LocalFeatureExtractor(context, {"pair": ["pair_cn"]}, raw=True),
        StubNetwork("pair", 0, preferred_batch_size),
        Thresholds(0.25, 2.25),
    )


def test_second_stage_computes_exactly_the_orientations_that_are_needed():
    scorer = build_scorer()
    graph = scorer.extractor.graph
    pairs = graph.sample_non_edges(5000, np.random.default_rng(0))
    expected_logits, expected_count = [], 0
    for source, target in zip(pairs.sources, pairs.targets, strict=True):
        endpoints = int(graph.ids[source]), int(graph.ids[target])
        common = len(nx.common_neighbors(GRAPH, *endpoints))
        lower, higher = sorted(GRAPH.degree[node] - 10 for node in endpoints)
        count = 0 if common == 0 else 1 if max(common, higher) <= 2 else 2
        expected_logits.append([0, higher, (higher + lower) / 2][count])
        expected_count += count

    assert scorer.score_pairs(pairs.add_flipped()).tolist() == expected_logits * 2
    assert sum(scorer.first_stage_network.batch_sizes) == len(pairs)
    assert sum(scorer.network.batch_sizes) == expected_count

    unknown = PartialLogits.create_unknown(len(pairs))
    assert scorer.complete_logits(pairs, unknown).tolist() == expected_logits
    _, partial = scorer.estimate_from_sources(pairs)
    assert scorer.complete_logits(pairs, partial).tolist() == expected_logits


def test_network_gets_batches_of_its_preferred_size(monkeypatch):
    monkeypatch.setenv("RPDLC_THREADS", "1")
    small, large = build_scorer(), build_scorer(preferred_batch_size=2**15)
    pairs = small.extractor.graph.sample_non_edges(70_000, np.random.default_rng(0))
    assert np.array_equal(small.score_pairs(pairs), large.score_pairs(pairs))
    assert large.first_stage_network.batch_sizes == [2**15, 2**15, 70_000 - 2**16]
