"""The `metrics` command."""

from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from rpdlc.cli.options import AsJson
from rpdlc.cli.terminal import print_fields, print_json, print_line, print_table

if TYPE_CHECKING:
    from rpdlc.domain.similarity.catalog import SimilarityIndex

_INTERNAL_FIELDS = ("prepare", "max_hops")
_OUTPUT_KEYS = {"is_lower_better": "low_is_strong"}
"""The output key of each `SimilarityIndex` field whose name differs from it."""


def metrics(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Show the details of this index.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the similarity indices."""
    from rpdlc.domain.similarity.catalog import INDICES, parse_index

    indices = list(INDICES.values()) if name is None else [parse_index(name)]
    if as_json:
        print_json([_build_record(index) for index in indices])
    elif name is None:
        _print_index_table(indices)
    else:
        _print_index_details(indices[0])


def _build_record(index: SimilarityIndex) -> dict[str, object]:
    fields = attrs.asdict(index, filter=attrs.filters.exclude(*_INTERNAL_FIELDS))
    return {_OUTPUT_KEYS.get(name, name): value for name, value in fields.items()}


def _print_index_details(index: SimilarityIndex) -> None:
    parameters = (f"{name} = {value or 'automatic'}" for name, value in index.parameters.items())
    fields = {**_build_record(index), "parameters": ", ".join(parameters)}
    print_fields({name: value for name, value in fields.items() if value != ""})


def _print_index_table(indices: list[SimilarityIndex]) -> None:
    rows = [
        [
            index.name,
            index.family,
            index.title,
            "low" if index.is_lower_better else "high",
            ", ".join(index.parameters),
        ]
        for index in indices
    ]
    print_table(["name", "family", "index", "strong", "parameters"], rows)
    print_line()
    print_line("rpdlc metrics NAME gives the formula. Set a parameter as in katz:beta=0.01.")
