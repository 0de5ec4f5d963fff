"""Round trips of arbitrary ids through text files, and fuzzing of the readers."""

import contextlib
import csv
import gzip
import unicodedata
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.files.writers import write_table
from rpdlc.adapters.tabular.text import blocks
from tests.graphs import build_edge_set, get_edge_id_set

SAMPLE_CONTENTS = [
    path.read_bytes()
    for path in sorted((Path(__file__).parents[2] / "data" / "inputs").iterdir())
    if path.is_file()
]
SPECIAL_CHARACTER_TEXT = st.text(
    st.sampled_from(list("ab1 \t\r\n\"',;|#%=+-@\\{}é\0\ufeff")), min_size=1, max_size=6
)


def is_normalized_id(name):
    """Return whether `name` is non-empty, and unchanged by the normalization of ids."""
    categories = {unicodedata.category(character) for character in name.replace(" ", "")}
    is_nfc = unicodedata.is_normalized("NFC", name)
    return bool(name) and is_nfc and categories.isdisjoint({"Cf", "Zs"})


NORMALIZED_IDS = (
    (st.text(min_size=1) | SPECIAL_CHARACTER_TEXT).map(str.strip).filter(is_normalized_id)
)
# The two words make the columns non-numeric, so that 2.0 and NA are valid ids.
ID_LISTS = st.lists(NORMALIZED_IDS, min_size=2, max_size=6, unique=True).map(
    lambda ids: ["one", "two", *ids]
)


def build_path_edges(ids):
    return list(pairwise(ids))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet"])
@given(ids=ID_LISTS)
def test_ids_round_trip_through_write_table(tmp_path, suffix, ids):
    path = tmp_path / f"pairs{suffix}"
    write_table([pa.table({"source": ids[:-1], "target": ids[1:]})], path)
    assert get_edge_id_set(rpdlc.load_graph(path, adjacency_list=False)) == build_edge_set(
        *build_path_edges(ids)
    )


@pytest.mark.parametrize("delimiter", list(",;\t| "))
@given(
    ids=ID_LISTS.filter(lambda ids: not any(name[0] == "'" for name in ids)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_ids_round_trip_through_csv_writer(tmp_path, delimiter, ids, encoding):
    """Ids with a leading apostrophe are excluded, because it is the escape for a formula."""
    with (tmp_path / "graph").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(
            [("source", "target"), *build_path_edges(ids)]
        )
    assert get_edge_id_set(
        rpdlc.load_graph(tmp_path / "graph", adjacency_list=False)
    ) == build_edge_set(*build_path_edges(ids))


def test_quoted_cell_may_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CHARACTERS", 16)
    rows = [(f"a\r\n{number}", f"b\n\n{number}") for number in range(20)]
    with (tmp_path / "graph").open("w", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *rows])
    assert get_edge_id_set(rpdlc.load_graph(tmp_path / "graph")) == build_edge_set(*rows)


@st.composite
def corrupted_samples(draw):
    content = draw(st.sampled_from(SAMPLE_CONTENTS))
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(content)))
        content = (
            content[:offset]
            + draw(st.binary(max_size=4) | SPECIAL_CHARACTER_TEXT.map(str.encode))
            + content[offset + draw(st.integers(0, 8)) :]
        )
    return content


FILE_SIGNATURES = [
    b"",
    b"PAR1\x15",
    b"PK\x03\x04",
    b"\xff\xfe",
    b"<graphml>",
    b"graph [ ",
    b'{"nodes": [',
    b"BZh91AY&SY",
    b"\x28\xb5\x2f\xfd",
    b"*Vertices 3\n",
    b"%%MatrixMarket matrix ",
]
RANDOM_CONTENTS = st.tuples(
    st.sampled_from(FILE_SIGNATURES), st.binary() | st.text().map(str.encode)
).map(b"".join)


@pytest.mark.parametrize(
    "contents",
    [RANDOM_CONTENTS, RANDOM_CONTENTS.map(gzip.compress), corrupted_samples()],
    ids=["random", "compressed", "corrupted"],
)
@given(data=st.data())
def test_arbitrary_bytes_give_graph_or_input_error(tmp_path, contents, data):
    (tmp_path / "graph").write_bytes(data.draw(contents))
    with contextlib.suppress(rpdlc.InputError):
        assert rpdlc.load_graph(tmp_path / "graph").edge_count > 0


def test_write_table_escapes_formulas_but_not_handles_or_numbers(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "'=x"]
    literals = ["@ann", "+4479", "-5", "-1.5e-3", "'tis"]
    write_table([pa.table({"=name": formulas + literals})], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == [
        "'=name",
        *(f"'{cell}" for cell in formulas),
        *literals,
    ]
