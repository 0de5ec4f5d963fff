"""Every default of the pipeline, and every rule by which one depends on the graph's size.

`get_default_config` derives a `PipelineConfig` from a graph's statistics, and the version stores
the result. Two kinds of constant are deliberately elsewhere: those that define a stored feature,
which can never change, and chunk sizes, which affect no result. A field's
metadata gives its key in a manifest, where that differs from its name.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override


@attrs.frozen(kw_only=True)
class GraphStatistics:
    """What the size rules read of a graph."""

    node_count: int
    edge_count: int
    linked_node_count: int
    density: float = 0.0
    """The fraction of the valid pairs of linked nodes that are edges."""
    mean_endpoint_degree: float = 0.0
    """The mean degree of a random edge's endpoint: the branching factor of a search."""
    is_bipartite: bool = False


class TraversalBudget(NamedTuple):
    """The most edges that each traversal may follow. It is a tuple so that kernels can read it."""

    two_hop_edges: int
    two_hop_edges_per_degree: int
    """What each edge of the source adds to `two_hop_edges`."""
    bfs_edges: int
    pagerank_edges: int
    total_edges: int
    """BFS and PageRank each get at most what the two-hop paths have left of this."""
    scan_edges: int
    """Of the target's adjacency list."""
    samples_long_rows: bool
    """Whether a list longer than `scan_edges` is sampled, keeping all common neighbors, or cut."""
    higher_degree_edges: int
    """The first stage's, beyond the neighbors of the higher-degree endpoint, for all its pairs."""
    lower_degree_edges: int
    """The same beyond the other endpoint, for each pair."""
    breaks_ties_by_neighbor_degree: bool
    """Whether mean neighbor degree, before the ids, orders two endpoints of equal degree."""


_BUDGET_KEYS = (
    "two_hops", "two_hops_per_link", "search", "walk", "total", "scan", "sampled",
    "beyond_greater", "beyond_lesser", "ties_by_neighbours",
)  # fmt: skip
"""The manifest key of each field of `TraversalBudget`."""


@attrs.frozen(kw_only=True)
class NetworkConfig:
    """A network's architecture and its optimizer's schedule."""

    architecture: Literal["local", "paper", "mlp"]
    hidden_sizes: tuple[int, ...]
    learning_rate: float
    batch_size: int
    max_steps: int
    max_epochs: int | None = 10
    """None for a fixed run, as in the paper: no rate schedule, weight averaging or early stop."""
    min_steps: int = 200
    weight_decay: float = 0.0
    whitening_ridge: float | None = 0.15
    """Added to each eigenvalue of the inputs' correlations. None only standardizes the inputs."""
    clip_inputs: bool = False

    def count_steps(self, example_count: int) -> int:
        """Return the number of optimizer steps for this many training examples."""
        if self.max_epochs is None:
            return self.max_steps
        epoch_steps = self.max_epochs * example_count // self.batch_size
        return min(max(epoch_steps, self.min_steps), self.max_steps)


_FIRST_STAGE_NETWORK = NetworkConfig(
    architecture="mlp", hidden_sizes=(32, 8), learning_rate=3.5e-2, batch_size=1024,
    max_steps=1000, weight_decay=0.05,
)  # fmt: skip
_LOCAL_NETWORK = NetworkConfig(
    architecture="local", hidden_sizes=(64, 32), learning_rate=2.4e-2, batch_size=768,
    max_steps=1500, weight_decay=0.05,
)  # fmt: skip
PAPER_NETWORK = NetworkConfig(
    architecture="paper", hidden_sizes=(128, 64), learning_rate=1e-3, batch_size=128,
    max_steps=3000, max_epochs=None,
)  # fmt: skip
PRE_RANKER_NETWORK = NetworkConfig(
    architecture="mlp", hidden_sizes=(64, 16), learning_rate=1.5e-2, batch_size=1024, max_steps=1600
)
STUDENT_NETWORK = NetworkConfig(
    architecture="mlp", hidden_sizes=(128, 64), learning_rate=8e-3, batch_size=512, max_steps=2800,
    max_epochs=12, weight_decay=0.01, whitening_ridge=None, clip_inputs=True,
)  # fmt: skip
"""The network that an exported file distills the model into."""


@attrs.frozen(kw_only=True)
class SamplingConfig:
    """How training examples are drawn. A `_ratio` counts negative samples for each positive."""

    folds_per_round: int = attrs.field(default=10, metadata={"key": "folds"})
    """Each fold holds out one in this many edges."""
    max_positives: int = attrs.field(default=80_000, metadata={"key": "positives"})
    max_folds: int = attrs.field(default=50, metadata={"key": "most_folds"})
    earliest_cutoff_fraction: float = 0.3
    """With times, the fraction of the edges that precede the earliest fold's cutoff."""
    validation_fraction: float = 0.1
    temporal_validation_fraction: float = 0.3
    """With times, the fraction of the latest fold that validates. The rest is needed to train."""

    uniform_ratio: float = attrs.field(default=0.75, metadata={"key": "uniform_non_links"})
    short_path_ratio: float = attrs.field(default=1.25, metadata={"key": "two_hop_non_links"})
    degree_ratio: float = attrs.field(default=0.5, metadata={"key": "by_degree_non_links"})
    reversed_ratio: float = 0.75
    attribute_neighbor_ratio: float = 0.5

    synthetic_ratio: float = attrs.field(default=0.02, metadata={"key": "decoy_non_links"})
    """Of pairs between a synthetic component and the rest of the graph."""
    min_synthetic_pairs: int = 16
    synthetic_logit_offset: float = 1.0
    """They are few, so each weighs as much as e uniform negatives."""

    distrust_penalty: float = 2.5
    """How far the logits of a target drop if its ratings are negative on balance."""
    min_distrust_ratings: int = 3
    false_negative_slope: float = 30.0
    """Logits for each unit of low-rank reconstruction, on a graph that those factors explain.

    There, a negative sample with a high reconstruction is usually a missing edge. 0 disables it.
    """

    cold_start_fraction: float = 0.1
    """The fraction of the nodes that lose all their edges in a cold-start fold."""
    cold_start_nodes: int = 4_000
    """About how many do so in all such folds."""
    max_cold_start_folds: int = 10
    positives_per_cold_start_node: int = 3
    """More would let the hubs dominate."""
    cold_start_uniform_ratio: float = 1.0
    cold_start_degree_ratio: float = 1.25
    cold_start_attribute_neighbor_ratio: float = 1.0
    cold_start_category_ratio: float = 2.0


@attrs.frozen(kw_only=True)
class RetrievalConfig:
    """How many candidates each source gets, and how many of them reach the ranking stage."""

    min_candidates_per_result: int = 3
    max_candidates_per_result: int = 24
    """For ten results. Between the two bounds, the count grows with the source's degree."""
    candidate_budget: int = 2**20
    """A small graph gets longer lists, up to this many candidates for all nodes together."""
    max_budget_candidates: int = 512
    finalist_budget: int = 2**18
    """The same for the candidates that are ranked. They matter where filters leave close scores."""
    three_hop_edges_per_candidate: int = 64
    max_three_hop_edges: int = 2**14
    attribute_candidate_ratio: float = 0.2
    """What each attribute generator adds to a list, as a fraction of its length."""
    cold_start_candidate_ratio: float = 2.0
    """The same for a source with no edge."""


@attrs.frozen(kw_only=True)
class PreRankingConfig:
    """The distilled pre-ranker: whether it is trained, and how it prunes."""

    is_enabled: bool = False
    network: NetworkConfig = PRE_RANKER_NETWORK
    training_sources: int = 1600
    segment_sources: int = 300
    """Those of them whose candidates come from a random segment, as with `among`."""
    segment_fraction: float = 0.03
    validation_fraction: float = 0.2
    min_retained_odds: float = 0.93
    """It is stored only if validation lists keep this fraction of the odds of their top ten."""
    max_size_ratio: float = 2.0
    """It is skipped on a graph with this many times more, or fewer, edges than it learned from."""
    list_length_factor: int = 2
    """How many times as many candidates are retrieved for it."""
    three_hop_edges_per_candidate: int = 32
    total_edges: int = 1024
    """Its `TraversalBudget.total_edges`. It would keep almost no distant candidate."""
    candidates_per_survivor: int = 6
    max_odds_ratio: float = 4.5
    """A candidate is dropped if the k-th best has this many times its odds."""
    finalist_ratio: float = 1.2
    """The finalists for each result. One more is added to each list."""
    exclusion_finalist_ratio: float = 1.9
    narrow_segment_finalist_ratio: float = 2.4


@attrs.frozen(kw_only=True)
class PipelineConfig:
    """The hyperparameters of one version."""

    budget: TraversalBudget = attrs.field(metadata={"key": "work"})
    use_low_rank: bool = False
    use_landmarks: bool = False
    sampling: SamplingConfig = SamplingConfig()
    first_stage_network: NetworkConfig = _FIRST_STAGE_NETWORK
    network: NetworkConfig = _LOCAL_NETWORK
    first_threshold: float = attrs.field(default=0.0, metadata={"key": "screen_threshold"})
    """The first-stage logit above which a pair is scored from its higher-degree endpoint."""
    second_threshold: float = 0.0
    """The logit above which it is scored from its other endpoint too."""
    retrieval: RetrievalConfig = RetrievalConfig()
    pre_ranking: PreRankingConfig = PreRankingConfig()

    def to_settings(self) -> dict[str, Any]:
        """Return the entries of `Manifest.settings` that hold this config."""
        settings: dict[str, Any] = _get_converter().unstructure(self)
        return {**settings.pop("sampling"), **settings}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> PipelineConfig:
        """Return the config in the settings of a current or an upgraded manifest."""
        return _get_converter().structure({**settings, "sampling": settings}, cls)


def get_default_config(graph: GraphStatistics) -> PipelineConfig:
    """Return the defaults for a graph. docs/method.md lists what each size rule is worth."""
    # Where most pairs are close, or there are no triangles, short paths discriminate poorly.
    use_low_rank = graph.edge_count >= 20_000 and (graph.is_bipartite or graph.density >= 0.025)
    # Landmarks describe the pairs that lie too far apart for short paths. A larger graph trains
    # on so few folds that the network memorizes their landmarks.
    use_landmarks = (
        not graph.is_bipartite
        and graph.linked_node_count >= 10_000
        and graph.edge_count <= 300_000
        and graph.mean_endpoint_degree**3 <= 16 * graph.linked_node_count
    )
    first_threshold, second_threshold = _get_thresholds(graph)
    first_stage_network, network = _get_networks(graph)
    return PipelineConfig(
        budget=get_default_budget(graph.node_count, use_landmarks),
        use_low_rank=use_low_rank,
        use_landmarks=use_landmarks,
        first_stage_network=first_stage_network,
        network=network,
        first_threshold=first_threshold,
        second_threshold=second_threshold,
        # On a smaller graph, the model itself can pre-rank every candidate.
        pre_ranking=PreRankingConfig(is_enabled=graph.node_count >= 20_000),
    )


def get_default_budget(node_count: int, use_landmarks: bool = False) -> TraversalBudget:
    """Return limits under which expanding every node takes about a second."""
    return TraversalBudget(
        two_hop_edges=int(_clip(2**28 // node_count, 1024, 32768)),
        two_hop_edges_per_degree=16,
        bfs_edges=int(_clip(2**26 // node_count, 512, 2048)),
        pagerank_edges=8192,
        # Landmarks describe distant pairs, so that BFS and PageRank can stay local.
        total_edges=int(
            _clip(2**20 / math.sqrt(node_count), 512, 1024 if use_landmarks else 16384)
        ),
        scan_edges=1024,
        samples_long_rows=True,
        higher_degree_edges=int(_clip(2**25 // node_count, 32, 1024)),
        lower_degree_edges=int(_clip(2**25 // node_count, 48, 96)),
        breaks_ties_by_neighbor_degree=True,
    )


def _get_thresholds(graph: GraphStatistics) -> tuple[float, float]:
    """Return the cascade's thresholds, which trade accuracy for speed as the graph grows."""
    # Every pair of a small graph is cheap to score in full. At the other end, the pairs that
    # compete for the top of a list must pass, and those have longer odds among more nodes.
    max_first = max(1, math.log(graph.node_count / 80_000))
    first = _clip(1 + 2 * math.log2(graph.edge_count / 80_000), -5, max_first)
    # The second orientation costs most, and is spared only where the graph is large.
    max_second = math.log(graph.node_count / 4_000)
    return first, max(first, min(1 + 3 * math.log2(graph.edge_count / 100_000), max_second))


def _get_networks(graph: GraphStatistics) -> tuple[NetworkConfig, NetworkConfig]:
    """Return the first stage's network and the second's."""
    # A large graph has more varied examples, so it repays longer training with less decay.
    scale = _clip(math.sqrt(graph.edge_count / 100_000), 1, 1.87)
    # Few edges estimate correlations poorly, so whitening tends to plain standardization.
    ridge = 0.15 + 300 / graph.edge_count
    first_stage, second_stage = _FIRST_STAGE_NETWORK, _LOCAL_NETWORK
    return (
        attrs.evolve(
            first_stage, max_steps=int(first_stage.max_steps * scale**1.4), whitening_ridge=ridge
        ),
        attrs.evolve(
            second_stage,
            max_steps=int(second_stage.max_steps * scale),
            weight_decay=second_stage.weight_decay / scale,
            whitening_ridge=ridge,
        ),
    )


def _clip(value: float, lower: float, upper: float) -> float:
    return min(max(value, lower), upper)


@cache
def _get_converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
    converter.register_unstructure_hook(
        TraversalBudget, lambda budget: dict(zip(_BUDGET_KEYS, budget, strict=True))
    )
    converter.register_structure_hook(
        TraversalBudget, lambda stored, _: TraversalBudget(*(stored[key] for key in _BUDGET_KEYS))
    )
    for cls in (SamplingConfig, PipelineConfig):
        keys: dict[str, Any] = {
            field.name: override(rename=field.metadata.get("key")) for field in attrs.fields(cls)
        }
        converter.register_unstructure_hook(cls, make_dict_unstructure_fn(cls, converter, **keys))
        converter.register_structure_hook(cls, make_dict_structure_fn(cls, converter, **keys))
    return converter
