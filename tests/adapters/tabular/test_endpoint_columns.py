"""Endpoint detection in edge and pair tables: the correct columns, or an ambiguity error."""

import random
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rpdlc
from tests.graphs import build_edge_set, get_edge_id_set

COLUMN_NAMES = [
    "source",
    "target",
    "from",
    "to",
    "id",
    "user",
    "friend",
    "weight",
    "time",
    "year",
    "node1",
    "node2",
    "user_id",
    "index",
    "foo",
]
ID_FORMATTERS = [str, lambda node: str(node + 1), lambda node: str(1000 + 7 * node), "p{}x".format]
DISTRACTOR_GENERATORS = {
    "key": lambda rng, row_count: range(1, row_count + 1),
    "row": lambda rng, row_count: range(row_count),
    "code": lambda rng, row_count: rng.sample(range(3 * row_count), row_count),
    "year": lambda rng, row_count: rng.choices(range(2001, 2012), k=row_count),
    "grade": lambda rng, row_count: rng.choices(range(1, rng.choice([4, 6, 11])), k=row_count),
    "channel": lambda rng, row_count: rng.choices(["web", "app", "mail"], k=row_count),
    "time": lambda rng, row_count: sorted(rng.sample(range(16 * 10**8, 17 * 10**8), row_count)),
    "step": lambda rng, row_count: [20 * (row // 2) for row in range(row_count)],
    "date": lambda rng, row_count: [f"2024-03-{rng.randint(1, 28):02}" for _ in range(row_count)],
    "share": lambda rng, row_count: [round(rng.random(), 2) for _ in range(row_count)],
}


@st.composite
def edge_tables(draw, has_clear_header=False):
    """Generate the edges of a random graph, and a CSV text of them with distractor columns."""
    rng = random.Random(draw(st.integers(0, 10**6)))
    format_id = draw(st.sampled_from(ID_FORMATTERS))
    ids = [format_id(node) for node in range(draw(st.integers(12, 40)))]
    edges = [rng.sample(pair, 2) for pair in rng.sample([*combinations(ids, 2)], len(ids) * 5 // 2)]
    if draw(st.booleans()):
        edges.sort()
    distractor_names = draw(
        st.lists(
            st.sampled_from([*DISTRACTOR_GENERATORS]),
            min_size=0 if has_clear_header else 1,
            max_size=4,
            unique=has_clear_header,
        )
    )
    distractors = [DISTRACTOR_GENERATORS[name](rng, len(edges)) for name in distractor_names]
    columns = [*zip(*edges, strict=True), *distractors]
    order = draw(st.permutations(range(len(columns))))
    if has_clear_header:
        endpoint_names = draw(
            st.sampled_from([("source", "target"), ("from_id", "to_id"), ("user1", "user2")])
        )
        header = [[*endpoint_names, *distractor_names][column] for column in order]
    else:
        headers = st.permutations(COLUMN_NAMES).map(lambda names: names[: len(order)])
        header = draw(st.none() | headers)
    rows = list(zip(*(columns[column] for column in order), strict=True))
    if header:
        rows.insert(0, header)
    return edges, "".join(",".join(map(str, row)) + "\n" for row in rows)


def read_as_graph(path, edges):
    try:
        return get_edge_id_set(rpdlc.load_graph(path))
    except rpdlc.InputError as error:  # unrelated names with overlapping numbers may be bipartite
        if "`kind='undirected'`" not in str(error):
            raise
    return get_edge_id_set(rpdlc.load_graph(path, kind="undirected"))


def read_as_pairs(path, edges):
    result = rpdlc.similarity(edges, path, "cn")
    return build_edge_set(
        *zip(result["source"].to_pylist(), result["target"].to_pylist(), strict=True)
    )


@pytest.mark.parametrize("read_edges", [read_as_graph, read_as_pairs])
@settings(max_examples=3 * settings().max_examples)
@given(table=edge_tables())
def test_misleading_header_gives_correct_edges_or_ambiguity_error(tmp_path, read_edges, table):
    edges, text = table
    path = tmp_path / "export.csv"
    path.write_text(text)
    try:
        result = read_edges(path, edges)
    except rpdlc.InputError as error:
        result = str(error)
    expected_hints = ("Name them with", "name its two ends")
    assert result == build_edge_set(*edges) or any(hint in result for hint in expected_hints)


@pytest.mark.parametrize("read_edges", [read_as_graph, read_as_pairs])
@given(table=edge_tables(has_clear_header=True))
def test_clear_header_gives_correct_edges(tmp_path, read_edges, table):
    edges, text = table
    path = tmp_path / "export.csv"
    path.write_text(text)
    assert read_edges(path, edges) == build_edge_set(*edges)


def test_large_table_is_sampled_from_all_rows(read):
    rng = random.Random(0)
    edges = sorted({(rng.randrange(10**5), rng.randrange(10**5, 2 * 10**5)) for _ in range(10**5)})
    edges += [(target, source + 1) for source, target in edges]
    text = "".join(
        f"{row} {source} {row % 5} {target}\n" for row, (source, target) in enumerate(edges)
    )
    assert "ids from column 2 and column 4" in str(read(text).report)


RING = [(node, (node + 1) % 50) for node in range(50)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n,a,b\n1,30,7\n2,9,41\n3,22,15\n", ["30", "7"]),
        ("1,30,7\n2,9,41\n3,22,15\n", ["30", "7"]),
        ("30,7,1\n9,41,0\n", ["30", "7"]),
        ("user,candidate,rank\n7,20,1\n7,45,2\n7,31,3\n", ["7", "20"]),
        ("note,to,from\nx,30,7\n", ["7", "30"]),
        ("source,target,label\n3,new,1\n4,other,0\n", ["3", "new"]),
    ],
)
def test_pair_file_uses_columns_with_graph_ids(tmp_path, text, expected):
    (tmp_path / "pairs").write_text(text)
    first_row = rpdlc.similarity(RING, tmp_path / "pairs", "cn").to_pylist()[0]
    assert [first_row["source"], first_row["target"]] == expected


def test_pair_file_summary_reports_columns_and_comment_count(cli):
    Path("graph.csv").write_text('source,target\nann,bob\n"# 1 fan",bob\n')
    Path("pairs.csv").write_text("n,one,other\n1,ann,bob\n# 2,ann,bob\n")
    result = cli("similarity", "--dataset", "graph.csv", "pairs.csv", "--metric", "cn")
    assert "1 comment line skipped; header n, one, other; ids from one and other" in result.stderr
    Path("pairs.csv").write_text("source,target\nann,bob\n# 1 fan,ann\n")
    assert rpdlc.similarity("graph.csv", "pairs.csv", "cn")["cn"].to_pylist() == [0, 1]


def test_published_test_files_need_no_options(datasets):
    for graph_path, pairs_path in [
        ("attributes/citeseer/heart-train.csv.gz", "attributes/citeseer/heart-valid-hard.csv.gz"),
        ("attributes/citeseer/cold-train.csv.gz", "attributes/citeseer/cold-test.csv.gz"),
        ("splits/usair/graph.mtx", "splits/usair/test-01.csv"),
    ]:
        result = rpdlc.similarity(datasets / graph_path, datasets / pairs_path, "cn")
        assert result.column_names[-1] in ("label", "positive_row")


EXPECTED_EDGES = build_edge_set(("ann", "bob"), ("ann", "cy"), ("bob", "cy"), ("cy", "dee"))


@pytest.mark.parametrize(
    "text",
    [
        "ann bob cy\nbob cy\ncy dee\ndee\n",
        "ann: bob cy\nbob: cy\ncy: dee ann\n",
        "name,age,friend1,friend2\nann,31,bob,cy\nbob,40,cy,\ncy,35,dee,\n",
        "from,to,cc\nann,bob,cy\nbob,cy,\ncy,dee,\n",
        'sent,from,to\n1,ann,"bob, cy"\n2,bob,cy\n3,cy,dee\n',
        "from,to\nann,bob|cy\nbob,cy\ncy,dee\n",
        "from\tto\nann\tbob cy\nbob\tcy\ncy\tdee\n",
        "from\tto\nann\t['bob', 'cy']\nbob\t['cy']\ncy\t['dee']\ndee\t[]\n",
        '{"id": "ann", "knows": ["bob", "cy"]}\n{"id": "cy", "knows": ["bob", "dee"]}\n',
    ],
)
def test_multiple_neighbors_are_rejected_with_working_hint(read, text):
    with pytest.raises(rpdlc.InputError, match="adjacency_list=True") as error:
        read(text)
    hints = dict(part.split("=") for part in str(error.value).split("`")[1::2])
    columns = {key: hints[key].strip("'") for key in ("source", "target") if key in hints}
    assert get_edge_id_set(read(text, adjacency_list=True, **columns)) == EXPECTED_EDGES


@pytest.mark.parametrize(
    "text",
    [
        "id,f1,f2\n"
        + "".join(f"{n},{(n + 1) % 9},{(n * n + 2) % 9}\n" for n in (0, 1, 3, 4, 5, 6, 7, 2, 8)),
        "1 2 3\n2 3\n3 4\n",
    ],
)
def test_numeric_neighbors_are_not_read_as_weights(read, text):
    with pytest.raises(rpdlc.InputError, match="adjacency_list=True"):
        read(text)


def test_label_option_enables_or_disables_label_column(read, cli):
    text = "source,target,label\na,b,1\n" + "".join(f"b,c{n},0\n" for n in range(9))
    with pytest.raises(rpdlc.InputError, match="9 of 10 rows"):
        read(text)
    assert [read(text, label=label).edge_count for label in (True, False)] == [1, 10]
    assert "--label if so, or --no-label" in cli("inspect", "--dataset", "graph").stderr
    assert "10 links" in cli("inspect", "--dataset", "graph", "--no-label").stderr
