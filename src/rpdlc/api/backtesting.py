"""Backtesting: evaluating trained versions on edges that appeared after their training."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import attrs

from rpdlc.api.checks import build_type_error, check_argument_types
from rpdlc.api.graphs import load_graph_for_version, read_added_edges
from rpdlc.api.inputs import GraphLike, Location
from rpdlc.api.loading import load_model
from rpdlc.api.model import Model, to_evaluated_versions
from rpdlc.domain.errors import InputError
from rpdlc.domain.manifest.manifest import Manifest
from rpdlc.domain.ports import Progress, ignore_progress
from rpdlc.domain.read_options import ReadOptions
from rpdlc.services import backtest as backtest_service
from rpdlc.services.backtest import Backtest


@check_argument_types
def backtest(
    later: GraphLike,
    models: Model | str | int | Sequence[Model | str | int] = "latest",
    *,
    graph: GraphLike | None = None,
    registry: Location | None = None,
    options: ReadOptions | None = None,
    graph_options: ReadOptions | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = ignore_progress,
) -> Backtest:
    """Evaluate trained versions, and the baselines, on links that appeared later.

    Nothing is trained. All methods run on the same graph. A link is tested only if it is neither
    in that graph nor in the training graph of any of the versions.

    Parameters
    ----------
    later : anything that `load_graph` accepts
        The later links, with or without the earlier ones. It is read with the kind and the
        columns of the versions' graph.
    models : Model, str or int, or a list of them
        Each is a `Model`, or a version reference such as "v3" or "production".
    graph : Graph, or anything that `load_graph` accepts, optional
        The graph that all methods run on. Defaults to that of the newest version.
    registry : path or URL, optional
        Defaults to `$RPDLC_REGISTRY`, or ./registry.
    options, graph_options : ReadOptions, optional
        How to read `later` and `graph`, respectively.
    seed : int
        The random seed for the negative samples, the evaluated nodes and the bootstrap.
    device : {"auto", "cpu", "cuda"}
        The inference device of the versions that are given by reference.
    progress : callable, optional
        Called as `progress(stage, completed, total)`.

    Returns
    -------
    Backtest

    Raises
    ------
    InputError
        If no later link can be tested, or the versions are for different kinds of graph.
    RegistryError
        If a version is missing or corrupt.

    Examples
    --------
    >>> report = rpdlc.backtest([("Cosette", "Fantine")], ["v1", "latest"])
    >>> list(report.results), report.comparisons[0].verdict
    (['v1', 'cn', 'aa', 'ra'], 'v1 and v1 tie: they found as many links for every node.')
    """
    loaded_models = _load_models(models, registry, device)
    _require_same_kind(loaded_models)
    newest = loaded_models[-1]
    manifest = _build_manifest_with_all_columns(loaded_models)
    if graph is None:
        common_graph = newest.graph
        graph_description = f"the graph of {newest.version}"
    else:
        common_graph = load_graph_for_version(manifest, graph, graph_options)
        graph_description = common_graph.name or "the graph given"
    later_graph = read_added_edges(manifest, common_graph, later, options)
    if later_graph is None:
        raise InputError("`later` has no links")
    versions = to_evaluated_versions(
        [
            model if model.graph is common_graph else model.on(common_graph)
            for model in loaded_models
        ]
    )
    return backtest_service.backtest(versions, graph_description, later_graph, seed, progress)


def _load_models(models: object, registry: Location | None, device: str) -> list[Model]:
    """Resolve the `models` argument of `backtest`, and return the models from oldest to newest."""
    items: list[Any] = [*models] if isinstance(models, list | tuple) else [models]
    if not items or not all(isinstance(item, Model | str | Integral) for item in items):
        raise build_type_error("models", "models or references, such as ['v2', 'v3']", models)
    loaded_models = [
        item if isinstance(item, Model) else load_model(item, registry=registry, device=device)
        for item in items
    ]
    return sorted(loaded_models, key=lambda model: (model.manifest.version, model.manifest.created))


def _require_same_kind(models: Sequence[Model]) -> None:
    """Raise `InputError` unless all `models` are for the same kind of graph."""
    newest = models[-1]
    for model in models:
        if model.graph.kind.name != newest.graph.kind.name:
            raise InputError(
                f"{model.version} is for {model.graph.kind.name} graphs, and {newest.version} for "
                f"{newest.graph.kind.name} ones: backtest them separately"
            )


def _build_manifest_with_all_columns(models: Sequence[Model]) -> Manifest:
    """Return the last model's manifest, with the graph columns of all `models`.

    Times and weights are then read if any of the versions uses them.
    """
    columns = {
        role: name for model in models for role, name in model.manifest.graph.columns.items()
    }
    manifest = models[-1].manifest
    return attrs.evolve(manifest, graph=attrs.evolve(manifest.graph, columns=columns))
