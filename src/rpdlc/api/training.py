"""Training, evaluation, and the reproduction of the paper's experiments."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from rpdlc import wiring
from rpdlc.adapters.graphs.datasets import DATASETS
from rpdlc.adapters.tabular.pair_table import open_pairs
from rpdlc.api.checks import build_type_error, check_argument_types
from rpdlc.api.graphs import convert_to_graph, load_graph_for_version, normalize_attribute_names
from rpdlc.api.inputs import Column, GraphLike, Location, NodeTables, PairsLike
from rpdlc.api.model import Model, to_evaluated_versions
from rpdlc.api.recovery import open_training_registry
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.ports import Progress, ignore_progress
from rpdlc.domain.read_options import ReadOptions
from rpdlc.domain.similarity.catalog import get_baseline_names
from rpdlc.services import evaluate as evaluate_service
from rpdlc.services import train as train_service
from rpdlc.services.evaluate import Evaluation
from rpdlc.services.recipes.catalog import RECIPES as RECIPES
from rpdlc.services.recipes.catalog import Recipe, build_recipes
from rpdlc.services.reproduce import experiments


@check_argument_types
def train(
    graph: GraphLike,
    *,
    kind: str | None = None,
    time: Column = None,
    weight: Column = None,
    nodes: NodeTables = None,
    node_id: Column = None,
    attributes: str | Sequence[str] | None = None,
    recipe: str = "local",
    seed: int = 0,
    device: str = "auto",
    registry: Location | None = None,
    influence: int | None = None,
    max_distance: int | None = None,
    metrics: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> Model:
    """Train a model, evaluate it on held-out links, and register it as the next version.

    Parameters
    ----------
    graph : Graph, or anything that `load_graph` accepts
    kind, time, weight, nodes, node_id, attributes : optional
        As in `load_graph`.
    recipe : {"local", "paper"}
        The default method, or the published one.
    seed : int
        The random seed for the split and for training.
    device : {"auto", "cpu", "cuda"}
        The device to train on.
    registry : path or URL, optional
        Defaults to `$RPDLC_REGISTRY`, or ./registry.
    influence : int, optional
        For the recipe "paper": the number of influence nodes.
    max_distance : int, optional
        For the recipe "paper": the maximum distance between the nodes of a training pair.
    metrics : list of str, optional
        For the recipe "paper": the neighborhood indices in the heat map.
    progress : callable, optional
        Called as `progress(stage, completed, total)`.

    Returns
    -------
    Model
        Its held-out metrics are in `manifest.results`.

    Raises
    ------
    InputError
        If the graph has too few links or non-links to train on, or an option is invalid.
    UnpublishedModelError
        If the registry fails after training. The error holds the model.

    Examples
    --------
    >>> model = rpdlc.train("lesmis", registry="my-registry")
    >>> model.version, model.manifest.results["local"].auc > 0.9
    ('v1', True)
    """
    graph = _load_training_graph(graph, kind, time, weight, nodes, node_id, attributes)
    recipes = _configure_recipes([recipe], graph, influence, max_distance, metrics)
    dependencies = wiring.build_dependencies(device, progress)
    model_registry = open_training_registry(registry)
    manifest, predictor = train_service.train(
        graph, recipes[recipe], seed, model_registry, dependencies, wiring.get_library_versions()
    )
    model = Model(manifest, predictor)
    unused_names = [name for name in graph.attributes if name not in model.graph.attributes]
    if unused_names:
        logging.getLogger("rpdlc").info(
            "%s does not read or store %s", model.version, ", ".join(unused_names)
        )
    return model


@check_argument_types
def evaluate(
    graph: GraphLike,
    methods: str | Model | Sequence[str | Model] | None = None,
    *,
    kind: str | None = None,
    time: Column = None,
    weight: Column = None,
    nodes: NodeTables = None,
    node_id: Column = None,
    attributes: str | Sequence[str] | None = None,
    test: PairsLike | None = None,
    test_options: ReadOptions | None = None,
    repeats: int = 1,
    seed: int = 0,
    device: str = "auto",
    influence: int | None = None,
    max_distance: int | None = None,
    metrics: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Compare recipes and similarity indices on the same splits. Nothing is registered.

    Parameters
    ----------
    graph : Graph, or anything that `load_graph` accepts
    methods : str or Model, or a list of them, optional
        Names of recipes and indices. Defaults to "local" and the baselines for the graph's kind.
        A `Model` is not retrained, so it must not have been trained on any test link.
    kind, time, weight, nodes, node_id, attributes : optional
        As in `load_graph`.
    test : file, table, array or iterable, optional
        Test pairs, as rows of source, target and label. Those labeled 1 are removed from the graph.
    test_options : ReadOptions, optional
        How to read `test`.
    repeats : int
        The number of runs to average over, each with a different seed.
    seed : int
        The random seed for the split and for training.
    device : {"auto", "cpu", "cuda"}
        The device to train on.
    influence, max_distance, metrics : optional
        For the recipe "paper", as in `train`.
    progress : callable, optional
        Called as `progress(stage, completed, total)`.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If a method is unknown, the graph is too small, the test labels contradict the graph, or
        a `Model` was trained on a test link.

    Examples
    --------
    >>> rpdlc.evaluate("lesmis", ["ra", "pa"])
    Evaluation(results=ra: AUC 0.9504, pa: AUC 0.7624)
    """
    if isinstance(graph, Model):
        raise InputError(
            f"`graph` is the model {graph.version}, which was trained on its graph's links: its "
            "held-out metrics are in manifest.results, and backtest evaluates it on later links"
        )
    graph = _load_training_graph(graph, kind, time, weight, nodes, node_id, attributes)
    if methods is None:
        methods = ("local", *get_baseline_names(graph))
    models, method_names = _parse_methods(methods)
    for model in models:
        load_graph_for_version(model.manifest, graph)  # Raises if the model cannot score `graph`.
    versions = {version.name: version for version in to_evaluated_versions(models)}
    names = [*versions, *method_names]
    recipe_names = [name for name in names if name in RECIPES]
    recipes = _configure_recipes(recipe_names, graph, influence, max_distance, metrics)
    labeled_pairs = None
    if test is not None:
        with open_pairs(test, test_options or ReadOptions(), graph.ids) as pair_table:
            labeled_pairs = pair_table.read_labeled()
    dependencies = wiring.build_dependencies(device, progress)
    return evaluate_service.evaluate(
        graph, names, recipes, labeled_pairs, repeats, seed, dependencies, versions
    )


def reproduce_paper(
    graphs: Sequence[Graph], output_directory: Path, seed: int, device: str, progress: Progress
) -> Path:
    """Run the paper's experiments on `graphs`, and return the path of the HTML report."""
    from rpdlc.adapters.reports.reproduction import write_reproduction

    output_directory.mkdir(parents=True, exist_ok=True)
    max_distances = [_get_paper_max_distance(graph) for graph in graphs]
    dependencies = wiring.build_dependencies(device, progress)
    reproduction = experiments.reproduce(graphs, max_distances, seed, dependencies)
    return write_reproduction(reproduction, output_directory)


def _load_training_graph(
    graph: GraphLike,
    kind: str | None,
    time: Column,
    weight: Column,
    nodes: NodeTables,
    node_id: Column,
    attributes: str | Sequence[str] | None,
) -> Graph:
    """Load `graph` with the arguments that `train` and `evaluate` share with `load_graph`."""
    names = normalize_attribute_names(attributes)
    options = ReadOptions(kind=kind, time=time, weight=weight, attributes=names, node_id=node_id)
    return convert_to_graph(graph, options, nodes)


def _parse_methods(methods: object) -> tuple[list[Model], list[str]]:
    """Split the `methods` argument of `evaluate` into its models and its lowercased names."""
    is_collection = isinstance(methods, Iterable) and not isinstance(methods, str)
    items: list[object] = [*methods] if is_collection else [methods]  # type: ignore[misc]
    if not items or not all(isinstance(item, str | Model) for item in items):
        raise build_type_error("methods", "names or models, such as ['local', 'ra']", methods)
    models = [item for item in items if isinstance(item, Model)]
    names = [item.lower() for item in items if isinstance(item, str)]
    return models, names


def _configure_recipes(
    names: Sequence[str],
    graph: Graph,
    influence: int | None,
    max_distance: int | None,
    metrics: Sequence[str],
) -> dict[str, Recipe]:
    """Build the recipes `names` for `graph`, with the options of the recipe "paper"."""
    unique_metrics = tuple(dict.fromkeys(metric.lower() for metric in metrics))
    options = {"influence": influence, "max_distance": max_distance, "metrics": unique_metrics}
    return build_recipes(names, options, {"max_distance": _get_paper_max_distance(graph)})


def _get_paper_max_distance(graph: Graph) -> int | None:
    """Return the paper's maximum distance of training pairs, if `graph` is one of its three."""
    dataset = DATASETS.get(graph.name)
    return dataset.paper_distance if dataset else None
