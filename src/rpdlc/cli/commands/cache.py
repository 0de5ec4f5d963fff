"""The `cache` commands."""

import typer

from rpdlc.cli.command import register_command
from rpdlc.cli.options import AsJson
from rpdlc.cli.terminal import print_json, print_line, print_message

app = typer.Typer(help="Show or clear the feature cache.", no_args_is_help=True)


@register_command(app, "info")
def show_cache_info(as_json: AsJson = False) -> None:
    """Show the cache's directory, size and size limit."""
    from rpdlc import wiring

    cache_info = wiring.build_cache().get_info()
    if as_json:
        print_json(cache_info)
    else:
        print_line(
            f"{cache_info.folder}: {cache_info.entries} entries, "
            f"{cache_info.bytes / 1e6:,.0f} of {cache_info.cap / 1e6:,.0f} MB"
        )


@register_command(app, "clear")
def clear_cache() -> None:
    """Delete the cache's entries. No result depends on them."""
    from rpdlc import wiring

    in_use_count = wiring.build_cache().clear()
    print_message(
        "Cleared the cache" + (f"; entries in use and kept: {in_use_count}" if in_use_count else "")
    )
