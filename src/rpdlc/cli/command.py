"""Command registration, which expands each `ReadOptions` parameter into a group of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import attrs
import typer

from rpdlc.cli.help import GroupedCommand
from rpdlc.cli.stdout import suppress_closed_stdout
from rpdlc.domain.read_options import ReadOptions

_HELP_TEXTS = {
    "source": "The column of source ids, by name or position.",
    "target": "The column of target ids.",
    "kind": "undirected, directed or bipartite.  [default: inferred, or else undirected]",
    "weight": "The column of link weights.",
    "no_weight": "Ignore the weights.",
    "time": "The column of link times; a model then predicts future links.",
    "time_format": "A strftime pattern for the times.",
    "label": "Whether a row with the label 0 is a non-link.",
    "adjacency_list": "Whether a row holds a node and several neighbors.",
    "header": "Whether the file starts with a header row.",
    "delimiter": "The field delimiter: literal characters, tab or space.",
    "encoding": "The character encoding, if not UTF-8.",
}
_METAVARS = {"kind": "KIND", "delimiter": "CHAR", "encoding": "NAME", "time_format": "FORMAT"}
_NEGATABLE_FIELDS = ("header", "label", "adjacency_list")

EDGE_ROW_FIELDS = ("weight", "time", "time_format", "label", "adjacency_list")
"""The `ReadOptions` fields that describe the rows of an edge table."""
GRAPH_FIELDS = ("kind", "no_weight", *EDGE_ROW_FIELDS)
"""Those, and the options that apply only to a graph that is loaded without a version."""
GRAPH_AND_ADD_INPUTS = "--graph and --add"
"""The `input_name` of the options that apply to a version's replacement graph and added edges."""


@attrs.frozen
class ReadOptionGroup:
    """Marks a `ReadOptions` parameter, which `register_command` expands to one option per field."""

    input_name: str
    """The input that the options apply to, for their heading in `--help`."""
    prefix: str = ""
    """Distinguishes the options of a command's second input, as in `--graph-delimiter`."""
    extra_fields: tuple[str, ...] = ()
    """A subset of `GRAPH_FIELDS`. They apply only to graphs, so their options have no prefix."""

    def build_parameters(self, parameter_name: str) -> dict[str, inspect.Parameter]:
        """Return, by field, the Typer parameters that replace the parameter `parameter_name`."""
        fields = ("source", "target", *self.extra_fields, "header", "delimiter", "encoding")
        return {
            field: inspect.Parameter(
                f"{parameter_name}_{field}",
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=self._build_annotation(field),
            )
            for field in fields
        }

    def build_read_options(self, field_values: dict[str, Any]) -> ReadOptions:
        """Build the `ReadOptions` from the parsed value of each field's option."""
        fields = dict(field_values)
        if fields.pop("no_weight", None):
            if fields["weight"] is not None:
                raise typer.BadParameter("give --weight or --no-weight, not both")
            fields["weight"] = False
        return ReadOptions(**fields, prefix=self.prefix)

    def _build_annotation(self, field: str) -> object:
        name = ReadOptions(prefix=self.prefix).get_option_name(field).replace("_", "-")
        is_negatable = field in _NEGATABLE_FIELDS
        value_type: Any = bool | None if is_negatable or field == "no_weight" else str | None
        option = typer.Option(
            f"--{name}/--no-{name}" if is_negatable else f"--{name}",
            metavar=_METAVARS.get(field, "COLUMN"),
            help=_HELP_TEXTS[field],
            show_default=False,
            rich_help_panel=f"Reading {self.input_name}",
        )
        return Annotated[value_type, option]


def register_command(
    app: typer.Typer, name: str | None = None
) -> Callable[[Callable[..., None]], None]:
    """Return a decorator that adds a function to `app`, as the command `name` or under its own.

    Typer sees each parameter that is annotated with a `ReadOptionGroup` as separate options, and
    the function receives them as one `ReadOptions`.
    """

    def register_function(function: Callable[..., None]) -> None:
        declared_parameters = inspect.signature(function).parameters
        groups = {
            parameter.name: marker
            for parameter in declared_parameters.values()
            for marker in get_args(parameter.annotation)
            if isinstance(marker, ReadOptionGroup)
        }
        group_parameters = {
            group_name: group.build_parameters(group_name) for group_name, group in groups.items()
        }

        @functools.wraps(function)
        def run_command(**arguments: Any) -> None:
            for group_name, group in groups.items():
                field_values = {
                    field: arguments.pop(parameter.name)
                    for field, parameter in group_parameters[group_name].items()
                }
                arguments[group_name] = group.build_read_options(field_values)
            with suppress_closed_stdout():
                function(**arguments)

        parameters = [
            parameter for parameter in declared_parameters.values() if parameter.name not in groups
        ]
        for parameters_by_field in group_parameters.values():
            parameters.extend(parameters_by_field.values())
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        app.command(name, cls=GroupedCommand)(run_command)

    return register_function
