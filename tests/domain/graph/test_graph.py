"""Graph construction, fingerprints, node ids, and operations on pairs."""

import attrs
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.attributes.storage import deserialize_graph, serialize_graph
from rpdlc.domain.compute.columns import build_text_column
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.graph.kinds import Undirected
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source
from tests.graphs import list_ordered_pairs, small_graphs, to_pairs, to_tuples


@given(small_graphs())
def test_edges_and_degrees_match_networkx(reference):
    graph = rpdlc.load_graph(reference)
    pairs = list_ordered_pairs(reference)
    expected = [reference.has_edge(*pair) for pair in pairs]
    assert graph.has_edges(to_pairs(pairs)).tolist() == expected
    assert graph.degrees.tolist() == [degree for _, degree in reference.degree]


@given(small_graphs(), st.randoms(use_true_random=False))
def test_fingerprint_ignores_row_order_orientation_and_duplicates(graph, random):
    rows = [tuple(random.sample(edge, 2)) for edge in [*graph.edges] * 2]
    random.shuffle(rows)
    assert rpdlc.load_graph(rows).fingerprint == rpdlc.load_graph(graph.edges).fingerprint


def test_fingerprint_depends_on_ids_and_edges():
    edge_lists = [[("a", "bc")], [("ab", "c")], [("a", "b"), ("b", "c")], [("a", "b"), ("a", "c")]]
    assert len({rpdlc.load_graph(rows).fingerprint for rows in edge_lists}) == len(edge_lists)


def test_duplicate_rows_merge_into_mean_weight_and_first_time():
    graph = rpdlc.load_graph([("a", "b", 1, 9), ("b", "a", 4, 5), ("a", "c", 7, 6)], time="time")
    assert graph.weights.tolist() == [2.5, 7]
    assert graph.times.tolist() == [5, 6]


@given(st.lists(st.text(min_size=1), unique=True, min_size=1), st.sampled_from([0, 70_000]))
def test_ids_round_trip_through_node_indices(unique_ids, padding_count):
    """With padding, the ids are encoded in several batches."""
    padding = [f"id {number % 68_000}" for number in range(padding_count)]
    all_ids = [*unique_ids, *padding, *unique_ids]
    ids, [nodes] = NodeIds.from_columns([build_text_column(all_ids)])
    assert ids.take(nodes).to_pylist() == all_ids
    assert ids.text.to_pylist() == sorted(set(all_ids))
    unknown_id = max(all_ids) + "!"
    expected = [*nodes[: len(unique_ids)], UNKNOWN]
    assert ids.find(build_text_column([*unique_ids, unknown_id])).tolist() == expected


def build_attributed_graph(weight=2.0, time=5, club="chess"):
    graph = nx.Graph()
    graph.add_edge("c", "a", weight=weight, when=time)
    graph.add_edge("b", "c", weight=-1, when=9)
    graph.add_node("a", club=club)
    graph.add_node("alone", club="go")
    return rpdlc.load_graph(graph, time="when")


def test_serialization_preserves_kind_weights_times_and_attributes():
    graph = build_attributed_graph()
    restored = deserialize_graph(serialize_graph(graph))
    assert restored.kind.name == "undirected"
    assert restored.fingerprint == graph.fingerprint
    assert restored.weights.tolist() == [2, -1]
    assert restored.times.tolist() == [5, 9]
    assert restored.attributes["club"].to_pylist() == ["chess", "go", "", ""]


def test_fingerprint_depends_on_kind_weights_times_and_attributes():
    class RenamedKind(Undirected):
        name = "renamed"

    graphs = [
        build_attributed_graph(),
        build_attributed_graph(weight=3),
        build_attributed_graph(time=6),
        build_attributed_graph(club="go"),
        attrs.evolve(build_attributed_graph(), kind=RenamedKind()),
    ]
    assert len({graph.fingerprint for graph in graphs}) == len(graphs)
    assert len({graph.structure_digest for graph in graphs}) == 1


@given(st.permutations([0.1, 0.2, 0.3, 1e8, -1e8, 1 / 3]))
def test_mean_weight_does_not_depend_on_row_order(weights):
    shuffled_graph = rpdlc.load_graph([("a", "b", weight) for weight in weights])
    sorted_graph = rpdlc.load_graph([("a", "b", weight) for weight in sorted(weights)])
    assert shuffled_graph.fingerprint == sorted_graph.fingerprint


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9))))
def test_group_by_source_is_a_stable_sort(rows):
    grouped, order = to_pairs(rows).group_by_source()
    expected = sorted(rows, key=lambda row: row[0])
    assert to_tuples(grouped) == expected
    assert [rows[index] for index in order] == expected


@pytest.mark.parametrize("thread_count", [1, 3])
def test_group_by_source_does_not_depend_on_thread_count(thread_count):
    sources, targets, random_values = np.random.default_rng(0).integers(500, size=(3, 600_000))
    flipped = random_values < 99
    with limit_threads(thread_count):
        grouped, order = Pairs(sources, targets, flipped).group_by_source()
    assert np.array_equal(order, np.argsort(sources, kind="stable"))
    assert np.array_equal(grouped.pack(), (sources << 32 | targets)[order])
    assert np.array_equal(grouped.flipped, flipped[order])


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 900]), st.integers(0, 3), st.booleans())))
def test_find_unique_merges_duplicates_and_distinguishes_flipped_pairs(rows):
    sources, targets, flipped = np.array(rows, int).reshape(-1, 3).T
    unique, inverse = Pairs(sources, targets, flipped == 1).find_unique()
    unique_rows = [*zip(unique.sources, unique.targets, unique.flipped, strict=True)]
    assert sorted(unique_rows) == sorted({*rows})
    assert [unique_rows[index] for index in inverse] == rows


@given(
    st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 30)), st.integers(0, 4)),
    st.integers(1, 8),
)
def test_top_k_per_source_orders_by_score_then_by_target(score_by_pair, count):
    rows = sorted(score_by_pair, key=lambda row: row[0])
    pairs = to_pairs(rows)
    scores = np.array([score_by_pair[row] for row in rows])
    ranked = sorted(rows, key=lambda row: (-score_by_pair[row], row[1]))
    expected = []
    for source in range(3):
        expected += [row for row in ranked if row[0] == source][:count]
    assert to_tuples(pairs[select_top_k_per_source(pairs, scores, count)]) == expected
