"""The `models` commands, which manage the registry."""

from pathlib import Path
from typing import Annotated

import typer

import rpdlc
from rpdlc.cli.command import register_command
from rpdlc.cli.files import check_file_arguments
from rpdlc.cli.metric_tables import format_cold_start_results, format_evaluation
from rpdlc.cli.options import AsJson, RegistryLocation
from rpdlc.cli.terminal import print_json, print_line, print_lines, print_message, print_table
from rpdlc.domain.errors import RegistryError

app = typer.Typer(help="List, show, alias, remove and verify versions.", no_args_is_help=True)

_REFERENCE_ARGUMENT = typer.Argument(metavar="REF", help="The version: v3, 3, an alias or latest.")
_SPLIT_LABELS = {"random": "random", "newest": "by time"}
_LIST_HEADER = (
    "version", "recipe", "graph", "kind", "split", "AUC", "recall@10", "created", "aliases",
)  # fmt: skip
_LISTED_MANIFEST_FIELDS = ("recipe", "graph", "split", "created", "results")


@register_command(app, "list")
def list_versions(registry: RegistryLocation = None, as_json: AsJson = False) -> None:
    """List the versions with their held-out metrics."""
    model_registry = rpdlc.open_registry(registry)
    listings = model_registry.list()
    rows = []
    records = []
    for listing in listings:
        if (manifest := listing.manifest) is not None:
            rows.append([listing.version, *_format_manifest(manifest), ", ".join(listing.aliases)])
            fields = {name: getattr(manifest, name) for name in _LISTED_MANIFEST_FIELDS}
            records.append({"version": listing.version, "aliases": listing.aliases, **fields})
    version_faults = [listing.fault for listing in listings if listing.fault]
    for fault in [*version_faults, *model_registry.find_alias_faults().values()]:
        print_message(f"warning: {fault}")
    if as_json:
        print_json(records)
    elif rows:
        print_table(_LIST_HEADER, rows, right_aligned=(5, 6))
    elif not listings:
        print_message(f"The registry at {model_registry.url} has no version yet: run rpdlc train")


def _format_manifest(manifest: rpdlc.Manifest) -> list[str]:
    """Return the cells for the columns of `_LIST_HEADER` from "recipe" to "created"."""
    result = manifest.results[manifest.recipe]
    return [
        manifest.recipe,
        manifest.graph.name,
        manifest.graph.kind,
        _SPLIT_LABELS[manifest.split.kind],
        f"{result.auc:.4f}",
        f"{result.recall_at_10 or 0:.4f}",
        manifest.created[:10],
    ]


@register_command(app, "show")
def show_version(
    reference: Annotated[str, _REFERENCE_ARGUMENT] = "latest",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a model card, as HTML.")
    ] = None,
    registry: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Show a version's training setup and held-out metrics."""
    import cattrs

    check_file_arguments(report)
    manifest = rpdlc.open_registry(registry).manifest(reference)
    if report is not None:
        from rpdlc.adapters.reports.model_card import write_model_card

        write_model_card(manifest, report)
        print_message(f"Wrote {report}")
    if as_json:
        print_json({**cattrs.unstructure(manifest), "version": manifest.name})
        return
    graph = manifest.graph
    print_line(
        f"{manifest.name}: recipe {manifest.recipe}, seed {manifest.seed}, "
        f"trained on the {manifest.device.upper()} at {manifest.created}"
    )
    print_line(
        f"Graph: {graph.name}, {graph.kind}, {graph.nodes:,} nodes and {graph.edges:,} links "
        f"({graph.fingerprint[:12]})"
    )
    print_lines(format_evaluation(manifest.split, manifest.results))
    print_lines(format_cold_start_results(manifest.newcomers))


@register_command(app, "alias")
def update_alias(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    reference: Annotated[str | None, _REFERENCE_ARGUMENT] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the alias.")] = False,
    registry: RegistryLocation = None,
) -> None:
    """Point an alias at a version: rpdlc models alias production v3"""
    if delete == (reference is not None):
        raise typer.BadParameter("give either a version or --delete")
    if reference is None:
        rpdlc.open_registry(registry).unalias(name)
        print_message(f"Dropped the alias {name}")
    else:
        manifest = rpdlc.open_registry(registry).alias(name, reference)
        print_message(f"{name} now points at {manifest.name}")


@register_command(app, "publish")
def publish_version(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The registry to copy from.")],
    reference: Annotated[str, _REFERENCE_ARGUMENT] = "latest",
    registry: RegistryLocation = None,
) -> None:
    """Copy a version from another registry, such as one that train saved on a full disk."""
    manifest = rpdlc.open_registry(registry).publish_from(rpdlc.open_registry(source), reference)
    print_message(f"Registered {manifest.name}")


@register_command(app, "remove")
def remove_version(
    reference: Annotated[str, _REFERENCE_ARGUMENT], registry: RegistryLocation = None
) -> None:
    """Delete a version that no alias points at."""
    print_message(f"Removed {rpdlc.open_registry(registry).remove(reference)}")


@register_command(app, "verify")
def verify_versions(
    reference: Annotated[str | None, _REFERENCE_ARGUMENT] = None,
    registry: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Check the integrity of one version, or of all versions."""
    faults_by_version = rpdlc.open_registry(registry).verify(reference)
    if as_json:
        print_json(faults_by_version)
    else:
        for version, faults in faults_by_version.items():
            print_lines(faults or [f"{version}: ok"])
    if corrupt_versions := [version for version, faults in faults_by_version.items() if faults]:
        raise RegistryError(f"{', '.join(corrupt_versions)} failed the check")
