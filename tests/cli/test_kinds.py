"""The commands on a directed graph and on a bipartite graph."""

from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rpdlc
from tests.clusters import start_loopback_cluster

_RNG = np.random.default_rng(0)
_UNDIRECTED_EDGES = [
    (source, target)
    for source, target in nx.relaxed_caveman_graph(12, 8, 0.2, seed=1).edges
    if source != target
]
FOLLOWS = sorted(
    {
        (str(source), str(target))
        for edge in _UNDIRECTED_EDGES
        for source, target in (edge, edge[::-1])
        if _RNG.random() < 0.7
    }
)
RATINGS = [
    (str(user), str(item))
    for user in range(1, 61)
    for item in range(1, 41)
    if _RNG.random() < (0.6 if user % 4 == item % 4 else 0.02)
]
GRAPHS = {"directed": ("follower,followee", FOLLOWS), "bipartite": ("userId,movieId", RATINGS)}
BASELINES = {"directed": ["follow_back", "popularity", "ra"], "bipartite": ["popularity", "l3"]}
UNRECIPROCATED_EDGE = next(edge for edge in FOLLOWS if edge[::-1] not in FOLLOWS)
SAME_ID_NON_EDGE = next(
    (str(number), str(number))
    for number in range(1, 41)
    if (str(number), str(number)) not in RATINGS
)
NON_EDGES = {"directed": UNRECIPROCATED_EDGE[::-1], "bipartite": SAME_ID_NON_EDGE}
PREFIXED_RATINGS = [(f"u{user}", f"m{item}") for user, item in RATINGS]


def write_csv(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return name


@pytest.fixture(scope="module")
def registry_directories(tmp_path_factory):
    return {kind: tmp_path_factory.mktemp(kind) for kind in GRAPHS}


@pytest.fixture
def get_registry_options(cli, registry_directories):
    """Return a function from a kind to the `--registry` option of a version, trained lazily."""

    def get_options(kind):
        options = ["--registry", registry_directories[kind]]
        if not any(registry_directories[kind].iterdir()):
            graph = write_csv("graph.csv", *GRAPHS[kind])
            outcome = cli("train", "--dataset", graph, "--device", "cpu", "--json", *options)
            assert outcome.json["graph"]["kind"] == kind
            assert list(outcome.json["results"]) == ["local", *BASELINES[kind]]
            assert outcome.json["results"]["local"]["auc"] > 0.7
        return options

    return get_options


@pytest.mark.parametrize("kind", GRAPHS)
def test_models_show_and_model_card_name_kind(cli, get_registry_options, kind):
    output = cli("models", "show", "--report", "card.html", *get_registry_options(kind)).stdout
    card = Path("card.html").read_text()
    for text in (output, card):
        assert f"{kind}, " in text
        assert ("AUC, reversed" in text) == (kind == "directed")
    assert "undirected" not in card
    assert "popularity counts" in card


def test_directed_score_depends_on_pair_order(cli, get_registry_options):
    rows = [UNRECIPROCATED_EDGE, UNRECIPROCATED_EDGE[::-1], ("1", "1"), ("1", "nobody")]
    options = get_registry_options("directed")
    scored = cli("score", write_csv("pairs.csv", "follower,followee", rows), *options).rows
    assert [row["status"] for row in scored] == ["linked", "ok", "self", "unknown"]
    swapped = write_csv("swapped.csv", "followee,follower", [row[::-1] for row in rows])
    assert cli("score", swapped, *options).rows == scored


def test_user_and_item_with_same_id_form_valid_pair(cli, get_registry_options):
    rows = [RATINGS[0], SAME_ID_NON_EDGE, ("1", "60")]
    pairs = write_csv("pairs.csv", "userId,movieId", rows)
    scored = cli("score", pairs, *get_registry_options("bipartite")).rows
    assert [row["status"] for row in scored] == ["linked", "ok", "unknown"]


def test_disjoint_sides_accept_pairs_in_either_order(cli, get_registry_options):
    user, item = f"u{SAME_ID_NON_EDGE[0]}", f"m{SAME_ID_NON_EDGE[1]}"
    pairs = write_csv("pairs.csv", "source,target", [(user, item), (item, user), ("u1", "u2")])
    graph = write_csv("named.csv", "source,target", PREFIXED_RATINGS)
    options = get_registry_options("bipartite")
    forward, backward, same_side = cli("score", pairs, "--graph", graph, *options).rows
    assert (forward["status"], forward["score"]) == ("ok", backward["score"])
    assert (same_side["status"], float(same_side["score"])) == ("same_side", 0)
    similarities = cli("similarity", pairs, "--dataset", graph, "--metric", "cn").rows
    assert [row["status"] for row in similarities] == ["ok", "ok", "same_side"]
    rated_items = [
        {item for user, item in PREFIXED_RATINGS if user == name} for name in ("u1", "u2")
    ]
    assert float(similarities[2]["cn"]) == len(rated_items[0] & rated_items[1])


def test_recommendations_are_non_edges_of_graph_kind(cli, get_registry_options):
    def get_recommended_pairs(kind, *options):
        rows = cli("recommend", "--top", 5, *options, *get_registry_options(kind)).rows
        return {(row["source"], row["target"]) for row in rows}

    follows = get_recommended_pairs("directed")
    assert not follows & {*FOLLOWS}
    assert follows & {edge[::-1] for edge in FOLLOWS}
    to_users = get_recommended_pairs("bipartite")
    to_items = get_recommended_pairs("bipartite", "--side", "target")
    assert (len(to_users), len(to_items)) == (60 * 5, 40 * 5)
    assert not {*RATINGS} & (to_users | {pair[::-1] for pair in to_items})
    directed_outcome = cli("recommend", "--side", "target", *get_registry_options("directed"))
    assert "bipartite" in directed_outcome.error


@pytest.mark.parametrize("kind", GRAPHS)
def test_explain_matches_score_and_writes_image(cli, get_registry_options, kind):
    options = get_registry_options(kind)
    explanation = cli("explain", *NON_EDGES[kind], "-o", "why.png", "--json", *options).json
    pairs = write_csv("pair.csv", "source,target", [NON_EDGES[kind]])
    [row] = cli("score", pairs, *options).rows
    assert explanation["score"] == pytest.approx(float(row["score"]), abs=1e-5)
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", GRAPHS)
def test_kind_option_applies_to_generic_edge_list(cli, kind):
    rows = GRAPHS[kind][1]
    graph = ["--dataset", write_csv("graph.csv", "source,target", rows), "--kind", kind]
    inspection = cli("inspect", *graph, "--json").json
    assert (inspection["kind"], inspection["edges"]) == (kind, len(rows))
    if kind == "directed":
        assert inspection["reciprocity"] == pytest.approx(nx.reciprocity(nx.DiGraph(rows)))
    else:
        assert inspection["sides"] == {"source": 60, "target": 40}
    assert ("reciprocity" in cli("inspect", *graph).stdout) == (kind == "directed")

    pairs = write_csv("pairs.csv", "source,target,label", [(*rows[0], 1), (*NON_EDGES[kind], 0)])
    similarities = cli("similarity", pairs, *graph, "--metric", "popularity").rows
    assert [row["status"] for row in similarities] == ["linked", "ok"]
    in_degree = sum(target == NON_EDGES[kind][1] for _, target in rows)
    assert float(similarities[1]["popularity"]) == in_degree
    methods = ["--method", ",".join(BASELINES[kind]), "--json"]
    assert cli("evaluate", *graph, *methods).json["results"][BASELINES[kind][-1]]["auc"] > 0.7
    [split] = cli("evaluate", *graph, *methods, "--test", pairs).json["splits"]
    assert (split["visible_links"], split["test_non_links"]) == (len(rows) - 1, 1)


def test_ambiguous_or_invalid_kind_error_names_flag(cli):
    graph = write_csv("graph.csv", "pupil,lesson", [(1, 1), (1, 2), (2, 3)])
    assert "--kind bipartite" in cli("train", "--dataset", graph).error
    assert "--kind must be" in cli("inspect", "--dataset", graph, "--kind", "mixed").error


@pytest.mark.parametrize("kind", GRAPHS)
def test_replacement_graph_is_read_as_kind_of_version(cli, get_registry_options, kind):
    generic_file = write_csv("generic.csv", "source,target", GRAPHS[kind][1])
    options = get_registry_options(kind)
    expected_rows = cli("recommend", *options).rows
    assert cli("recommend", "--graph", generic_file, *options).rows == expected_rows
    model = rpdlc.load_model(registry=options[1])
    assert model.on(GRAPHS[kind][1]).graph.fingerprint == model.graph.fingerprint
    with pytest.raises(rpdlc.InputError, match=f"v1 is for {kind} graphs, not undirected"):
        model.on(rpdlc.load_graph("lesmis"))


def test_cluster_keeps_bipartite_sides_separate(cli, get_registry_options):
    items, users = np.indices((40, 60)).reshape(2, -1) + 1
    pq.write_table(pa.table({"movieId": items, "userId": users}), "pairs.parquet")
    options = get_registry_options("bipartite")
    with start_loopback_cluster(1) as cluster:
        job_options = ["--scheduler", cluster.scheduler_address, "-o", "out"]
        assert cli("score", "pairs.parquet", *job_options, *options).status == 0
    expected = rpdlc.load_model(registry=options[1]).score(np.column_stack([users, items]))
    assert pq.read_table("out")["score"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert np.count_nonzero(expected == 1) == len(RATINGS)
