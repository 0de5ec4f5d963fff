"""Graph generators for tests, and conversions between graphs, pairs and Python collections."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.graph.pairs import Pairs


@st.composite
def small_graphs(draw: st.DrawFn, max_nodes: int = 9) -> nx.Graph:
    """Generate graphs with at least one edge, possibly disconnected. Node i has index i."""
    graph = nx.empty_graph(draw(st.integers(3, max_nodes)))
    graph.add_edges_from(draw(st.lists(st.sampled_from(list(combinations(graph, 2))), min_size=1)))
    return graph


def list_ordered_pairs(graph: nx.Graph) -> list[tuple]:
    """Return every ordered pair of distinct nodes."""
    return list(permutations(graph, 2))


def to_pairs(pairs: list[tuple[int, int]]) -> Pairs:
    return Pairs([source for source, _ in pairs], [target for _, target in pairs])


def to_tuples(pairs: Pairs) -> list[tuple[int, int]]:
    return list(zip(pairs.sources.tolist(), pairs.targets.tolist(), strict=True))


def get_edge_id_set(graph: rpdlc.Graph) -> set[frozenset[str]]:
    """Return the edges of `graph` as unordered pairs of ids."""
    return build_edge_set(*((graph.ids[u], graph.ids[v]) for u, v in to_tuples(graph.edges)))


def build_edge_set(*pairs: tuple[str, str]) -> set[frozenset[str]]:
    """Return `pairs` as unordered pairs, to compare with the result of `named_links`."""
    return {frozenset(pair) for pair in pairs}


def generate_event_log(people: int = 240, rows: int = 4000, seed: int = 0) -> pd.DataFrame:
    """Generate `rows` timestamped ratings among `people` nodes, over 40 days.

    Each node's activity peaks at a random time. Node n is in community n % 7, and prefers targets
    in it. Every tenth node receives mostly negative ratings.
    """
    rng = np.random.default_rng(seed)
    peak_times = rng.random(people)
    event_times = np.sort(rng.random(rows))
    weights = np.exp(-(((peak_times - event_times[:, None]) / 0.12) ** 2)) + 0.01
    # The argmax of weight / Exp(1) samples a column in proportion to its weight.
    sources = (weights / rng.exponential(size=weights.shape)).argmax(1)
    weights *= np.where(np.arange(people) % 7 == sources[:, None] % 7, 12, 1)
    weights[np.arange(rows), sources] = 0
    targets = (weights / rng.exponential(size=weights.shape)).argmax(1)
    is_negative = rng.random(rows) < np.where(targets % 10 == 0, 0.7, 0.02)
    return pd.DataFrame(
        {
            "a": [f"p{node}" for node in sources],
            "b": [f"p{node}" for node in targets],
            "rating": np.where(is_negative, -5.0, rng.integers(1, 4, rows)),
            "when": np.round(1.6e9 + 40 * 86_400 * event_times),
        }
    )


def build_node_table(ids: np.ndarray) -> pd.DataFrame:
    """Return a node table for `ids` of an `event_log`. Each column reveals the community."""
    unique_ids = np.unique(ids)
    nodes = np.array([int(node_id[1:]) for node_id in unique_ids])
    return pd.DataFrame(
        {
            "id": unique_ids,
            "team": [f"team {node % 7}" for node in nodes],
            "age": 20.5 + nodes % 7 * 5,
            "about": [f"likes w{node % 7} and w{7 + node % 5}" for node in nodes],
        }
    )


def invert_log_scale(inputs, names, log_offsets):
    """Invert the piecewise-linear log2 scaling of `inputs`, and return the raw values by name.

    A feature whose entry in `log_offsets` is None was not scaled, and is returned unchanged.
    """
    exponents = np.floor(inputs.astype(float))
    powers = 2**exponents * (1 + inputs - exponents)
    return {
        name: power - log_offsets[name] if log_offsets[name] else value
        for name, power, value in zip(names, powers, inputs, strict=True)
    }
