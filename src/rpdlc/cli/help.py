"""The Typer command class: it groups the options in `--help`, and rejects repeated file options."""

from collections import Counter, defaultdict
from typing import Any

from typer.core import TyperCommand

_SINGLE_FILE_HINTS = {
    "graph": "concatenate the files, or give the new links with --add",
    "dataset": "concatenate the files",
    "test": "concatenate the files",
    "advised": "concatenate the files",
    "among": "concatenate the files",
}
"""The error hint for each parameter whose second value would silently replace its first."""


class GroupedCommand(TyperCommand):
    """Lists each option under its `rich_help_panel`. Help is plain text: rich is slow to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write one help section per panel, starting with the arguments and ungrouped options."""
        sections = defaultdict[str, list[tuple[str, str]]](list, Arguments=[], Options=[])
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                default_title = "Arguments" if is_argument else "Options"
                title = getattr(parameter, "rich_help_panel", None) or default_title
                sections[title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args`, and fail with a usage error if a single-file option is repeated."""
        _, _, parsed_parameters = self.make_parser(ctx).parse_args([*args])
        for parameter, count in Counter(parsed_parameters).items():
            if count > 1 and (hint := _SINGLE_FILE_HINTS.get(parameter.name or "")):
                ctx.fail(f"{parameter.opts[0]} takes one file, and was given {count}: {hint}")
        return super().parse_args(ctx, args)
