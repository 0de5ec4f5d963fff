"""Time commands, API calls and other libraries: python -m benchmarks.speed [SECTION]... [GRAPH]...

Graph names replace the default graphs of `scoring`, `timed` and `devices`.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

import rpdlc
from benchmarks import data, peers
from benchmarks.harness import require_known_sections
from benchmarks.timing import time_call, time_command
from benchmarks.workspace import (
    EXPORT_FILE,
    OUTPUT_FILE,
    PAIR_FILE,
    WORK_DIRECTORY,
    get_registry_option,
    get_social_edge_file,
    load_model,
    prepare_workspace,
    time_random_pair_scoring,
    time_scoring,
    train_if_missing,
)
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.catalog import INDICES

PAIR_COUNT = 5_000_000
REQUESTED_GRAPHS = [argument for argument in sys.argv[1:] if argument in data.ALL_FILES]


def benchmark_scoring() -> None:
    """Time the model from CSV to CSV against scipy's Adamic-Adar in memory, on the same pairs."""
    for name in REQUESTED_GRAPHS or ("facebook", "slashdot", "blogcatalog", *data.TIMING_FILES):
        model = load_model(name)
        graph = model.graph
        score_with_scipy = peers.build_scipy_scorer(graph, "aa")
        random_pairs = data.sample_random_pairs(graph.node_count, PAIR_COUNT)
        close_pairs = data.sample_close_pairs(graph, PAIR_COUNT)
        pair_sets = {
            "random": random_pairs,
            "close": close_pairs,
            "distinct close": data.deduplicate_pairs(close_pairs),
        }
        for description, pairs in pair_sets.items():
            data.write_csv(data.build_id_table(graph, pairs), PAIR_FILE)
            scipy_label = f"peer {name}: scipy, aa, {description}"
            run_scipy = partial(score_with_scipy, pairs)
            scipy_seconds, rpdlc_seconds = [], []
            for _ in range(4):  # the runs are interleaved, since the machine's speed drifts
                scipy_seconds.append(time_call(scipy_label, run_scipy, len(pairs)))
                rpdlc_seconds.append(
                    time_scoring(name, f"{len(pairs):,} {description}", len(pairs))
                )
            ratio = min(scipy_seconds) / min(rpdlc_seconds)
            print(f"     {name}, {description}: {ratio:.2f} of scipy's rate")
        id_pairs = graph.ids.text.cast("int64").to_numpy()[random_pairs]
        label = f"API  {name}: score 5M random, an array"
        time_call(label, partial(model.score, id_pairs), PAIR_COUNT)


def benchmark_graph_kinds() -> None:
    """Time scoring on a directed and a bipartite graph against their undirected versions."""
    check_ins = pd.read_csv(data.DATA_DIRECTORY / "bipartite/gowalla/train.csv.gz")
    check_ins["item"] += check_ins["user"].max() + 1  # an undirected graph needs disjoint ids
    gowalla_file = WORK_DIRECTORY / "gowalla.csv"
    check_ins.to_csv(gowalla_file, index=False)
    for name, edge_file, kind in (
        ("slashdot", data.FILES["slashdot"], "directed"),
        ("gowalla", gowalla_file, "bipartite"),
    ):
        variant_name = f"{name}, {kind}"
        train_if_missing(name, edge_file)
        train_if_missing(variant_name, edge_file, kind)
        graph = load_model(variant_name).graph
        pairs = graph.sample_non_edges(PAIR_COUNT, np.random.default_rng(0))
        data.write_csv(data.build_id_table(graph, pairs), PAIR_FILE)
        undirected_seconds = time_scoring(name, "5M", PAIR_COUNT, run_count=2)
        seconds = time_scoring(variant_name, "5M", PAIR_COUNT, run_count=2)
        print(f"     {variant_name}: {undirected_seconds / seconds:.2f} of the undirected rate")


def benchmark_temporal_scoring() -> None:
    """Time scoring with and without time features, on the same pairs."""
    for name in REQUESTED_GRAPHS or ("mathoverflow", "facebook-wall"):
        edge_file = data.DATA_DIRECTORY / f"timed/{name}.csv.gz"
        temporal_name = f"{name}, timed"
        train_if_missing(name, edge_file)
        train_if_missing(temporal_name, edge_file, "undirected", "--time", 3)
        graph = load_model(name).graph
        pair_sets = {
            "random": data.sample_random_pairs(graph.node_count, PAIR_COUNT),
            "close": data.sample_close_pairs(graph, PAIR_COUNT),
        }
        for description, pairs in pair_sets.items():
            data.write_csv(data.build_id_table(graph, pairs), PAIR_FILE)
            static_seconds = time_scoring(name, f"5M {description}", PAIR_COUNT, run_count=2)
            seconds = time_scoring(temporal_name, f"5M {description}", PAIR_COUNT, run_count=2)
            print(f"     {name}, {description}: {static_seconds / seconds:.2f} of the plain rate")


def benchmark_streaming() -> None:
    """Score 50M pairs, to show that memory does not grow with the size of the input."""
    time_random_pair_scoring("facebook", "50M pairs", PAIR_COUNT, repeat_count=10)


def benchmark_seal() -> None:
    """Time SEAL's scoring and training against rpdlc's scoring, all on one core."""
    import torch

    from benchmarks.seal import Seal

    torch.set_num_threads(1)
    model = load_model("facebook")
    pairs = data.sample_random_pairs(data.FACEBOOK_NODE_COUNT, PAIR_COUNT)
    seal_pairs = pairs[pairs[:, 0] != pairs[:, 1]][:1000]
    seal = Seal(model.graph)
    time_call(
        "peer facebook: SEAL scores, one core",
        lambda: seal.score_pairs(seal_pairs),
        len(seal_pairs),
        run_count=2,
    )
    time_call(
        "peer facebook: SEAL trains, one core, one epoch",
        lambda: seal.fit(seal_pairs, np.arange(len(seal_pairs)) % 2, epoch_count=1),
        len(seal_pairs),
    )
    with limit_threads(1):
        time_call("API  facebook: score 5M pairs, one core", lambda: model.score(pairs), PAIR_COUNT)


def _time_neighborhood_indices(name: str) -> None:
    graph = data.load_graph(name)
    pairs = data.sample_random_pairs(graph.node_count, PAIR_COUNT)
    index_pairs = Pairs(*pairs.T)
    subset = pairs[:200_000]  # for the slower libraries
    for index in ("aa", "jc"):
        functions = {
            f"     {name}: {index}, by node index as the peers": partial(
                INDICES[index].build_raw_measure(graph), index_pairs
            ),
            f"API  {name}: similarity, {index}, by id": partial(
                rpdlc.similarity, graph, pairs, index
            ),
            f"peer {name}: scipy, {index}": partial(peers.build_scipy_scorer(graph, index), pairs),
        }
        for label, function in functions.items():
            time_call(label, function, PAIR_COUNT, run_count=3)
        run_networkit = partial(peers.build_networkit_scorer(graph, index), subset)
        time_call(f"peer {name}: NetworKit, {index}", run_networkit, len(subset))
    run_igraph = partial(peers.build_igraph_jaccard_scorer(graph), subset)
    time_call(f"peer {name}: igraph, jc", run_igraph, len(subset))
    arguments = [
        "similarity", data.write_csv(pairs, PAIR_FILE), "--dataset", data.FILES[name],
        "--kind", "undirected", "--metric", "aa", "-o", OUTPUT_FILE,
    ]  # fmt: skip
    time_command(f"{name}: similarity, aa", *arguments, item_count=PAIR_COUNT, run_count=2)


def benchmark_similarity_indices() -> None:
    """Time Adamic-Adar and Jaccard against the other libraries, then the path and walk indices."""
    for name in ("facebook", "slashdot"):
        _time_neighborhood_indices(name)
    graph = data.load_graph("facebook")
    pairs = data.sample_random_pairs(data.FACEBOOK_NODE_COUNT, 1_000_000)
    for index in ("lp", "l3", "friendlink", "rss", "katz", "rwr", "act", "simrank"):
        label = f"API  facebook: similarity, {index}, 1M pairs"
        time_call(label, partial(rpdlc.similarity, graph, pairs, index), len(pairs))


def benchmark_recommending() -> None:
    """Time the top 10 of every node against the other libraries, then an export."""
    for name, run_count in (("facebook", 3), ("slashdot", 1)):
        graph = load_model(name).graph
        nodes = np.arange(graph.node_count)
        subset = nodes[:: graph.node_count // 200]  # for the slower libraries
        arguments = ["recommend", "-o", OUTPUT_FILE, *get_registry_option(name)]
        label = f"{name}: recommend, all"
        time_command(label, *arguments, item_count=len(nodes), run_count=run_count)
        for description, recommend, sources in (
            ("scipy, top 10 by ra", peers.recommend_with_scipy, nodes),
            ("igraph, top 10 by aa", peers.recommend_with_igraph, subset),
            ("NetworKit, top 10 by ra", peers.recommend_with_networkit, subset),
        ):
            label = f"peer {name}: {description}"
            time_call(label, partial(recommend, graph, sources), len(sources))
    model = load_model("facebook")
    time_call("API  facebook: recommend, all", model.recommend, model.graph.node_count, run_count=2)
    time_command("facebook: export", "export", "-o", EXPORT_FILE, *get_registry_option("facebook"))


def benchmark_loading() -> None:
    """Time `load_graph` and `inspect` on CSV files of 1M and 10M edges."""
    for edge_count in (1_000_000, 10_000_000):
        edge_file = get_social_edge_file(edge_count)
        label = f"API  load_graph, {edge_count:,} edges"
        time_call(label, partial(rpdlc.load_graph, edge_file), edge_count, run_count=3)
        label = f"inspect, {edge_count:,} edges"
        time_command(label, "inspect", "--dataset", edge_file, item_count=edge_count)


def benchmark_id_lookup() -> None:
    """Time the hash table of node ids against Arrow's `index_in`, which could replace it."""
    graph = rpdlc.load_graph(get_social_edge_file(10_000_000))
    for id_count in (1, 2**21):
        ids = graph.ids.take(data.sample_random_pairs(graph.node_count, id_count)[:, 0])
        label = f"     {id_count:,} ids among 1M: NodeIds.find"
        time_call(label, partial(graph.ids.find, ids), id_count, run_count=3)
        label = f"peer {id_count:,} ids among 1M: Arrow's index_in"
        time_call(label, partial(pc.index_in, ids, graph.ids.text), id_count, run_count=3)


def benchmark_large_graph() -> None:
    """Time training, scoring and recommending on a synthetic graph of 1M nodes and 10M edges."""
    train_if_missing("large", get_social_edge_file(10_000_000))
    model = load_model("large")
    for method, result in model.manifest.results.items():
        print(f"     large: {method} has AUC {result.auc:.4f}, recall@10 {result.recall_at_10:.4f}")
    time_random_pair_scoring("large", "10 pairs", 10, run_count=2)
    time_random_pair_scoring("large", "1M scattered pairs", 1_000_000)
    time_random_pair_scoring("large", "1M pairs on 1,000 sources", 1_000_000, source_count=1000)
    source_ids = range(0, 999_990, 10)
    time_call("API  large: recommend, 100k nodes", lambda: model.recommend(source_ids), 100_000)


def benchmark_star_graphs() -> None:
    """Time the commands on stars and wheels, whose hub puts every pair within two hops."""
    for leaf_count in (100_000, 1_000_000):
        name = f"star{leaf_count}"
        data.write_csv(data.sample_random_pairs(leaf_count, leaf_count // 10), PAIR_FILE)
        star_file = data.write_csv(
            data.generate_star_edges(leaf_count), WORK_DIRECTORY / "star.csv"
        )
        wheel_file = WORK_DIRECTORY / "wheel.csv"
        data.write_csv(data.generate_wheel_edges(leaf_count), wheel_file)
        # No model can be trained on a star, so the model of lesmis is applied to it.
        model_options = [*get_registry_option("lesmis"), "--graph", star_file]
        time_command(f"{name}: inspect", "inspect", "--dataset", star_file)
        time_command(
            f"{name}: train, refused", "train", "--dataset", star_file, expected_exit_code=1
        )
        time_command(f"{name}: score", "score", PAIR_FILE, *model_options, "-o", OUTPUT_FILE)
        time_command(f"{name}: recommend, all", "recommend", *model_options, "-o", OUTPUT_FILE)
        time_command(f"{name}: explain", "explain", "1", "2", *model_options)
        time_command(
            f"{name}: similarity, seven indices", "similarity", PAIR_FILE, "--dataset", star_file,
            "--metric", "cn,jc,aa,lp,l3,friendlink,rss", "-o", OUTPUT_FILE,
        )  # fmt: skip
        registry = get_registry_option(name)
        time_command(f"{name} with a ring: train", "train", "--dataset", wheel_file, *registry)
        time_command(f"{name} with a ring: export", "export", "-o", EXPORT_FILE, *registry)


def benchmark_dask() -> None:
    """Time scoring a Parquet file on local Dask clusters of one and two workers."""
    from tests.clusters import start_loopback_cluster

    pair_count = 40 * 2**20
    pairs = data.sample_random_pairs(data.FACEBOOK_NODE_COUNT, pair_count)
    pair_file = WORK_DIRECTORY / "pairs.parquet"
    pq.write_table(data.build_id_table(load_model("facebook").graph, pairs), pair_file)
    for worker_count in (1, 2):
        with (
            start_loopback_cluster(worker_count) as cluster,
            tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as output_directory,
        ):
            arguments = [
                "score", pair_file, "--scheduler", cluster.scheduler_address,
                "-o", output_directory, *get_registry_option("facebook"),
            ]  # fmt: skip
            label = f"facebook: score 42M pairs, {worker_count} workers"
            time_command(label, *arguments, item_count=pair_count)


SECTIONS = {
    "scoring": benchmark_scoring,
    "kinds": benchmark_graph_kinds,
    "timed": benchmark_temporal_scoring,
    "streaming": benchmark_streaming,
    "seal": benchmark_seal,
    "indices": benchmark_similarity_indices,
    "top": benchmark_recommending,
    "loading": benchmark_loading,
    "ids": benchmark_id_lookup,
    "large": benchmark_large_graph,
    "star": benchmark_star_graphs,
    "dask": benchmark_dask,
}

if __name__ == "__main__":
    requested_names = [name for name in sys.argv[1:] or SECTIONS if name not in REQUESTED_GRAPHS]
    require_known_sections(requested_names, SECTIONS)
    prepare_workspace()
    for section_name, run_section in SECTIONS.items():
        if section_name in requested_names:
            run_section()
