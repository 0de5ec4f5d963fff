"""The schema of an edge table, which a version stores to read later rows the same way."""

from typing import Literal

import attrs

type TimeType = Literal["dates", "numbers"]


@attrs.frozen(kw_only=True)
class TableSchema:
    """How an edge table was read. `GraphSummary.columns` names its ids, weights and times.

    Attributes
    ----------
    names : tuple of str
        All its columns. Those of a table without a header are column1, column2 and so on.
    endpoints : tuple of str
        The columns of the source ids and of the target ids.
    label : str or None
        The column in which 0 means a non-edge.
    ignored : tuple of str
        The columns that were not read.
    time_type : {"dates", "numbers"} or None
    has_unit_weights : bool
        Whether every weight was 1, so that a later 0 means a non-edge.
    """

    names: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()
    label: str | None = None
    ignored: tuple[str, ...] = ()
    time_type: TimeType | None = None
    has_unit_weights: bool = False
