"""Reader of a dense adjacency matrix that was saved as delimited text."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from rpdlc.adapters.files.formula_escaping import unescape_formulas
from rpdlc.adapters.tabular.text.blocks import DelimitedText, Row
from rpdlc.adapters.tabular.vocabulary import MISSING, is_number
from rpdlc.domain.compute.columns import build_text_column, from_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.id_normalization import normalize_unicode
from rpdlc.domain.graph.kind_detection import KindHint

_MAX_TITLE_ROWS = 5
"""The matrix must start within this many rows."""


def read_matrix(text: DelimitedText, first_rows: Sequence[Row]) -> EdgeList | None:
    """Read `text` as a square adjacency matrix, or return None if `first_rows` show it is none.

    The matrix may have row and column labels, column labels only, or no labels. Without labels,
    the ids count from 0.
    """
    rows = [row for _, row in first_rows]
    for start in range(min(_MAX_TITLE_ROWS, len(rows) - 1)):
        header, body = rows[start], rows[start + 1 :]
        size = len(body[0]) - 1
        if (
            size > 1
            and _has_matching_labels(header, [row[0] for row in body], size)
            and _are_all_numeric([row[1:] for row in body])
        ):
            return _parse_matrix(text, start + 1, header[-size:], has_row_labels=True)
        if len(header) > 2:
            if len(set(header)) == len(header) and _is_unlabeled_matrix(text, start + 1, body):
                return _parse_matrix(text, start + 1, header, has_row_labels=False)
            if _is_unlabeled_matrix(text, start, rows[start:]):
                names = [str(node) for node in range(len(header))]
                return _parse_matrix(text, start, names, has_row_labels=False)
        if is_number(header[0]):
            break
    return None


def reject_transposed(name: str, first_rows: Sequence[Row]) -> None:
    """Raise if `first_rows` have one column per edge, like PyTorch Geometric's `edge_index`."""
    if not 2 <= len(first_rows) <= 3:
        return
    for (_, sources), (_, targets) in pairwise(first_rows):
        non_loop_sources = {
            source for source, target in zip(sources, targets, strict=False) if source != target
        }
        common_ids = non_loop_sources & {*targets}
        if len(sources) == len(targets) > 4 and 2 * len(common_ids) > max(len({*sources}), 4):
            raise InputError(
                f"{name} has {len(first_rows)} rows of {len(sources)} cells, like an edge list "
                "with one link in each column: transpose it, to one link a row"
            )


def _has_matching_labels(header: list[str], row_labels: list[str], size: int) -> bool:
    """Return whether `header` has `size` distinct labels that include the distinct `row_labels`."""
    column_labels = header[-size:]
    if len(header) not in (size, size + 1) or len(set(column_labels)) != size:
        return False
    # In an edge list with integer ids, the first row may match the first column by chance.
    if len(header) == size + 1 and is_number(header[0]):
        return False
    return len(set(row_labels)) == len(row_labels) > 1 and set(row_labels) <= set(column_labels)


def _are_all_numeric(rows: Sequence[Sequence[str]]) -> bool:
    return all(is_number(cell) or cell.lower() in MISSING for row in rows for cell in row)


def _is_unlabeled_matrix(text: DelimitedText, start: int, rows: list[list[str]]) -> bool:
    """Return whether `text` is a square matrix from row `start` on, of which `rows` are the first.

    The shape alone would also fit three weighted edges, so the matrix must be binary, have a zero
    diagonal, or be symmetric.
    """
    size = len(rows[0])
    if size < max(3, len(rows)) or any(len(row) != size for row in rows):
        return False
    if not _are_all_numeric(rows):
        return False
    values = np.array([_parse_row(row) for row in rows])
    submatrix = values[:, : len(values)]
    has_adjacency_values = (
        np.isin(values, (0, 1)).all()
        or not submatrix.diagonal().any()
        or (size > 4 and np.array_equal(submatrix, submatrix.T))
    )
    if not has_adjacency_values:
        return False
    return len([*islice(text.iterate_rows(), start, start + size + 1)]) == size


def _parse_row(cells: Sequence[str]) -> list[float]:
    """Parse `cells` as numbers, with either decimal separator. A missing value is 0."""
    return [
        0 if cell == "0" or cell.lower() in MISSING else float(cell.replace(",", "."))
        for cell in cells
    ]


def _parse_matrix(
    text: DelimitedText, start: int, names: list[str], has_row_labels: bool
) -> EdgeList:
    """Return an edge for each nonzero entry from row `start` on. `names` label the columns."""
    unread_nodes = {name: node for node, name in enumerate(names)}
    sources, targets, weights = [], [], []
    for row_index, (line, row) in enumerate(islice(text.iterate_rows(), start, None)):
        try:
            source = unread_nodes.pop(row[0] if has_row_labels else names[row_index])
            values = np.array(_parse_row(row[1:] if has_row_labels else row)).reshape(len(names))
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{text.source.name}, line {line}: expected a matrix row with an unused column "
                f"name and {len(names)} numbers, got {', '.join(row)[:60]!r}"
            ) from error
        neighbors = np.flatnonzero(values)
        sources.append(np.full(len(neighbors), source))
        targets.append(neighbors)
        weights.append(values[neighbors])
    if unread_nodes:
        raise InputError(
            f"{text.source.name}: the matrix has no row for {next(iter(unread_nodes))!r}"
        )
    ids = normalize_unicode(unescape_formulas(build_text_column(names)))
    return EdgeList(
        text.source.name,
        ids.take(from_numpy(np.concatenate(sources))),
        ids.take(from_numpy(np.concatenate(targets))),
        np.concatenate(weights),
        notes=("read as an adjacency matrix",),
        source_nodes=ids,
        target_nodes=ids,
        kind_hint=KindHint.DIRECTED,
    )
