"""Published and synthetic graphs, and node pairs, for the benchmarks.

Edges and pairs are integer arrays of shape (count, 2).
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import rpdlc
from rpdlc.domain.export import samples
from rpdlc.domain.graph.pairs import Pairs

DATA_DIRECTORY = Path(os.environ.get("RPDLC_BENCHMARK_DATA", "../shared/datasets")).absolute()
SEAL_PUBLISHED_AUC = {
    "usair": 96.62, "ns": 98.85, "pb": 94.72, "yeast": 97.91,
    "celegans": 90.30, "power": 87.61, "router": 96.38, "ecoli": 97.64,
}  # fmt: skip
"""In percent, from Zhang and Chen (2018)."""
FILES = {
    "facebook": DATA_DIRECTORY / "paper/facebook_combined.txt.gz",
    "jazz": DATA_DIRECTORY / "paper/jazz.zip",
    "netscience": DATA_DIRECTORY / "paper/netscience.zip",
    "grqc": DATA_DIRECTORY / "graphs/ca-GrQc.txt.gz",
    "deezer": DATA_DIRECTORY / "graphs/deezer_europe.csv.gz",
    "blogcatalog": DATA_DIRECTORY / "graphs/blogcatalog.txt.gz",
    "slashdot": DATA_DIRECTORY / "graphs/soc-Slashdot0902.txt.gz",
    "collegemsg": DATA_DIRECTORY / "graphs/CollegeMsg.txt.gz",
    "bitcoin": DATA_DIRECTORY / "graphs/soc-sign-bitcoinotc.csv.gz",
    **{name: DATA_DIRECTORY / f"splits/{name}/graph.mtx" for name in SEAL_PUBLISHED_AUC},
}
"""The graphs of the accuracy benchmarks."""
TIMING_FILES = {
    "mathoverflow": DATA_DIRECTORY / "timed/mathoverflow.csv.gz",
    "pages": DATA_DIRECTORY / "attributes/facebook-pages/edges.csv.gz",
    "facebook-wall": DATA_DIRECTORY / "timed/facebook-wall.csv.gz",
    "amazon-photo": DATA_DIRECTORY / "attributes/amazon-photo/edges.csv.gz",
}
"""Additional graphs for the speed benchmarks."""
ALL_FILES = FILES | TIMING_FILES
FACEBOOK_NODE_COUNT = 4039

_COMMUNITY_SIZE = 40


@cache
def load_graph(name: str) -> rpdlc.Graph:
    """Load a graph of `ALL_FILES` as undirected and unweighted."""
    return rpdlc.load_graph(ALL_FILES[name], kind="undirected", weight=False)


def generate_social_edges(node_count: int, edge_count: int, seed: int = 0) -> np.ndarray:
    """Generate distinct undirected edges with heavy-tailed degrees and clustering.

    About 60% lie inside communities of 40 nodes. The others follow the Chung-Lu model, with
    Pareto node weights.
    """
    rng = np.random.default_rng(seed)
    weights = np.minimum(rng.pareto(1.5, node_count) + 1, 2 * np.sqrt(node_count))
    sample_count = int(1.25 * edge_count)  # self-loops and duplicates are dropped below
    quantiles = rng.random((int(0.35 * sample_count), 2))
    global_edges = np.searchsorted(np.cumsum(weights), quantiles * weights.sum())

    sources = rng.integers(node_count, size=sample_count - len(global_edges))
    community_starts = sources // _COMMUNITY_SIZE * _COMMUNITY_SIZE
    targets = community_starts + rng.integers(_COMMUNITY_SIZE, size=len(sources))
    community_edges = np.stack([sources, np.minimum(targets, node_count - 1)], axis=1)

    shuffled_ids = rng.permutation(node_count)
    edges = np.sort(shuffled_ids[np.concatenate([global_edges, community_edges])], axis=1)
    edges = edges[edges[:, 0] != edges[:, 1]]
    keys = np.sort(edges[:, 0] * node_count + edges[:, 1])
    unique_keys = keys[np.diff(keys, prepend=-1) != 0]
    selected_keys = rng.permutation(unique_keys)[:edge_count]
    return np.stack([selected_keys // node_count, selected_keys % node_count], axis=1)


def generate_star_edges(leaf_count: int) -> np.ndarray:
    """Generate a star around node 0. It has no edge that can be held out."""
    leaves = np.arange(1, leaf_count + 1)
    return np.stack([np.zeros_like(leaves), leaves], axis=1)


def generate_wheel_edges(leaf_count: int) -> np.ndarray:
    """Generate a star plus a cycle through its leaves, so that edges can be held out."""
    leaves = np.arange(1, leaf_count + 1)
    cycle = np.stack([leaves, np.roll(leaves, 1)], axis=1)
    return np.concatenate([generate_star_edges(leaf_count), cycle])


def sample_random_pairs(
    node_count: int, pair_count: int, source_count: int | None = None
) -> np.ndarray:
    """Sample uniform pairs. With `source_count`, they share that many sources, in sorted order."""
    rng = np.random.default_rng(1)
    pairs = rng.integers(node_count, size=(pair_count, 2), dtype=np.int32)
    if source_count:
        sources = rng.integers(node_count, size=source_count)
        pairs[:, 0] = np.sort(rng.choice(sources, pair_count))
    return pairs


def sample_close_pairs(graph: rpdlc.Graph, pair_count: int) -> np.ndarray:
    """Sample non-edges by short random walks from uniform nodes. They resemble candidates."""
    pairs = samples.sample_close_pairs(graph, 3 * pair_count, np.random.default_rng(1))
    return to_array(pairs[:pair_count])


def deduplicate_pairs(pairs: np.ndarray) -> np.ndarray:
    """Keep the first occurrence of each row of an int32 array."""
    _, first_rows = np.unique(pairs.view(np.int64), return_index=True)
    return pairs[np.sort(first_rows)]


def to_array(pairs: Pairs) -> np.ndarray:
    """Return the node indices of `pairs` as an array of shape (count, 2)."""
    return np.stack([pairs.sources, pairs.targets], axis=1)


def build_id_table(graph: rpdlc.Graph, pairs: np.ndarray | Pairs) -> pa.Table:
    """Convert pairs of node indices to a table of `source` and `target` ids."""
    sources, targets = (pairs.sources, pairs.targets) if isinstance(pairs, Pairs) else pairs.T
    return pa.table({"source": graph.ids.take(sources), "target": graph.ids.take(targets)})


def locate_pairs(graph: rpdlc.Graph, table: pa.Table) -> Pairs:
    """Convert a table of `source` and `target` ids to pairs of node indices."""
    return graph.kind.locate_pairs(graph.ids, table["source"], table["target"])


def write_csv(rows: pa.Table | np.ndarray, path: Path, repeat_count: int = 1) -> Path:
    """Write `rows` to `path`, `repeat_count` times under one header, and return `path`."""
    table = rows if isinstance(rows, pa.Table) else pa.table(list(rows.T), ["source", "target"])
    options = csv.WriteOptions(quoting_style="none")
    with csv.CSVWriter(path, table.schema, write_options=options) as writer:
        for _ in range(repeat_count):
            writer.write_table(table)
    return path
