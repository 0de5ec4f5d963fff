"""A command's I/O: loading its inputs, and writing its rows to a file, a pipe or a terminal."""

import logging
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import typer

import rpdlc
from rpdlc.cli.options import Device
from rpdlc.cli.terminal import open_progress_bar, print_message, print_table
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from rpdlc.domain.ports import Progress
    from rpdlc.services.pair_batches import PairResults

_ROWS_PER_PRINTED_TABLE = 10_000


def read_graph(
    location: str,
    options: ReadOptions,
    nodes: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    no_attributes: bool = False,
    node_id: str | None = None,
) -> rpdlc.Graph:
    """Read the graph at `location` with the node tables `nodes`, and print its summary."""
    from rpdlc.api.graphs import convert_to_graph

    if attributes and no_attributes:
        raise typer.BadParameter("give --attribute or --no-attributes, not both")
    if attributes or no_attributes:
        options = attrs.evolve(options, attributes=tuple(attributes or ()))
    options = attrs.evolve(options, node_id=node_id)
    with open_progress_bar() as progress:
        progress("Reading the graph", 0, 0)
        graph = convert_to_graph(location, options, [*nodes] if nodes else None)
    print_message(graph.report)
    return graph


def load_model(
    reference: str,
    registry: str | None,
    device: Device,
    progress: Progress,
    graph: str | None = None,
    options: ReadOptions | None = None,
    added_edge_files: Sequence[str] | None = None,
    nodes: Sequence[str] | None = None,
    node_id: str | None = None,
) -> rpdlc.Model:
    """Load a version, and apply `--graph`, `--add` and `--nodes` in that order.

    `options` applies to `graph` and to `added_edge_files`, whose summaries are printed.
    """
    model = rpdlc.load_model(
        reference, registry=registry, graph=graph, graph_options=options, device=device.value,
        progress=progress,
    )  # fmt: skip
    if model.graph.report:
        print_message(model.graph.report)
    for edge_file in added_edge_files or ():
        previous_model = model
        model = model.with_links(edge_file, options=options)
        print_message(
            f"{edge_file} has no links" if model is previous_model else model.graph.report
        )
    if not nodes and node_id is None:
        return model
    return model.with_nodes([*nodes] if nodes else None, node_id=node_id)


class _MessageHandler(logging.Handler):
    """Prints each log record with `print_message`."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def print_logged_summaries() -> Iterator[None]:
    """Print what the API logs at level INFO and above, such as the summary of each input file."""
    logger = logging.getLogger("rpdlc")
    handler = _MessageHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def check_file_arguments(output: Path | None, *inputs: str | Path | None) -> None:
    """Validate a command's paths before it does any work.

    Raise `InputError` if `output` is one of `inputs` or must not be written, or if more than one
    of `inputs` is "-". None stands for an option that was not given.
    """
    from rpdlc.adapters.files.atomic import check_output

    if sum(str(location) == "-" for location in inputs) > 1:
        raise InputError("only one file can come from standard input")
    if output is None:
        return
    if output.is_file() and any(_is_same_file(output, location) for location in inputs if location):
        raise InputError(f"{output} is also an input: write to another file")
    check_output(output)


def _is_same_file(output: Path, input_location: str | Path) -> bool:
    if str(input_location) == "-":  # The shell may have redirected `output` to standard input.
        return os.path.samestat(os.fstat(sys.stdin.fileno()), output.stat())
    return Path(input_location).exists() and output.samefile(input_location)


def require_output_directory(output: Path | None) -> Path:
    """Return `output`, which is mandatory with `--scheduler`."""
    if output is None:
        raise typer.BadParameter("--scheduler needs -o, a directory that every worker can write to")
    return output


def open_progress_for_output(output: Path | None) -> AbstractContextManager[Progress]:
    """Open a progress bar that is enabled only if the rows go to a file.

    Rows that go to a pipe may be printed on the same terminal, where the bar would garble them.
    """
    writes_to_file = output is not None or (sys.stdout.seekable() and not sys.stdout.isatty())
    return open_progress_bar(is_enabled=writes_to_file)


def write_pair_results(
    results: PairResults, output: Path | None, progress: Progress, stage: str = "Scoring"
) -> str:
    """Write the rows of `results` as `write_output` does, and return a one-line summary."""
    import pyarrow as pa

    def iterate_with_progress() -> Generator[pa.Table]:
        progress(stage, 0, 0)
        for table in results.iterate_if_any_known():
            progress(f"{stage}: {results.counts.total():,} pairs done", 0, 0)
            pa.default_memory_pool().release_unused()  # Fragmentation would grow with each batch.
            yield table

    with closing(iterate_with_progress()) as tables:
        write_output(tables, output)
    return str(results)


def write_output(tables: Iterable[pa.Table], output: Path | None) -> None:
    """Write `tables` to `output`, or else to standard output: as CSV, or aligned on a terminal."""
    from rpdlc.adapters.files.writers import write_table, write_text

    if output is not None:
        write_table(tables, output)
    elif not sys.stdout.isatty():
        write_text(tables, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        for table in tables:
            _print_arrow_table(table)


def _print_arrow_table(table: pa.Table) -> None:
    import pyarrow as pa

    numeric_columns = [
        index
        for index, column_type in enumerate(table.schema.types)
        if pa.types.is_primitive(column_type)
    ]
    # An empty table has no batches, but its header is still printed.
    for batch in table.to_batches(_ROWS_PER_PRINTED_TABLE) or [table]:
        columns = (map(_format_cell, column.to_pylist()) for column in batch.columns)
        print_table(table.column_names, zip(*columns, strict=True), numeric_columns)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)
