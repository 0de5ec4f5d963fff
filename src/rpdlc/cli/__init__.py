"""The command line: Typer commands and the formatting of their output."""
