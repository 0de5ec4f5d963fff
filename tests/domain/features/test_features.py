"""The structural features, compared with networkx and igraph."""

from math import sqrt

import attrs
import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.config import SamplingConfig, get_default_budget
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.degree_sorted_csr import (
    NODE_FEATURES,
    build_degree_sorted_csr,
    remove_edge_from_csr,
)
from rpdlc.domain.features.extractor import FEATURE_GROUPS, LocalFeatureExtractor
from rpdlc.domain.features.feature_group import FeatureGroup
from rpdlc.domain.features.groups.endpoints import ENDPOINT_GROUP
from rpdlc.domain.features.groups.structure import HEAT_MAP_COLUMN_COUNT
from rpdlc.domain.features.paper_features import PaperFeatureExtractor, build_profiles
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import ignore_progress
from rpdlc.domain.sampling import example_builder
from rpdlc.domain.similarity.common_neighbors import order_by_degree
from rpdlc.domain.similarity.formulas import PAPER_METRICS
from tests import graphs
from tests.graphs import list_ordered_pairs, small_graphs, to_pairs, to_tuples
from tests.training import get_feature_names, retrieve_candidates

SECOND_STAGE_NAMES = get_feature_names(rpdlc.load_graph([(1, 2)]))
FIRST_STAGE_NAMES = {"pair": SECOND_STAGE_NAMES.pop("pair")}
LOG_OFFSETS = {
    name: offset for group in FEATURE_GROUPS for name, offset in group.log_offsets.items()
}
PAGERANK_FEATURES = ("walk", "walk_to_neighbours")


def build_context(graph, budget=None):
    """Return the `FeatureContext` of `graph`."""
    return FeatureContext(graph, budget or get_default_budget(graph.node_count))


def build_extractor(graph, budget=None, names=SECOND_STAGE_NAMES):
    return LocalFeatureExtractor(build_context(graph, budget), names)


def unlog_summary(row, names=SECOND_STAGE_NAMES["summary"]):
    """Return the features in `row` by name, with the log scale inverted."""
    return graphs.invert_log_scale(row, names, LOG_OFFSETS)


def list_non_edges(nx_graph):
    return [pair for pair in list_ordered_pairs(nx_graph) if not nx_graph.has_edge(*pair)]


def count_common_neighbors(nx_graph, x, y):
    return len(set(nx_graph[x]) & set(nx_graph[y]))


def compute_paper_metrics(nx_graph, x, y):
    """Return the five indices of `PAPER_METRICS` for the nodes `x` and `y`."""
    common_count = count_common_neighbors(nx_graph, x, y)
    x_degree, y_degree = len(nx_graph[x]), len(nx_graph[y])
    denominators = [
        len(set(nx_graph[x]) | set(nx_graph[y])),
        max(x_degree, y_degree),
        min(x_degree, y_degree),
        (x_degree + y_degree) / 2,
        x_degree * y_degree,
    ]
    return [common_count / denominator if common_count else 0 for denominator in denominators]


def compute_expected_summary(nx_graph, source, target):
    def compute_index(index, x, y):
        [(_, _, value)] = index(nx_graph, [(x, y)])
        return value

    neighbors = nx_graph[target]
    distances = nx.shortest_path_length(nx_graph, source)
    common = nx.common_neighbors(nx_graph, source, target)
    path_degree_products = [
        nx_graph.degree[u] * nx_graph.degree[v]
        for u in nx_graph[source]
        for v in neighbors
        if nx_graph.has_edge(u, v)
    ]
    jaccard = {x: compute_index(nx.jaccard_coefficient, source, x) for x in nx_graph if x != source}
    jaccard_products = {
        x: jaccard[x] * compute_index(nx.jaccard_coefficient, target, x) for x in neighbors
    }
    weight_sums = {power: sum(value**power for value in jaccard.values()) for power in (2, 6)}
    non_neighbor_ras = [
        compute_index(nx.resource_allocation_index, source, x)
        for x in nx.non_neighbors(nx_graph, source)
    ]
    expected = {
        "cn": len(common),
        "aa": compute_index(nx.adamic_adar_index, source, target),
        "ra": compute_index(nx.resource_allocation_index, source, target),
        "jc": jaccard[target],
        "paths3": len(path_degree_products),
        "walks3": sum(1 / product for product in path_degree_products),
        "l3": sum(1 / sqrt(product) for product in path_degree_products),
        "best_likeness": max((jaccard[x] for x in neighbors), default=0),
        "mean_likeness": np.mean([jaccard[x] for x in neighbors] or [0]),
        "vote_share": sum(jaccard[x] ** 2 for x in neighbors) / (weight_sums[2] or 1),
        "sharp_vote_share": sum(jaccard[x] ** 6 for x in neighbors) / (weight_sums[6] or 1),
        "shared_likeness": sum(jaccard_products.values()),
        "mutual_likeness": sum(jaccard_products[x] for x in common),
        "mutual_ties_to_source": sum(count_common_neighbors(nx_graph, source, x) for x in common),
        "mutual_ties_to_target": sum(count_common_neighbors(nx_graph, target, x) for x in common),
        "distance": distances.get(target, 65) - 1,
        "same_component": int(target in distances),
        "near_neighbour_share": np.mean([distances.get(x, 9) <= 2 for x in neighbors] or [0]),
        "source_best_ra": max(non_neighbor_ras, default=0),
        "source_votes": weight_sums[2],
        "source_sharp_votes": weight_sums[6],
        "source_horizon": max(max(distances.values()) + 1, 2),
    }
    for endpoint, node in (("source", source), ("target", target)):
        expected |= {
            f"{endpoint}_degree": nx_graph.degree[node],
            f"{endpoint}_clustering": nx.clustering(nx_graph, node),
            f"{endpoint}_neighbour_degree": nx.average_neighbor_degree(nx_graph)[node],
            f"{endpoint}_core": nx.core_number(nx_graph)[node],
            f"{endpoint}_component_size": len(nx.node_connected_component(nx_graph, node)),
        }
    return expected


@given(small_graphs())
def test_summary_features_except_pagerank_match_networkx(nx_graph):
    pairs = list_non_edges(nx_graph)[::3]
    inputs = extract_oriented(build_extractor(rpdlc.load_graph(nx_graph)), to_pairs(pairs))
    for pair, row in zip(pairs, inputs["summary"], strict=True):
        actual = {
            name: value
            for name, value in unlog_summary(row).items()
            if name not in PAGERANK_FEATURES
        }
        assert actual == pytest.approx(
            compute_expected_summary(nx_graph, *pair), abs=1e-4, rel=1e-5
        )


def select_low_degree_neighbors(nx_graph, node, max_edges):
    """Return the lowest-degree neighbors within `max_edges`. Ties go to the later id."""
    ascending = sorted(sorted(nx_graph[node], key=str, reverse=True), key=nx_graph.degree)
    degree_sums = np.cumsum([nx_graph.degree[neighbor] for neighbor in ascending])
    return ascending[: np.count_nonzero(degree_sums <= max_edges)]


def compute_expected_first_stage(nx_graph, source, target, budget):
    degrees = nx_graph.degree
    summary = compute_expected_summary(nx_graph, source, target)
    source_subset = select_low_degree_neighbors(nx_graph, source, budget.higher_degree_edges)
    target_subset = select_low_degree_neighbors(nx_graph, target, budget.lower_degree_edges)
    # The number of paths of each kind through each neighbor x of the target.
    near_paths = {x: count_common_neighbors(nx_graph, source, x) for x in target_subset}
    far_paths = {x: len({*source_subset} & {*nx_graph[x]}) for x in nx_graph[target]}
    four_hop_paths = {
        x: sum(len({*nx_graph[x]} & {*nx_graph[y]} - {source}) for y in source_subset)
        for x in target_subset
    }
    jaccards = [near_paths[x] / len({*nx_graph[source], *nx_graph[x]}) for x in target_subset]
    return {
        **{f"pair_{name}": summary[name] for name in ("cn", "aa", "ra", "jc", "same_component")},
        **{f"greater_{name}": summary[f"source_{name}"] for name in NODE_FEATURES},
        **{f"lesser_{name}": summary[f"target_{name}"] for name in NODE_FEATURES},
        "near_paths3": sum(near_paths.values()),
        "near_l3": sum(count / sqrt(degrees[x]) for x, count in near_paths.items()),
        "near_likeness": max(jaccards, default=0),
        "near_hit_share": np.mean([count > 0 for count in near_paths.values()] or [0]),
        "near_seen_share": len(target_subset) / max(degrees[target], 1),
        "far_paths3": sum(far_paths.values()),
        "far_l3": sum(count / sqrt(degrees[x]) for x, count in far_paths.items()),
        "far_best_share": max(far_paths.values(), default=0) / max(len(source_subset), 1),
        "far_seen_share": len(source_subset) / max(degrees[source], 1),
        "pair_paths4": sum(four_hop_paths.values()),
        "pair_walks4": sum(count / degrees[x] for x, count in four_hop_paths.items()),
    }


@given(small_graphs(), st.sampled_from([0, 5, 12, 1000]), st.sampled_from([0, 5, 12, 1000]))
def test_first_stage_features_match_networkx(nx_graph, higher_degree_edges, lower_degree_edges):
    graph = rpdlc.load_graph(nx_graph)
    budget = get_default_budget(99)._replace(
        higher_degree_edges=higher_degree_edges, lower_degree_edges=lower_degree_edges
    )
    pairs = order_by_degree(graph, to_pairs(list_non_edges(nx_graph)[::3]))
    rows = extract_oriented(build_extractor(graph, budget, FIRST_STAGE_NAMES), pairs)["pair"]
    for (source, target), row in zip(to_tuples(pairs), rows, strict=True):
        assert nx_graph.degree[source] >= nx_graph.degree[target]
        expected = compute_expected_first_stage(nx_graph, source, target, budget)
        actual = unlog_summary(row, FIRST_STAGE_NAMES["pair"])
        assert actual == pytest.approx(expected, abs=1e-4, rel=1e-5)


def test_two_hop_path_count_saturates_without_setting_the_neighbor_flag():
    edges = [(hub, str(node)) for hub in ("a", "twin") for node in range(300)]
    graph = rpdlc.load_graph(nx.Graph([*edges, ("twin", "b")]))
    pair = Pairs(*graph.ids.require(["a", "b"])[:, None])
    [row] = extract_oriented(build_extractor(graph, names=FIRST_STAGE_NAMES), pair)["pair"]
    features = unlog_summary(row, FIRST_STAGE_NAMES["pair"])
    assert (features["pair_cn"], features["far_paths3"]) == (0, 127)


@given(small_graphs())
def test_endpoints_are_ordered_by_degree_then_by_mean_neighbor_degree(nx_graph):
    neighbor_degrees = nx.average_neighbor_degree(nx_graph)

    def get_sort_key(node):
        return -nx_graph.degree[node], -round(neighbor_degrees[node], 4), node

    pairs = list_ordered_pairs(nx_graph)
    actual = build_context(rpdlc.load_graph(nx_graph)).order_by_degree(to_pairs(pairs))
    assert to_tuples(actual) == [tuple(sorted(pair, key=get_sort_key)) for pair in pairs]


@pytest.mark.parametrize(
    ("common_count", "leaf_counts"), [(2000, (4100, 4100)), (30, (20_000, 9000)), (3, (0, 50_000))]
)
def test_common_neighbors_of_hubs_are_counted_exactly(common_count, leaf_counts):
    nx_graph = nx.powerlaw_cluster_graph(3000, 3, 0.3, seed=0)
    for hub, leaf_count in zip("ab", leaf_counts, strict=True):
        nx_graph.add_edges_from((hub, node) for node in range(common_count))
        nx_graph.add_edges_from((hub, f"{hub}{index}") for index in range(leaf_count))
    graph = rpdlc.load_graph(nx_graph)
    pairs = Pairs(*graph.ids.require(["a", "b"])[:, None]).add_flipped()
    expected = {
        "cn": common_count,
        "ra": sum(1 / nx_graph.degree[node] for node in range(common_count)),
    }
    for row in extract_oriented(build_extractor(graph), pairs)["summary"]:
        assert {name: unlog_summary(row)[name] for name in expected} == pytest.approx(
            expected, rel=1e-4
        )
    first_stage = build_extractor(graph, names=FIRST_STAGE_NAMES)
    row = extract_oriented(first_stage, order_by_degree(graph, pairs))["pair"][0]
    assert unlog_summary(row, FIRST_STAGE_NAMES["pair"])["pair_cn"] == pytest.approx(common_count)


def test_sampling_hub_neighbors_gives_unbiased_path_counts():
    graph = rpdlc.load_graph(nx.barabasi_albert_graph(2000, 5, seed=0))
    pairs = Pairs.from_product(np.arange(2000), graph.nodes_by_degree[:3])
    pairs = pairs[graph.are_non_edges(pairs)]

    def count_paths(scan_edges):
        extractor = build_extractor(graph, get_default_budget(2000)._replace(scan_edges=scan_edges))
        rows = extract_oriented(extractor, pairs)["summary"]
        return np.array([unlog_summary(row)["paths3"] for row in rows])

    sampled, exact = count_paths(20), count_paths(9999)
    assert not np.allclose(sampled, exact, rtol=0.1)
    assert sampled.mean() == pytest.approx(exact.mean(), rel=0.02)


@given(small_graphs(12), st.data())
def test_incremental_edge_removal_matches_a_rebuilt_csr(nx_graph, data):
    graph = rpdlc.load_graph(nx_graph)
    edge = data.draw(st.sampled_from(to_tuples(graph.edges)))
    source, target = data.draw(st.permutations(edge))
    reduced_graph = graph.remove_edge(source, target)
    edge_rows = graph.find_edge_rows(Pairs([source], [target]))
    assert reduced_graph.fingerprint == graph.remove_edges(edge_rows).fingerprint
    actual = remove_edge_from_csr(build_degree_sorted_csr(graph), reduced_graph, source, target)
    expected = build_degree_sorted_csr(reduced_graph)
    for name in ("indptr", "indices", "triangle_counts", "nodes"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name)), name
    assert np.array_equal(
        np.equal.outer(actual.components, actual.components),
        np.equal.outer(expected.components, expected.components),
    )


def test_core_numbers_match_igraph():
    graph = rpdlc.load_graph(nx.dual_barabasi_albert_graph(3000, 1, 9, 0.6, seed=0))
    expected = igraph.Graph(3000, to_tuples(graph.edges)).coreness()
    assert build_degree_sorted_csr(graph).nodes["core"].tolist() == expected


def test_pagerank_features_approximate_the_exact_solution():
    graph = rpdlc.load_graph(nx.karate_club_graph())
    transitions = graph.to_adjacency_matrix().toarray() / graph.degrees[:, None]
    resolvent = np.linalg.inv(np.eye(graph.node_count) - 0.85 * transitions)
    pagerank = (transitions @ transitions @ resolvent)[0]
    targets = np.setdiff1d(np.arange(1, graph.node_count), graph.get_neighbors(0))
    inputs = extract_oriented(build_extractor(graph), Pairs(np.zeros_like(targets), targets))
    for name, expected in zip(PAGERANK_FEATURES, (pagerank, pagerank @ transitions), strict=True):
        actual = [unlog_summary(row)[name] for row in inputs["summary"]]
        assert actual == pytest.approx(expected[targets], rel=0.05)


def test_extractor_keeps_the_requested_order_and_skips_other_groups(monkeypatch):
    def raise_error(batch):
        raise AssertionError

    graph = rpdlc.load_graph(nx.karate_club_graph())
    pair = Pairs([0], [27])
    [full_row] = extract_oriented(build_extractor(graph), pair)["summary"]
    all_features = dict(zip(SECOND_STAGE_NAMES["summary"], full_row, strict=True))
    groups = [
        group if group is ENDPOINT_GROUP else attrs.evolve(group, compute=raise_error)
        for group in FEATURE_GROUPS
    ]
    monkeypatch.setattr("rpdlc.domain.features.extractor.FEATURE_GROUPS", groups)
    names = ["target_core", "source_degree"]
    [row] = extract_oriented(build_extractor(graph, names={"summary": names}), pair)["summary"]
    assert row.tolist() == [all_features[name] for name in names]


def test_extractor_reports_a_missing_requirement(monkeypatch):
    group = FeatureGroup("age", "summary", {"age": {"age": 1.0}}, print, requirements=("times",))
    monkeypatch.setattr("rpdlc.domain.features.extractor.FEATURE_GROUPS", [group])
    with pytest.raises(rpdlc.InputError, match="reads times, and the graph has none"):
        build_extractor(rpdlc.load_graph([(1, 2)]), names={"summary": ["age"]})


@given(small_graphs())
def test_heat_map_lists_common_neighbors_first_with_the_paper_metrics(nx_graph):
    assume(not nx_graph.has_edge(0, 1))
    extractor = build_extractor(rpdlc.load_graph(nx_graph))
    [heat_map] = extract_oriented(extractor, Pairs([0], [1]))["heat_map"]
    influence_nodes, _ = extractor.compute_heat_map(Pairs([0], [1]))
    priorities = {
        node: (node in nx_graph[0]) + compute_paper_metrics(nx_graph, 0, node)[0]
        for node in nx_graph[1]
    }
    top_priorities = sorted(filter(None, priorities.values()), reverse=True)[:HEAT_MAP_COLUMN_COUNT]
    assert [priorities[node] for node in influence_nodes] == pytest.approx(top_priorities)
    for node, values in zip(influence_nodes, heat_map, strict=False):
        assert values[:10] == pytest.approx(
            compute_paper_metrics(nx_graph, 0, node) + compute_paper_metrics(nx_graph, 1, node)
        )
        assert values[SECOND_STAGE_NAMES["heat_map"].index("mutual")] == (node in nx_graph[0])
    assert not heat_map[len(influence_nodes) :].any()


@pytest.mark.parametrize("samples_long_rows", [False, True])
def test_features_under_a_small_budget_do_not_depend_on_the_batch(samples_long_rows):
    graph = rpdlc.load_graph(nx.powerlaw_cluster_graph(200, 4, 0.5, seed=0))
    budget = get_default_budget(200)._replace(
        two_hop_edges=30,
        two_hop_edges_per_degree=0,
        bfs_edges=10,
        pagerank_edges=20,
        scan_edges=5,
        samples_long_rows=samples_long_rows,
    )
    extractor = build_extractor(graph, budget)
    pairs = Pairs(*np.random.default_rng(0).integers(200, size=(2, 3000)))
    batched = extract_oriented(extractor, pairs)["summary"]
    unbatched = [
        extract_oriented(extractor, pairs[row : row + 1])["summary"][0]
        for row in range(0, 3000, 100)
    ]
    assert np.array_equal(batched[::100], unbatched)


@given(small_graphs())
def test_large_candidate_set_holds_every_non_isolated_non_neighbor_once(nx_graph):
    sources = np.array([node for node, degree in nx_graph.degree if degree], np.int32)
    candidates = to_tuples(
        retrieve_candidates(build_context(rpdlc.load_graph(nx_graph)), sources, 9)
    )
    assert sorted(candidates) == [
        (source, target)
        for source, target in list_non_edges(nx_graph)
        if nx_graph[source] and nx_graph[target]
    ]


@pytest.mark.parametrize("candidate_count", [40, 100])
def test_small_candidate_set_holds_the_top_targets_by_ra_and_by_l3(candidate_count):
    graph = rpdlc.load_graph(nx.powerlaw_cluster_graph(600, 4, 0.4, seed=0))
    sources = np.arange(0, 600, 37, dtype=np.int32)
    targets = retrieve_candidates(build_context(graph), sources, candidate_count).targets
    rows = targets.reshape(len(sources), candidate_count)
    for source, candidates in zip(sources, rows, strict=True):
        non_neighbors = np.setdiff1d(np.arange(600), [source, *graph.get_neighbors(source)])
        assert len({*candidates} & {*non_neighbors}) == candidate_count
        pairs = [(graph.ids[source], graph.ids[target]) for target in non_neighbors]
        for index, top_k in (("ra", candidate_count // 5), ("l3", candidate_count // 10)):
            values = rpdlc.similarity(graph, pairs, index)[index].to_numpy()
            assert {*non_neighbors[values > np.sort(values)[-top_k] + 1e-6]} <= {*candidates}


def test_no_example_is_an_edge_of_its_observed_graph(people):
    graph = rpdlc.load_graph(people)
    examples = example_builder.build_examples(
        graph,
        lambda observed_graph, pairs: {"is_observed": observed_graph.has_edges(pairs)},
        SamplingConfig(),
        0,
        ignore_progress,
    )
    assert len(examples.inputs["is_observed"]) == len(examples)
    assert not examples.inputs["is_observed"].any()
    assert np.array_equal(np.isin(examples.keys, graph.edges.pack()), examples.labels == 1)
    assert not np.isin(
        examples.keys[examples.validation], examples.keys[~examples.validation]
    ).any()


def test_logq_correction_cancels_hard_negative_sampling(people):
    """Weighted by exp(offset), the negatives are equivalent to one uniform sample per positive."""
    graph = rpdlc.load_graph(people)
    examples = example_builder.build_examples(
        graph, lambda *_: {}, SamplingConfig(), 0, ignore_progress
    )
    is_synthetic = Pairs.unpack(examples.keys).targets >= graph.node_count
    weights = np.exp(examples.offsets[(examples.labels == 0) & ~is_synthetic])
    assert weights.sum() == pytest.approx(examples.labels.sum(), rel=0.02)


def test_paper_heat_map_stacks_two_z_scored_profiles():
    nx_graph = nx.convert_node_labels_to_integers(nx.krackhardt_kite_graph())
    graph = rpdlc.load_graph(nx_graph)
    influence_nodes = graph.nodes_by_degree[:3]
    metrics = np.array(
        [
            [compute_paper_metrics(nx_graph, node, hub) for hub in influence_nodes]
            for node in nx_graph
        ]
    ).transpose(0, 2, 1)
    z_scores = (metrics - metrics.mean((0, 2), keepdims=True)) / metrics.std((0, 2), keepdims=True)
    profiles = build_profiles(graph, influence_nodes, PAPER_METRICS)
    extractor = PaperFeatureExtractor(graph, influence_nodes, PAPER_METRICS, profiles)
    assert influence_nodes.tolist() == [3, 5, 6]
    assert extract_oriented(extractor, Pairs([0], [8]))["heat_map"][0] == pytest.approx(
        np.vstack([z_scores[0], z_scores[8]]), abs=1e-6
    )
