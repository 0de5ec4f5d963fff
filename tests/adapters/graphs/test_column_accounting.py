"""Every column of an edge table is used, is reported as ignored, or raises an error."""

import csv
import io
import random
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rpdlc
from tests.graphs import build_edge_set, get_edge_id_set

ROW_COUNT = 40
PAIRS = [(f"n{row % 13}", f"n{(row % 13 + 1 + row // 13) % 13}") for row in range(ROW_COUNT)]
VALUE_GENERATORS = {
    "signed": lambda rng: rng.choice([-10, -1, 2, 5]),
    "signed fraction": lambda rng: round(rng.gauss(), 2),
    "sparse signed": lambda rng: rng.choice(["", "", "NA", "(3)", "4"]),
    "grade": lambda rng: rng.randint(1, 5),
    "binary": lambda rng: rng.randint(0, 1),
    "boolean": lambda rng: rng.choice(["true", "false"]),
    "constant": lambda rng: 1,
    "empty": lambda rng: "",
    "word": lambda rng: rng.choice(["web", "app", "high"]),
    "date": lambda rng: f"2024-03-{rng.randint(1, 28):02}",
    "unix time": lambda rng: rng.randrange(16 * 10**8, 17 * 10**8),
}
KNOWN_NAMES = ["weight", "Book-Rating", "rating:float", "label", "time", "type", "trust", "index"]
COLUMN_NAMES = st.sampled_from(KNOWN_NAMES) | st.from_regex(
    r"[^\W\d][\w:.()-]{0,11}", fullmatch=True
)


def format_csv(columns):
    output = io.StringIO()
    csv.writer(output).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return output.getvalue()


def format_rows(header, values):
    rows = (f"{source},{target},{value}" for (source, target), value in zip(PAIRS, values))  # noqa: B905
    return "\n".join([header, *rows])


@settings(max_examples=3 * settings().max_examples)
@given(
    extra_columns=st.dictionaries(
        COLUMN_NAMES.filter(lambda name: name not in ("source", "target")),
        st.sampled_from(list(VALUE_GENERATORS)),
        min_size=1,
        max_size=4,
    ),
    seed=st.integers(0, 1000),
    is_file=st.booleans(),
)
def test_each_column_is_used_or_reported_or_raises(read, extra_columns, seed, is_file):
    rng = random.Random(seed)
    columns = [*zip(("source", "target"), zip(*PAIRS, strict=True), strict=True)]
    columns += [
        (name, [VALUE_GENERATORS[value_type](rng) for _ in PAIRS])
        for name, value_type in extra_columns.items()
    ]
    rng.shuffle(columns)
    columns = dict(columns)
    try:
        graph = read(format_csv(columns)) if is_file else rpdlc.load_graph(pa.table(columns))
    except rpdlc.InputError as error:
        graph, message = None, str(error)
    if graph is None:
        assert re.search(r"\?.*`(weight|label|source)", message)
        return
    notes = [
        re.fullmatch(r"(ids|weights|labels) from (.*)|(ignored): (.*)", note)
        for note in graph.report.notes
    ]
    roles = {
        name: match[1] or match[3]
        for match in filter(None, notes)
        for name in re.split(", | and ", match[2] or match[4])
    }
    assert roles.keys() == columns.keys()
    for name, role in roles.items():
        has_negatives = any(re.match(r"-0*\.?0*[1-9]|\(", str(value)) for value in columns[name])
        assert not has_negatives or role == "weights"


@pytest.mark.parametrize(
    "name", ["Book-Rating", "rating:float", "starRating", "r.weight", "weight (kg)", "e.count"]
)
def test_compound_weight_name_is_read(read, name):
    assert read(format_rows(f"source,target,{name}", [-10, 2])).weights.tolist() == [-10, 2]


@pytest.mark.parametrize("name", ["operating", "source_rating", "target.count", "follower_count"])
def test_other_compound_name_is_ignored(read, name):
    graph = read(format_rows(f"source,target,{name}", [7, 2]))
    assert graph.weights is None
    assert f"ignored: {name}" in graph.report.notes


@pytest.mark.parametrize(
    ("header", "expected_kind", "expected_source"),
    [
        ("m.movieId,u.userId", "bipartite", "2"),
        ("fk_item_id,fk_user_id", "bipartite", "2"),
        ("item_uuid:token,user_uuid:token", "bipartite", "2"),
        (":END_ID(Movie),:START_ID(Person)", "bipartite", "2"),
        ("endStationId,startStationId", "directed", "2"),
        ("edge_target,edge_source", "directed", "2"),
    ],
)
def test_column_name_tokens_determine_kind_and_order(read, header, expected_kind, expected_source):
    options = {"kind": "directed"} if expected_kind == "directed" else {}
    graph = read(f"{header}\n1,2\n3,2\n", **options)
    assert graph.kind.name == expected_kind
    assert {graph.ids[node] for node in graph.edges.sources} == {expected_source}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("trust", [5, "-1e-3"]),
        ("balance", ["NA", "\N{MINUS SIGN}4"]),
        ("weight", [2, -3, "high"]),
        ("weight", [-1] * ROW_COUNT),
    ],
)
def test_ignored_negative_numbers_raise(read, name, values):
    text = format_rows(f"source,target,{name}", values)
    with pytest.raises(rpdlc.InputError, match=f"line [23]: {name} holds negative.*`weight=False`"):
        read(text)
    assert f"ignored: {name}" in read(text, weight=False).report.notes


def test_negative_column_besides_weights_requires_weight_option(read):
    text = "source,target,weight,trust\na,b,1,-5\nb,c,2,3\n"
    with pytest.raises(rpdlc.InputError, match="`weight='trust'`"):
        read(text)
    assert "ignored: trust" in read(text, weight="weight").report.notes


def test_every_key_of_networkx_dicts_is_a_column(read):
    text = "a b {'trust': -10, 'day': '2024-01-02 10:00'}\nb c {'day': '2024-01-03', 'trust': 2}\n"
    with pytest.raises(rpdlc.InputError, match="line 1: trust holds negative"):
        read(text)
    assert "ignored: day" in read(text, weight="trust").report.notes
    graph = read(text, weight="trust", time="day")
    assert graph.weights.tolist() == [-10, 2]
    assert graph.times[1] - graph.times[0] == 14 * 3600


def test_adjacency_list_reports_ignored_columns(read):
    graph = read("name,age,friend\nann,31,bob\n", adjacency_list=True, target="friend")
    assert "ignored: age" in graph.report.notes


@pytest.mark.parametrize("options", [{}, {"weight": "rating"}, {"weight": False}])
def test_zero_in_binary_weights_is_non_edge(read, options):
    text = format_rows("source,target,rating", [1, 0, 1])
    assert get_edge_id_set(read(text, **options)) == build_edge_set(PAIRS[0], PAIRS[2])
    assert read(text, label=False, **options).edge_count == 3


def test_zero_in_non_binary_weights_is_edge(read):
    assert read(format_rows("source,target,rating", [1, 0, 2])).edge_count == 3


@pytest.mark.parametrize("values", [[1, 0, 1], ["yes", "no", "yes"]])
def test_single_extra_binary_column_requires_label_option(read, values):
    text = format_rows("source,target,clicked", values)
    with pytest.raises(rpdlc.InputError, match=r"0 in clicked.*`label=True`"):
        read(text)
    assert get_edge_id_set(read(text, label=True)) == build_edge_set(PAIRS[0], PAIRS[2])
    assert "ignored: clicked" in read(text, label=False).report.notes


@pytest.mark.parametrize(
    ("rows", "expected_kind"),
    [
        ("a,b,5\nb,a,-1\n", "directed"),
        ("a,b,5\nb,a,2\nb,c,-1\n", "directed"),
        ("a,b,5\nb,a,2\nb,c,1\n", "undirected"),
        ("a,b,-5\nb,a,-5\nb,c,1\nc,b,1\n", "undirected"),
        ("a,b,5\nb,c,-1\n", "undirected"),
    ],
)
def test_signed_ratings_keep_direction_and_signs(read, rows, expected_kind):
    graph = read("source,target,rating\n" + rows)
    assert graph.kind.name == expected_kind
    assert graph.is_negative.sum() == ("-" in rows)


@pytest.mark.parametrize(
    "text",
    [
        "name,friend,age,height\nLee, Ann,bob,31,170\nLee, Cy,bob,40,180\n",
        "source,target,weight\na,b,-1,5,3\na,c,2,5,3\n",
        "source,target,note,features\na,b,1,5,3\na,c,2,5\n",
    ],
)
def test_cells_past_header_are_rejected_unless_they_form_one_list(read, text):
    with pytest.raises(rpdlc.InputError, match=r"line 2: 5 cells"):
        read(text, header=True)
