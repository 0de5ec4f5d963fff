"""Generates data/release-0.2.0 with commit 9efc578. It documents the data: do not run it again.

    PYTHONPATH=CLONE_OF_9efc578/src python -m tests.compatibility.generate_registry train
    PYTHONPATH=CLONE_OF_9efc578/src python -m tests.compatibility.generate_registry record

`train` patches the size rules that decide what is trained. `record` is a separate process with no
patch, so the expected outputs are those of the released code.

| version | graph | covers |
|---|---|---|
| v1 | undirected, 20,000 nodes | landmarks, pre-ranker, second threshold, hub sampling |
| v2 | directed, times, signed weights | every traversal limit, set low; recent candidates |
| v3 | undirected, attributes | attribute nearest neighbors, cold start |
| v4 | bipartite, weights | low-rank features, both sides |
| v5 | directed | low-rank features of an asymmetric matrix |
| v6 | undirected, signed weights | the recipe `paper`, whose indices count negative links |
"""

import json
import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
from rpdlc.domain.features.spread import Work
from rpdlc.domain.prediction.screen import Thresholds

import rpdlc
from tests.compatibility.replay import CALLS_FILE, REGISTRY, run_call

COMMUNITY_SIZE = 20
ADDED_LINK_COUNT = 25
RECORDED_COLUMNS = ("source", "target", "score", "status", "expected_precision")


def generate_links(node_count, link_count, hub_degrees, seed):
    """Links within a ring of communities, hubs 0, 1, ..., and a detached path of three nodes."""
    rng = np.random.default_rng(seed)
    sources = rng.permutation(np.arange(link_count) % node_count)
    community_shifts = rng.choice([0, 1, 2], link_count, p=[0.85, 0.1, 0.05])
    first_members = (sources // COMMUNITY_SIZE + community_shifts) * COMMUNITY_SIZE
    targets = (first_members + COMMUNITY_SIZE * rng.random(link_count) ** 2) % node_count
    links = [*zip(sources, targets.astype(int), strict=True)]
    for hub, degree in enumerate(hub_degrees):
        followers = rng.choice(min(node_count, 3 * degree), degree, replace=False)
        links += [(node, hub) if rng.random() < 0.7 else (hub, node) for node in followers]
    links += [(node_count, node_count + 1), (node_count + 1, node_count + 2)]
    names = [(f"n{source}", f"n{target}") for source, target in links if source != target]
    table = pd.DataFrame(names, columns=["source", "target"])
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def generate_attributes(node_count, seed):
    """A column of each attribute type, correlated with the community."""
    rng = np.random.default_rng(seed)
    communities = np.arange(node_count) // COMMUNITY_SIZE

    def sample_terms(prefix, count, separator):
        terms = 6 * communities[:, None] + rng.integers(12, size=(node_count, count))
        return [separator.join(f"{prefix}{term}" for term in row) for row in terms]

    return pd.DataFrame(
        {
            "id": [f"n{node}" for node in range(node_count)],
            "team": [f"team{community // 2}" for community in communities],
            "age": np.round(20 + communities + rng.normal(size=node_count), 2),
            "floor": communities % 7,
            "skills": sample_terms("skill", 3, ";"),
            "about": sample_terms("word", 8, " "),
        }
    )


def train_version(version, links, patches, train_options=None, **read_options):
    """Train on all but the last rows of `links`, which are saved for `with_links`."""
    added = links[-ADDED_LINK_COUNT:].copy()
    added.iloc[:2, 0] = "added"
    added.to_csv(REGISTRY / f"{version}-links.csv", index=False)
    graph = rpdlc.load_graph(links[:-ADDED_LINK_COUNT], **read_options)
    with ExitStack() as stack:
        for name, value in {"domain.learning.folds.POSITIVES": 16_000, **patches}.items():
            stack.enter_context(patch(f"rpdlc.{name}", value))
        model = rpdlc.train(graph, registry=REGISTRY, device="cpu", **(train_options or {}))
    assert model.version == version


def train_versions():
    REGISTRY.mkdir()
    rng = np.random.default_rng(0)
    two_thresholds = {"services.recipes.local.choose_thresholds": lambda *_: Thresholds(-3.0, 1.0)}
    low_rank = {"domain.features.signals.low_rank._DENSE_LINKS": 0}

    links = generate_links(20_000, 56_000, (1400, 1200), seed=1)
    patches = {**two_thresholds, "services.pre_ranking._LEAST_KEPT": 0}
    train_version("v1", links, patches, kind="undirected")

    links = generate_links(300, 2400, (150, 90), seed=2)
    links["weight"] = rng.choice([-4, 1, 2, 5], len(links), p=[0.1, 0.4, 0.3, 0.2])
    links["time"] = 1_600_000_000 + 3600 * (np.arange(len(links)) // 2)
    limits = Work(96, 48, 64, 24, 2, 128, True, 16, 12, True)
    patches = {**two_thresholds, "domain.features.spread.Work.for_nodes": lambda _: limits}
    train_version("v2", links, patches, kind="directed", time="time", weight="weight")

    attributes = generate_attributes(404, seed=3)
    attributes[-30:].assign(id=lambda rows: "cold" + rows["id"]).to_parquet(
        REGISTRY / "v3-nodes.parquet", index=False
    )
    links = generate_links(400, 1300, (60,), seed=3)
    train_version("v3", links, {}, kind="undirected", nodes=attributes)

    links = generate_links(200, 2000, (70,), seed=4)
    links["target"] = links["target"].str.replace("n", "item")
    links["weight"] = rng.integers(1, 6, len(links))
    train_version("v4", links, low_rank, kind="bipartite", weight="weight")

    train_version("v5", generate_links(160, 1600, (), seed=5), low_rank, kind="directed")

    links = generate_links(160, 700, (40,), seed=6)
    links["weight"] = rng.choice([-3, 1], len(links), p=[0.15, 0.85])
    train_version("v6", links, {}, {"recipe": "paper"}, kind="undirected", weight="weight")


def sample_pairs(graph, rng):
    """Return non-links at distances 2 and 3, hub pairs and uniform pairs; and some links."""

    def walk_from(node, step_count):
        for _ in range(step_count):
            if graph.degrees[node]:
                node = rng.choice(graph.neighbours_of(node))
        return node

    starts, hubs = rng.choice(graph.node_count, 40), graph.by_degree[:3]
    small_components = np.flatnonzero(np.bincount(graph.components)[graph.components] <= 3)[:6]
    pairs = [(node, walk_from(node, step_count)) for node in starts for step_count in (2, 3)]
    pairs += [(hub, other) for hub in hubs for other in (*hubs, *starts[:4])]
    pairs += [(walk_from(hub, step_count), hub) for hub in hubs for step_count in (2, 2, 3, 3)]
    pairs += [(walk_from(hub, 1), walk_from(hub, 1)) for hub in hubs for _ in range(4)]
    pairs += zip(starts[:20], starts[20:], strict=True)
    pairs += zip(starts, small_components, strict=False)
    links = graph.links[rng.choice(graph.edge_count, 30)]
    return [
        [[graph.ids[source], graph.ids[target]] for source, target in selected]
        for selected in (pairs, zip(links.sources, links.targets, strict=True))
    ]


def list_calls(version):
    """Yield (name, updates, method, arguments) for each call to record."""
    graph, rng = rpdlc.load_model(version, registry=REGISTRY).graph, np.random.default_rng(0)
    pairs, links = sample_pairs(graph, rng)
    sources = list(dict.fromkeys(["n0", *(source for source, _ in links[:11])]))
    targets = sorted({graph.ids[node] for node in rng.choice(graph.links.targets, 15)})
    added = pd.read_csv(REGISTRY / f"{version}-links.csv")
    with_links = {"with_links": f"{version}-links.csv"}
    changed = [[source, target] for source in added["source"][1:6] for target in added["target"]]

    yield "score", {}, "score_table", {"pairs": pairs + links[:5]}
    yield "hide_links", {}, "score_table", {"pairs": links, "hide_links": True}
    yield "score_with_links", with_links, "score_table", {"pairs": pairs[::3] + changed[::2]}
    yield "recommend", {}, "recommend", {"nodes": sources}
    yield "among", {}, "recommend", {"nodes": sources[:5], "among": targets, "top": 3}
    yield "exclude", {}, "recommend", {"nodes": [p[0] for p in pairs[:6:2]], "exclude": pairs[:6]}
    yield "overall", {}, "recommend", {"nodes": sources, "overall": 15}
    yield "recommend_with_links", with_links, "recommend", {"nodes": [*added["source"][1:5]]}
    if graph.kind.name == "bipartite":
        yield "target_side", {}, "recommend", {"nodes": targets[:5], "side": "target"}
    if graph.attributes:
        with_nodes = {"with_nodes": f"{version}-nodes.parquet"}
        cold = [*pd.read_parquet(REGISTRY / with_nodes["with_nodes"])["id"][::6]]
        cold_pairs = [[node, other] for node in cold for other in ("n0", "n370", "n385", cold[0])]
        yield "score_cold_start", with_nodes, "score_table", {"pairs": cold_pairs}
        yield "recommend_cold_start", with_nodes, "recommend", {"nodes": cold}


def record_calls():
    with CALLS_FILE.open("x") as output:
        for listing in rpdlc.open_registry(REGISTRY).list():
            for values in list_calls(listing.version):
                call = dict(zip(("name", "updates", "method", "arguments"), values, strict=True))
                call = {"version": listing.version, **call}
                columns = run_call(call)
                expected = {name: columns[name] for name in RECORDED_COLUMNS if name in columns}
                print(json.dumps({**call, "expected": expected}), file=output)


if __name__ == "__main__":
    {"train": train_versions, "record": record_calls}[sys.argv[1]]()
