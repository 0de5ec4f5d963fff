"""Selection of the key of a pandas frame with a row per node: its index, or one of its columns."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.data_frames import (
    convert_columns,
    convert_frame,
    get_index_columns,
    has_labeled_index,
)
from rpdlc.adapters.tabular.object_columns import convert_column
from rpdlc.adapters.tabular.table import SAMPLE_ROWS
from rpdlc.domain.compute.columns import Column, to_float64
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds


def convert_keyed_frame(
    frame: Any,
    name: str,
    ids: NodeIds,
    *,
    attribute_names: Collection[str] = (),
    allows_duplicates: bool = False,
    describes_graph: bool = False,
) -> pa.Table:
    """Return `frame` as a table, with its index as the first column if that holds the node ids.

    Parameters
    ----------
    frame : pandas.DataFrame
    name : str
        The frame's name in error messages.
    ids : NodeIds
        The graph's ids.
    attribute_names : collection of str
        The graph's attributes. A column with such a name is not the key.
    allows_duplicates : bool
        Whether the key may repeat, as in a list of ids.
    describes_graph : bool
        Whether the rows are for the graph's nodes. Otherwise all of them may be new nodes.

    Raises
    ------
    InputError
        If an unnamed integer index and a column could each be the key.
    """
    if vocabulary.find_node_id_column([*map(str, frame.columns)]) is not None:
        return convert_frame(frame, name, index_last=True)
    if not has_labeled_index(frame):
        table = convert_frame(frame, name)
        sample = table[:SAMPLE_ROWS]
        candidates = {
            key: column
            for key, column in zip(sample.column_names, sample.columns, strict=True)
            if key not in attribute_names and _can_be_key(column)
        }
        if not _is_index_key(frame, name, ids, candidates, allows_duplicates, describes_graph):
            return table
    return convert_columns([*get_index_columns(frame, "id").items(), *frame.items()], name)


def _can_be_key(column: Column) -> bool:
    """Return whether `column` has scalars that are neither booleans nor fractions."""
    if pa.types.is_floating(column.type):
        values = to_float64(column)
        return bool((values == np.floor(values)).all())
    return not (pa.types.is_nested(column.type) or pa.types.is_boolean(column.type))


def _is_index_key(
    frame: Any,
    name: str,
    ids: NodeIds,
    candidates: dict[str, Column],
    allows_duplicates: bool,
    describes_graph: bool,
) -> bool:
    """Return whether the key is the unnamed integer index, and not one of the `candidates`.

    Such an index may be just row numbers, so each is compared by its number of matches in `ids`.
    """

    def count_matches(text: Column) -> int:
        return int(np.count_nonzero(ids.find(text) != UNKNOWN))

    if frame.empty:
        return bool(frame.columns.empty)
    index_text = cells.as_trimmed_text(convert_column(frame.index[:SAMPLE_ROWS], name))
    index_matches = count_matches(index_text)
    if not index_matches and not vocabulary.is_number(ids[0]):
        return False
    column_matches = {}
    for key, column in candidates.items():
        text = cells.as_trimmed_text(column)
        matches = count_matches(text)
        may_be_new_ids = not describes_graph and vocabulary.is_number(text[0].as_py())
        has_id_name = vocabulary.is_entity_name(key) or bool(re.fullmatch(r"(?i)\wid", key))
        # A list of ids is often one column of a pair table, such as `target`.
        has_id_name = has_id_name or (allows_duplicates and vocabulary.is_common_column_name(key))
        if has_id_name and (matches or may_be_new_ids):
            return False
        if text.to_pylist() == index_text.to_pylist():
            return False
        if allows_duplicates or len(text.unique()) == len(text):
            column_matches[key] = matches
    if not column_matches:
        return True
    best_column = max(column_matches, key=column_matches.__getitem__)
    margin = index_matches - column_matches[best_column]
    is_default_index = np.array_equal(frame.index, np.arange(len(frame)))
    if margin < 0 or (is_default_index and (margin == 0 or not describes_graph)):
        return False
    covers_graph = index_matches == len(index_text) and len(frame) == len(ids)
    if (covers_graph and margin > 0) or (describes_graph and margin > column_matches[best_column]):
        return True
    raise InputError(
        f"{name}: the node ids could be the DataFrame's unnamed index or its column "
        f"{best_column!r}; pass frame.rename_axis('id') or frame.set_index({best_column!r})"
    )
