"""Loading of every file in tests/data/inputs, compared with expected.tsv."""

import csv
import re
from ast import literal_eval
from pathlib import Path

import pytest

import rpdlc
from tests.graphs import build_edge_set, get_edge_id_set

INPUT_DIRECTORY = Path(__file__).parents[2] / "data" / "inputs"
with (INPUT_DIRECTORY / "expected.tsv").open() as file:
    EXPECTED = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
UNDIRECTED_SAMPLES = [name for name, row in EXPECTED.items() if row["kind"] in ("undirected", "")]

PERSON_IDS = ["ann", "bob", "cy", "dee", "eve", "fay", "gus", "hal", "ida", "jo", "kim", "lou"]
NUMERIC_IDS = [str(number) for number in range(1, 13)]
EDGES = [(4, 6), (6, 7), (11, 12), (1, 12), (3, 9), (3, 5), (12, 10), (1, 3), (9, 8), (4, 3)]
EDGES += [(1, 11), (1, 7), (11, 10), (4, 2), (8, 7), (6, 8), (9, 10), (4, 5), (3, 2), (6, 5)]
EDGES += [(9, 7), (11, 5), (10, 8), (1, 2), (2, 12), (7, 5), (11, 9), (1, 6), (8, 2), (10, 4)]
"""The edges of every sample with 12 nodes and 30 edges, as 1-based indices into its ids."""

EXPECTED_IDS = {
    **dict.fromkeys(["snap.txt", "aligned.txt", "konect.tsv", "edges.txt.gz"], NUMERIC_IDS),
    **dict.fromkeys(["matrix.mtx", "pajek.net", "regular.adjlist", "float-ids.csv"], NUMERIC_IDS),
    **dict.fromkeys(["row-key.csv", "row-key-own-names.csv", "row-key-no-header.txt"], NUMERIC_IDS),
    **dict.fromkeys(["grade-between.csv", "neo4j-typed.csv", "id-attribute.graphml"], NUMERIC_IDS),
    **dict.fromkeys(["blank-line.net", "long-ids.gml", "relations.net"], ("ann", "bo", "cy", "di")),
    **dict.fromkeys(["latin1.gml", "windows-1252.csv"], ("Ann", "José", "Zoë")),
    "lone-first-pair.csv": [*PERSON_IDS[:5], "kai", "li"],
    "header-like-names.csv": ["u", "v", "w"],
    "gephi.csv": [f"{name}, Jr" for name in PERSON_IDS],
    "names-with-spaces.tsv": [f"{name} lee" for name in PERSON_IDS],
    "leading-zeros.csv": ["007", "07", "7"],
    "long-ids.csv": [f"123456789012345678{digit}" for digit in "123"],
    "na-names.csv": ["C#", "NA", "None", "nan", "null"],
    "accents.csv": ["José", "Zoë", "李娜"],
    "same-labels.gml": ["0", "1", "2"],
    "contacts.dat": [str(number) for number in range(1101, 1113)],
    "double-colons.dat": [str(number) for number in range(101, 113)],
    "recipients.csv": [f"{name}@example.org" for name in PERSON_IDS],
    "look-alike-ids.csv": ["José", "Bo Li", *PERSON_IDS[2:]],
    "groups.graphml": ["ann", "bo", "cy", "di", "ed", "team"],
}
"""The ids of the samples whose ids are not a prefix of `PERSON_IDS`."""
REQUIRED_OPTIONS = {
    "lone-first-pair.csv": {"header": False},
    "latin1.gml": {"encoding": "cp1252"},
    "windows-1252.csv": {"encoding": "cp1252"},
    "contacts.dat": {"source": 2, "target": 3},
    "survey.csv": {"adjacency_list": True},
    "recipients.csv": {"adjacency_list": True},
    "regular.adjlist": {"adjacency_list": True},
    "label-is-a-state.csv": {"label": False},
    "row-key-own-names.csv": {"kind": "undirected"},
}
EXPECTED_ERRORS = {
    "ragged.csv": "line 3",
    "header-only.csv": "no links",
    "edge-index.csv": "transpose",
    "rounded-ids.csv": "line 5: '1.2316E.18'.*rounded",
    "nan-among-numbers.txt": "line 21: 'nan'",
    "tuples.txt": "brackets",
    "ucinet.dl": "UCINET DL",
    "club.dot": "DOT",
    "delta-table": "Delta",
}


def get_expected_size(name):
    """Return the node count and the edge count of the sample `name`."""
    return tuple(int(EXPECTED[name][key].split()[0]) for key in ("nodes", "edges"))


def assert_error_suggests_options(error, options):
    """Assert that `error` names each of `options`, either without a value or with its value."""
    hints = re.findall(r"`(\w+)(?:=([^`]+))?`", str(error))
    for option, value in options.items():
        assert any(
            hint_option == option and (not hint_value or literal_eval(hint_value) == value)
            for hint_option, hint_value in hints
        )


@pytest.mark.parametrize("name", UNDIRECTED_SAMPLES)
def test_undirected_samples_read_as_expected(name):
    options = REQUIRED_OPTIONS.get(name, {})
    if options or name in EXPECTED_ERRORS:
        assert "refuse" in EXPECTED[name]["nodes"]
        with pytest.raises(rpdlc.InputError, match=EXPECTED_ERRORS.get(name)) as error:
            rpdlc.load_graph(INPUT_DIRECTORY / name)
        assert_error_suggests_options(error.value, options)
    if name in EXPECTED_ERRORS:
        return
    graph = rpdlc.load_graph(INPUT_DIRECTORY / name, **options)
    node_count, edge_count = get_expected_size(name)
    assert graph.kind.name == "undirected"
    ids = EXPECTED_IDS.get(name, PERSON_IDS)[:node_count]
    assert (graph.ids.text.to_pylist(), graph.edge_count) == (sorted(ids), edge_count)
    if (node_count, edge_count) == (12, 30):
        expected_edges = build_edge_set(
            *((ids[source - 1], ids[target - 1]) for source, target in EDGES)
        )
        assert get_edge_id_set(graph) == expected_edges


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in UNDIRECTED_SAMPLES])
def test_directed_and_bipartite_samples_read_as_expected(name):
    expected_kind = EXPECTED[name]["kind"]
    options = {}
    if "refuse" in EXPECTED[name]["nodes"]:
        with pytest.raises(rpdlc.InputError, match=f"`kind='{expected_kind}'`"):
            rpdlc.load_graph(INPUT_DIRECTORY / name)
        options = {"kind": expected_kind}
    summary = rpdlc.inspect(INPUT_DIRECTORY / name, **options)
    assert (summary.kind, summary.nodes, summary.edges) == (expected_kind, *get_expected_size(name))
