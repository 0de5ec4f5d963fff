"""The format-independent interface of a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import pyarrow as pa

from rpdlc.adapters.tabular.arrow_types import normalize_table
from rpdlc.adapters.tabular.cells import RowLocator, as_trimmed_text
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count

SAMPLE_ROWS = 2000
"""The maximum number of rows in `Table.sample`."""
_MAX_LISTED_COLUMNS = 12
"""The maximum number of columns that an error message lists."""


@attrs.frozen
class Table:
    """Rows that can be read in batches, any number of times."""

    name: str
    """The name of the table in messages."""
    has_header: bool
    sample: pa.Table
    """The first rows."""
    iterate_batches: Callable[[int], Iterator[pa.Table]]
    """Yields the rows in batches of the given size, or one empty batch if there are no rows."""
    locate_row: RowLocator
    layout_notes: tuple[str, ...] = ()
    """The summary's notes on the sheet, the title rows, the header and the id columns."""
    count_comments: Callable[[], int] = lambda: 0

    @property
    def names(self) -> list[str]:
        """The column names, which are generated if there is no header."""
        return list(self.sample.column_names)

    @property
    def notes(self) -> tuple[str, ...]:
        """The summary's notes. They count comment lines only after all rows have been read."""
        if comment_count := self.count_comments():
            return (f"{format_count(comment_count, 'comment line')} skipped", *self.layout_notes)
        return self.layout_notes

    def read_all(self) -> pa.Table:
        """Return all rows as one Arrow table."""
        return pa.concat_tables(self.iterate_batches(2**22))

    def get_column_title(self, column: int) -> str:
        """Return the name of `column` for a message: its header, or else its 1-based position."""
        if self.has_header and self.names[column]:
            return self.names[column]
        return f"column {column + 1}"

    def describe_columns(self, columns: Sequence[int]) -> str:
        """Return the titles of `columns`, each with its first values, for an error message."""
        description = ", ".join(
            f"{self.get_column_title(column)} ({self._format_first_values(column)})"
            for column in columns[:_MAX_LISTED_COLUMNS]
        )
        return f"{description} and more" if len(columns) > _MAX_LISTED_COLUMNS else description

    def _format_first_values(self, column: int) -> str:
        values = [cell for cell in as_trimmed_text(self.sample[column][:50]).to_pylist() if cell]
        return ", ".join(repr(value[:24])[1:-1] for value in values[:3])

    def with_id_columns_note(self, columns: Sequence[int]) -> Table:
        """Return a copy of the table with a note that the ids come from `columns`."""
        *titles, last_title = map(self.get_column_title, columns)
        note = f"ids from {', '.join(titles)} and {last_title}"
        return attrs.evolve(self, layout_notes=(*self.layout_notes, note))

    def resolve_column(self, requested: str | int | None, argument: str) -> int | None:
        """Return the index of the `requested` column, or None if `requested` is None or False.

        It is matched as an exact name, then as a case-insensitive name, then as a 1-based position.
        Raises `InputError`, prefixed with `argument`, if nothing matches.
        """
        if requested is None or requested is False:
            return None
        key = str(requested).strip()
        for normalize in (str, str.casefold):
            names = [normalize(name.strip()) for name in self.names]
            if normalize(key) in names:
                return names.index(normalize(key))
        if key.isdecimal() and 1 <= int(key[:9]) <= len(self.names):
            return int(key) - 1
        listed_names = self.names[:_MAX_LISTED_COLUMNS]
        raise InputError(f"{argument}: {self.name} has no column {key!r}, only {listed_names}")


def generate_column_names(count: int) -> list[str]:
    """Return the names column1, column2, ... for a table without a header."""
    return [f"column{index + 1}" for index in range(count)]


def rebatch_tables(
    tables: Iterable[pa.Table], batch_size: int, schema: pa.Schema
) -> Iterator[pa.Table]:
    """Yield the rows of `tables` in zero-copy batches, or one empty batch if there are no rows."""
    pending = [pa.Table.from_batches([], schema)]
    pending_row_count = 0
    has_yielded = False
    for table in tables:
        pending.append(table)
        pending_row_count += len(table)
        while pending_row_count >= batch_size:
            rows = pa.concat_tables(pending)
            pending = [rows.slice(batch_size)]
            pending_row_count -= batch_size
            has_yielded = True
            yield rows.slice(0, batch_size)
            del rows  # release the batch before the next table is read
    if pending_row_count or not has_yielded:
        yield pa.concat_tables(pending)


def build_typed_table(
    name: str, schema: pa.Schema, iterate_chunks: Callable[[int], Iterable[pa.Table]]
) -> Table:
    """Return a `Table` for a source that has a `schema`.

    `iterate_chunks` takes a preferred row count, and yields the rows in chunks of any size.
    """
    schema = normalize_table(pa.Table.from_batches([], schema)).schema

    def iterate_batches(batch_size: int) -> Iterator[pa.Table]:
        return rebatch_tables(map(normalize_table, iterate_chunks(batch_size)), batch_size, schema)

    return Table(
        name=name,
        has_header=True,
        sample=next(iterate_batches(SAMPLE_ROWS)),
        iterate_batches=iterate_batches,
        locate_row=lambda row_index: f"{name}, row {row_index + 1}",
    )


def wrap_arrow_table(name: str, rows: pa.Table) -> Table:
    """Return a `Table` over the in-memory `rows`."""
    rows = normalize_table(rows)  # once, not for each pass over the batches
    return build_typed_table(name, rows.schema, lambda _: [rows])
