"""Detection of a text file's delimiter and formatting from its first lines."""

import csv
import re
from collections.abc import Callable
from statistics import mode

import attrs

from rpdlc.adapters.tabular import vocabulary
from rpdlc.domain import limits
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions

SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""
WIDE_SPACES = "  "
"""The delimiter of aligned columns whose cells contain single spaces: two spaces or more."""
COMMENT_PATTERN = r"[#%]+(?: [^\r\n]*)?(?![^\r\n])"
HORIZONTAL_RULE_PATTERN = r"[+|:,;\t ]*+[-=]{2}[-=+|:,;\t ]*+(?![^\r\n])"
"""The line that a database shell or a Markdown table prints below the header."""

_DELIMITERS_BY_NAME = {
    "tab": "\t",
    "\\t": "\t",
    "space": SPACES,
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_CANDIDATE_DELIMITERS = ("\t", ";", "|", ",", "::", SPACES, WIDE_SPACES)
"""Of candidates with equal scores, the first is selected."""
_MAX_SAMPLE_LINES = 500
_SAMPLED_NODE_ROWS = 20

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.MAX_LINE_CHARACTERS))


@attrs.frozen
class Dialect:
    """The delimiter and the formatting conventions of a text file."""

    delimiter: str
    is_numeric: bool = False
    """Whether the body has only numbers, so that any line starting with # or % is a comment."""
    has_horizontal_rules: bool = False
    has_dicts: bool = False
    """Whether each row ends with a Python dict, as networkx writes it."""
    is_padded: bool = False
    """Whether a space that belongs to no cell follows every delimiter."""

    @property
    def separator(self) -> str:
        """The single character that represents `delimiter` for a CSV reader."""
        return self.delimiter if len(self.delimiter) == 1 else "\x1f"

    def split_lines(self, lines: list[str]) -> list[list[str]]:
        """Return the trimmed cells of a few `lines`, which must not contain line breaks."""
        whitespace_pattern = {SPACES: r"[ \t]+", WIDE_SPACES: "  +"}.get(self.delimiter)
        pattern = re.compile(whitespace_pattern or re.escape(self.delimiter))
        lines = [pattern.sub(self.separator, line.strip(" ")) for line in lines]
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]


def detect_dialect(
    head: str, options: ReadOptions, is_node_id: Callable[[str], bool] | None = None
) -> Dialect:
    """Return the dialect of the file that starts with `head`.

    `is_node_id` is passed only for a node table, and tests whether a cell is an id of the graph.
    """
    sample = re.split("\r\n?|\n", head, maxsplit=_MAX_SAMPLE_LINES)[:_MAX_SAMPLE_LINES]
    nonempty_lines = [line for line in sample if line.strip()]
    skipped_pattern = f"{COMMENT_PATTERN}|{HORIZONTAL_RULE_PATTERN}"
    lines = [line for line in nonempty_lines if not re.match(skipped_pattern, line)]
    data_lines = [line for line in lines if line[0] not in "#%"]
    body = data_lines[min(3, len(data_lines) // 2) :]  # skip any title and header
    has_dicts = bool(data_lines) and all(
        re.fullmatch(r"\S+ \S+ \{.*\}\s*", line) for line in data_lines
    )
    if options.delimiter is not None:
        delimiter = _parse_delimiter(options.delimiter, options.format_argument("delimiter"))
    elif is_node_id is not None:
        delimiter = max(
            _CANDIDATE_DELIMITERS,
            key=lambda candidate: (
                _score_node_delimiter(candidate, lines, is_node_id),
                _score_delimiter(candidate, lines),
            ),
        )
    elif has_dicts:
        delimiter = SPACES
    else:
        delimiter = max(
            _CANDIDATE_DELIMITERS, key=lambda candidate: _score_delimiter(candidate, lines)
        )
    return Dialect(
        delimiter,
        is_numeric=bool(body) and all(re.fullmatch(r"[-+\d\s.,;:|eE]+", line) for line in body),
        has_horizontal_rules=any(
            re.match(HORIZONTAL_RULE_PATTERN, line) for line in nonempty_lines[:20]
        ),
        has_dicts=has_dicts and delimiter == SPACES,
        is_padded=all(0 < line.count(delimiter) == line.count(f"{delimiter} ") for line in body),
    )


def _parse_delimiter(value: str, argument: str) -> str:
    """Return the delimiter that `value` specifies. `argument` names the option in the error."""
    delimiter = _DELIMITERS_BY_NAME.get(value.lower(), value)
    # 1 to 4 ASCII characters, except NUL, line breaks and the double quote.
    if not re.fullmatch(r"[\x01-\t\x0b\x0c\x0e-!#-\x7f]{1,4}", delimiter):
        raise InputError(
            f"{argument} takes 'tab', 'space', or characters such as ';', got {value!r}"
        )
    return delimiter


def _score_node_delimiter(
    delimiter: str, lines: list[str], is_node_id: Callable[[str], bool]
) -> tuple[int, ...]:
    """Return the evidence for `delimiter` in a node table, the strongest first.

    A separator inside list cells fails these tests: it leaves the key joined to other cells, gives
    rows more cells than the header has, and comes later in a line than the delimiter.
    """
    rows = [row for row in Dialect(delimiter).split_lines(lines) if any(row)]
    if not rows:
        return ()
    is_within_header = len(rows[0]) > 1 and not any(any(row[len(rows[0]) :]) for row in rows)
    sample = [row[0] for row in rows[-_SAMPLED_NODE_ROWS:]]
    starts_with_ids = 2 * sum(map(is_node_id, set(sample))) >= len(sample)
    position = lines[-1].find(delimiter) if is_within_header and delimiter.strip(" ") else -1
    return starts_with_ids, is_within_header, position >= 0, -position


def _score_delimiter(delimiter: str, lines: list[str]) -> tuple[bool, ...]:
    """Return the evidence for `delimiter` in `lines`, the strongest first."""
    text = "\n".join(lines)
    if delimiter not in text and not (delimiter == SPACES and "\t" in text):
        return ()
    rows = [row for row in Dialect(delimiter).split_lines(lines) if any(row)]
    compacted_rows = ([cell for cell in row if cell] for row in rows)
    split_rows = [row for row in compacted_rows if len(row) > 1]
    if not split_rows:
        return ()
    body = rows[min(3, len(rows) // 2) :]  # skip any title and header
    width = mode(map(len, reversed(rows)))
    has_endpoint_names = any(
        len(row) == width and vocabulary.find_paired_names(row) for row in rows[:5]
    )
    splits_most_rows = 2 * len(split_rows) >= len(rows)
    has_common_ids = not {row[0] for row in split_rows}.isdisjoint(row[1] for row in split_rows)
    is_numeric = vocabulary.are_all_numbers(cell for row in body for cell in row[:8])
    has_uniform_width = width > 1 and all(len(row) == width for row in body)
    return has_endpoint_names, splits_most_rows, has_common_ids or is_numeric, has_uniform_width
