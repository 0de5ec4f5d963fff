"""DuckDB connections that never access the network or spill to the working directory."""

from pathlib import Path

import duckdb


def connect(
    database: Path | str = ":memory:", read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    """Open `database` with extension loading, spilling and the progress bar disabled."""
    connection = duckdb.connect(
        str(database),
        read_only=read_only,
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        },
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string literal. A bound parameter would make DuckDB import pandas."""
    return "'" + text.replace("'", "''") + "'"
