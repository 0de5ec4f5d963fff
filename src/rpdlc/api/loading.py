"""Loading a version from a registry."""

from functools import partial

from rpdlc import wiring
from rpdlc.api.checks import check_argument_types
from rpdlc.api.graphs import load_graph_for_version
from rpdlc.api.inputs import Column, GraphLike, Location, NodeTables
from rpdlc.api.model import Model
from rpdlc.domain.manifest.manifest import NETWORK_FILE
from rpdlc.domain.ports import Progress, ignore_progress
from rpdlc.domain.read_options import ReadOptions
from rpdlc.services.predictor import Predictor


@check_argument_types
def load_model(
    reference: str | int = "latest",
    *,
    registry: Location | None = None,
    graph: GraphLike | None = None,
    graph_options: ReadOptions | None = None,
    nodes: NodeTables = None,
    node_id: Column = None,
    device: str = "auto",
    progress: Progress = ignore_progress,
) -> Model:
    """Load a version from a registry, and verify its files against their hashes.

    Parameters
    ----------
    reference : str or int
        A version name ("v3"), a version number (3), an alias or "latest".
    registry : path or URL, optional
        Defaults to `$RPDLC_REGISTRY`, or ./registry.
    graph : Graph, or anything that `load_graph` accepts, optional
        Replaces the stored graph. It is read as the kind of graph that the version is for.
    graph_options : ReadOptions, optional
        How to read `graph`.
    nodes : file, table or matrix, optional
        Rows of node attributes to add or replace, as in `Model.with_nodes`.
    node_id : str or int, optional
        The id column of `nodes`, by name or 1-based position.
    device : {"auto", "cpu", "cuda"}
        The device for scoring, recommending, explaining and exporting.
    progress : callable, optional
        Called as `progress(stage, completed, total)` during the model's long operations.

    Returns
    -------
    Model

    Raises
    ------
    RegistryError
        If the version is missing, corrupt or from a newer release.
    InputError
        If `device` is "cuda" and a trial inference fails, or `graph` is of another kind.

    Examples
    --------
    >>> rpdlc.load_model(1).version
    'v1'
    """
    model_registry = wiring.build_registry(registry)
    dependencies = wiring.build_dependencies(device, progress, for_scoring=True)
    # An unknown reference or an unusable GPU must fail before a graph is read, which is slow.
    manifest = model_registry.manifest(reference)
    read_file = partial(model_registry.read_file, manifest)
    if device == "cuda":
        dependencies.open_network(read_file(NETWORK_FILE))
    build_predictor = partial(Predictor.from_manifest, manifest, read_file, dependencies)
    if graph is None:
        model = Model(manifest, build_predictor())
    else:
        model = Model(
            manifest,
            build_predictor(load_graph_for_version(manifest, graph, graph_options)),
            load_stored_graph=lambda: build_predictor().graph,
            contains_stored_edges=False,
        )
    if nodes is None and node_id is None:
        return model
    return model.with_nodes(nodes, node_id=node_id)
