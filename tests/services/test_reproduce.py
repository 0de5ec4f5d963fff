"""Reproduction of the paper's tables and experiments."""

import csv
from functools import partial

import attrs
import networkx as nx
import numpy as np

import rpdlc
from rpdlc.adapters.graphs.measures import IgraphMeasures
from rpdlc.domain.config import PAPER_NETWORK
from rpdlc.domain.evaluation.reproduction import (
    DISTANCES,
    HELD_OUT_PROTOCOL,
    LEAKING_PROTOCOL,
    PUBLISHED_SAMPLE_SIZES,
)
from rpdlc.services.recipes.paper import PaperRecipe
from rpdlc.services.reproduce import experiments
from rpdlc.services.reproduce.paper_protocol import LeakingSplit


def compute_sample_sizes(graph):
    pair_counts = IgraphMeasures().count_pairs_by_distance(graph)
    return experiments.count_within_distances(graph, pair_counts)


def test_sample_sizes_count_ordered_pairs_and_self_pairs():
    graph = nx.disjoint_union(nx.path_graph(13), nx.karate_club_graph())
    distances = [distance for _, row in nx.shortest_path_length(graph) for distance in row.values()]
    expected = [sum(distance <= limit for distance in distances) for limit in DISTANCES]
    assert compute_sample_sizes(rpdlc.load_graph(graph)) == expected


def test_sample_sizes_match_table_2_except_for_one_erratum(datasets):
    file_names = {
        "jazz": "jazz.zip",
        "netscience": "netscience.zip",
        "facebook": "facebook_combined.txt.gz",
    }
    differences = []
    for name, file_name in file_names.items():
        sizes = compute_sample_sizes(rpdlc.load_graph(datasets / "paper" / file_name))
        rows = zip(DISTANCES, sizes, PUBLISHED_SAMPLE_SIZES[name], strict=True)
        for distance, size, published_size in rows:
            if size != published_size:
                differences.append((name, distance, size, published_size))
    assert differences == [("jazz", 4, 38870, 38879)]


def test_paper_protocol_tests_on_reversed_training_edges():
    split = LeakingSplit.from_graph(rpdlc.load_graph("lesmis"), 3, 0)
    test_keys = split.graph.kind.compute_keys(split.test_pairs[split.labels])
    training_keys = split.graph.kind.compute_keys(split.training_edges)
    assert np.isin(test_keys, training_keys).mean() > 0.6


def test_reproduce_writes_self_contained_report_and_csv(cli, monkeypatch, tmp_path):
    network_config = attrs.evolve(PAPER_NETWORK, max_steps=16)
    monkeypatch.setattr(experiments, "PaperRecipe", partial(PaperRecipe, network=network_config))
    monkeypatch.setattr(experiments, "_INFLUENCE_COUNTS", (10,))
    monkeypatch.setattr(experiments, "PAPER_METRICS", ("jc",))
    assert cli("reproduce", "-o", "out", "--dataset", "lesmis").status == 0
    html = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert html.count('<img src="data:image/png') == html.count("<img") == 6
    with (tmp_path / "out" / "auc.csv").open() as file:
        methods = {
            (row["protocol"], row["setting"])
            for row in csv.DictReader(file)
            if row["experiment"] == "method"
        }
    expected_under_both_protocols = {
        (protocol, name)
        for protocol in (HELD_OUT_PROTOCOL, LEAKING_PROTOCOL)
        for name in ("paper", "cn", "aa", "rwr", "friendlink")
    }
    assert methods == expected_under_both_protocols | {(HELD_OUT_PROTOCOL, "local")}
    assert not (tmp_path / "registry").exists()
