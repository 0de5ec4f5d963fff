"""Parsing of ids, weights and times in the formats that other tools export."""

import io
import re
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.graph.edge_list import EdgeList, build_graph
from rpdlc.domain.graph.ids import NodeIds


@pytest.mark.parametrize(
    ("rows", "expected_ids"),
    [
        ("1;2.0\n2;3.0\n", ["1", "2", "3"]),
        ("1;2,00\n2,0;007\n7;1\n", ["007", "1", "2", "7"]),
        ("1e+05;2\n100000;3\n", ["100000", "2", "3"]),
        ("1.5;2.0\n2.0;2\n", ["1.5", "2", "2.0"]),
        ("2.0;ann\n2;2.0\nann;bob\n", ["2", "2.0", "ann", "bob"]),
        ("Zoe\u0308;a\u00a0b\nZoë\u200b;a b\u202f\n", ["Zoë", "a b"]),
        ("1e5;12E3\n", ["12E3", "1e5"]),
    ],
)
def test_equivalent_id_spellings_give_one_node(read, rows, expected_ids):
    assert read("source;target\n" + rows).ids.text.to_pylist() == expected_ids


def test_default_savetxt_format_gives_integer_ids(read):
    content = io.BytesIO()
    np.savetxt(content, [[0, 12], [12, 123456789]])
    assert read(content.getvalue()).ids.text.to_pylist() == ["0", "12", "123456789"]


@pytest.mark.parametrize(
    "cell", ["NA", "NaN", "null", "#N/A", "\\N", "1.23457e+06", "1,2E+17", "1234567890123456768.0"]
)
def test_missing_or_rounded_numeric_id_is_rejected_with_line_number(read, cell):
    with pytest.raises(rpdlc.InputError, match=f"line 4: {re.escape(repr(cell))}"):
        read(f"source;target\n1;2\n\n2;{cell}\n3;1\n")


def test_zero_filled_long_ids_are_rejected(read):
    ids = [f"12345678901234{digit}0000" for digit in "123"]
    with pytest.raises(rpdlc.InputError, match=r"line 1.*rounded"):
        read("".join(f"{a},{b}\n" for a, b in zip(ids, ids[1:] + ids[:1], strict=True)))


def test_pair_ids_match_normalized_and_unnormalized_graph_ids():
    pairs = [("Zoe\u0308", "2.0")]
    assert rpdlc.similarity([("Zoë", "m"), ("m", "2")], pairs, "cn")["cn"].to_pylist() == [1]
    stored_edges = EdgeList("old", pa.array(["Zoe\u0308", "2.0", "2"]), pa.array(["m", "m", "Zoë"]))
    assert rpdlc.similarity(build_graph(stored_edges), pairs, "cn")["cn"].to_pylist() == [1]


@pytest.mark.parametrize("extra_id", ["5", "007", "x", "999999999", "12345678901"])
def test_many_numeric_ids_are_sorted_lexicographically(extra_id):
    names = [*map(str, np.random.default_rng(0).integers(0, 50_000, 70_000)), extra_id]
    ids, [nodes] = NodeIds.from_columns([pa.array(names)])
    assert ids.text.to_pylist() == sorted(set(names))
    assert ids.take(nodes).to_pylist() == names


@pytest.mark.parametrize(
    ("column", "expected_ids"),
    [
        (pa.array([b"ann", b"\xff\x00"]), ["ann", "ff00"]),
        (pa.array([Decimal(0), Decimal(1000)], pa.decimal128(38, 10)), ["0", "1000"]),
        (
            pa.array([UUID(int=n).bytes for n in (1, 2)], pa.uuid()),
            [str(UUID(int=n)) for n in (1, 2)],
        ),
    ],
)
def test_binary_and_decimal_ids_are_converted_to_text(column, expected_ids):
    graph = rpdlc.load_graph(pa.table({"source": column[:1], "target": column[1:]}))
    assert graph.ids.text.to_pylist() == expected_ids


def read_times(read, cells, **options):
    rows = "".join(f"a{row};b;{cell}\n" for row, cell in enumerate(cells))
    return read("source;target;when\n" + rows, time="when", **options).times.tolist()


TIME_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d %I:%M:%S %p",
    "%Y-%m-%d %I:%M:%S%p UTC",
    "%d/%m/%Y %H:%M:%S",
    "%d.%m.%Y, %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%m-%d-%Y %H:%M:%S +0000",
]


@given(
    timestamps=st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2090, 1, 1)), max_size=6),
    time_format=st.sampled_from(TIME_FORMATS),
)
def test_day_above_12_determines_date_order(read, timestamps, time_format):
    timestamps = [
        timestamp.replace(microsecond=0, tzinfo=UTC)
        for timestamp in [*timestamps, datetime(2024, 1, 13, 12)]
    ]
    cells = [timestamp.strftime(time_format) for timestamp in timestamps]
    assert read_times(read, cells) == [timestamp.timestamp() for timestamp in timestamps]


def test_utc_offset_is_optional(read):
    cells = ["1970-01-02", "1970-01-01T02:00:00+01:00", "1970-01-01 00:01", "1970-01-01 1:00 -0100"]
    assert read_times(read, cells) == [86400, 3600, 60, 7200]
    assert read_times(read, ["1/13/1970", "1/2/1970 12:00 AM"]) == [12 * 86400, 86400]


@pytest.mark.parametrize(
    "cell",
    ["2024-03-01 02:00 PST", "2024-03-01 14:00 PM", "2024-02-30", "1/13/24", "17", "", "1/13/2024"],
)
def test_ambiguous_or_invalid_time_is_rejected_with_line_number(read, cell):
    with pytest.raises(rpdlc.InputError, match=r"line [23]"):
        read_times(read, ["31/01/2024", cell])


def test_time_format_resolves_ambiguous_dates(read):
    with pytest.raises(rpdlc.InputError, match="`time_format='%d/%m/%Y %I:%M %p'` or"):
        read_times(read, ["02/01/1970 1:00 PM"])
    assert read_times(read, ["02/01/1970 1:00 PM"], time_format="%d/%m/%Y %I:%M %p") == [37 * 3600]
    assert read_times(read, ["2 Jan 70 +0100"], time_format="%d %b %y %z") == [23 * 3600]
    with pytest.raises(rpdlc.InputError, match="%I and %p"):
        read_times(read, ["02/01/1970 1:00 PM"], time_format="%d/%m/%Y %H:%M %p")
    with pytest.raises(rpdlc.InputError, match="time_format"):
        read_times(read, ["31122023", "01012024"])


@pytest.mark.parametrize("cell", ["\N{MINUS SIGN}2.5", "(2.5)", "2.5-", "\uff0d\uff12.\uff15"])
def test_negative_weight_accepts_spreadsheet_notation(tmp_path, cell):
    path = tmp_path / "ratings.csv"
    path.write_text(f"source,target,rating\na,b,{cell}\nb,c,NA\nc,d,4\n")
    assert rpdlc.load_graph(path).weights.tolist() == [-2.5, 1, 4]


DATES = [f"20{year}-06-15" for year in range(10, 22)]
UNIX_TIMES = list(range(1_600_000_000, 1_600_000_012))


@pytest.mark.parametrize(
    ("cells", "placeholder"),
    [
        (DATES[:1], "9999-12-31"),
        (DATES[:1], "0001-01-01"),
        *((DATES, date) for date in ("1970-01-01", "1900-01-01", "1899-12-30", "2099-12-31")),
        (DATES, "0202-06-15"),
        *((UNIX_TIMES, value) for value in (0, -1, 253402300799, 9999999999)),
        ([1000 * value for value in UNIX_TIMES], 0),
        (list(range(20240101, 20240113)), 99991231),
        (list(range(2001, 2013)), 9999),
    ],
)
def test_placeholder_time_is_rejected_with_line_number(read, cells, placeholder):
    with pytest.raises(rpdlc.InputError, match=f"line 3: '{placeholder}' is a placeholder"):
        read_times(read, [cells[0], placeholder, *cells[1:]])


def test_placeholder_timestamp_is_rejected_with_row_number():
    times = pa.array([datetime(2024, 1, 5), datetime(9999, 12, 31)])
    with pytest.raises(rpdlc.InputError, match=r"row 2: '9999-12-31.*placeholder"):
        rpdlc.load_graph(pa.table({"source": [1, 2], "target": [2, 3], "when": times}), time="when")


@pytest.mark.parametrize(
    "cells",
    [
        [*DATES, "1965-04-02"],
        [f"{year}-01-01" for year in (1950, *range(2010, 2022))],
        list(range(0, 2 * 10**9, 10**8)),
        [0, *range(5, 20), 99],
    ],
)
def test_plausible_outliers_are_accepted(read, cells):
    assert len(read_times(read, cells)) == len(cells)


def test_mixed_unix_units_are_rejected_with_line_number(read):
    with pytest.raises(rpdlc.InputError, match=r"line 3: .* in another unit"):
        read_times(read, [UNIX_TIMES[0], 1000 * UNIX_TIMES[1], UNIX_TIMES[2]])


@pytest.mark.parametrize(
    ("time_format", "first_day"), [("%Y-%W", 8), ("%Y-%U", 14), ("%G-%V", 8), ("%Y-%V", 8)]
)
def test_week_format_keeps_week(read, time_format, first_day):
    expected = [datetime(2024, 1, first_day + days, tzinfo=UTC).timestamp() for days in (0, 7)]
    assert read_times(read, ["2024-02", "2024-03"], time_format=time_format) == expected
