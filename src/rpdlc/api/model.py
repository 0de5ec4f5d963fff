"""`Model`: the API for scoring, recommending, explaining and exporting with a version."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa

from rpdlc import wiring
from rpdlc.adapters.files.atomic import check_output, write_atomically
from rpdlc.adapters.graphs.loading import add_node_tables
from rpdlc.adapters.tabular.object_columns import format_id
from rpdlc.adapters.tabular.pair_table import open_pairs
from rpdlc.api.checks import check_argument_types
from rpdlc.api.graphs import build_pair_opener, load_graph_for_version, read_added_edges
from rpdlc.api.inputs import (
    Column,
    ExclusionsLike,
    GraphLike,
    Location,
    NodesLike,
    NodeTables,
    PairsLike,
)
from rpdlc.api.recommendation_requests import Recommendations, RequestReader
from rpdlc.domain.attributes.storage import serialize_graph
from rpdlc.domain.compute.arrays import ArrayDict, Float64Array, find_first_true
from rpdlc.domain.compute.columns import to_float64
from rpdlc.domain.errors import InputError
from rpdlc.domain.explanation.explanation import Explanation
from rpdlc.domain.export.report import ExportReport
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.id_types import INTEGER, select_lossless_type
from rpdlc.domain.graph.merging import MIN_CONTINUATION_OVERLAP, is_continuation, merge_graphs
from rpdlc.domain.graph.pair_status import PairStatus, classify_pairs
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import GRAPH_FILE, NETWORK_FILE, Manifest
from rpdlc.domain.read_options import ReadOptions
from rpdlc.services import explain, recommend
from rpdlc.services.export.build import export
from rpdlc.services.export.check import check_export
from rpdlc.services.features import MAX_BATCH_SIZE, FeatureColumns
from rpdlc.services.pair_batches import PairResults
from rpdlc.services.predictor import EvaluatedVersion, Predictor
from rpdlc.services.recommend import RecommendationRequest
from rpdlc.services.score import build_score_function

_logger = logging.getLogger("rpdlc")
_MAX_LOGGED_ATTRIBUTE_NAMES = 12


@attrs.frozen(eq=False, repr=False)
class Model:
    """A trained version on a graph, from `train` or `load_model`. It is thread-safe.

    Attributes
    ----------
    version : str
        The version's name, such as "v3".
    manifest : Manifest
        The version's metadata, training settings and held-out metrics.
    graph : Graph
        The graph that pairs are scored on.

    Examples
    --------
    >>> rpdlc.load_model("v1")
    Model(v1, recipe=local, Graph(nodes=77, edges=254))
    """

    manifest: Manifest
    _predictor: Predictor
    _load_stored_graph: Callable[[], Graph] | None = None
    """Returns the version's stored graph. None if that is `graph` itself."""
    _contains_stored_edges: bool = True
    """Whether `graph` is known to contain every edge of the stored graph."""
    _id_type_cache: dict[tuple[str | None, str], str] = attrs.field(factory=dict, init=False)
    """The results of `_find_id_type`, by its arguments."""

    @classmethod
    def from_files(cls, manifest: Manifest, files: dict[str, bytes], device: str = "auto") -> Model:
        """Build a model from the result of `Model.files` without a registry, as Dask workers do."""
        dependencies = wiring.build_dependencies(device, for_scoring=True)
        return cls(manifest, Predictor.from_manifest(manifest, files.__getitem__, dependencies))

    def files(self) -> dict[str, bytes]:
        """Return the serialized networks and the current graph, by their registry file names."""
        return {**self._predictor.networks, GRAPH_FILE: serialize_graph(self.graph)}

    def __repr__(self) -> str:
        return f"Model({self.version}, recipe={self.manifest.recipe}, {self.graph})"

    @property
    def version(self) -> str:
        """The version's name, such as "v3"."""
        return self.manifest.name

    @property
    def graph(self) -> Graph:
        """The graph that pairs are scored on."""
        return self._predictor.graph

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration curve for `expected_precision`.

        It is empty unless `graph` is a continuation of the stored graph, on which it was fitted.
        """
        if self._load_stored_graph is None:
            is_valid = True
        elif self._contains_stored_edges:
            is_valid = self.manifest.graph.edges >= MIN_CONTINUATION_OVERLAP * self.graph.edge_count
        else:
            is_valid = is_continuation(self.graph, self._load_stored_graph())
        return self.manifest.calibration if is_valid else Calibration((), ())

    def describe_device(self) -> str:
        """Describe the device that inference has run on, and the reason if a GPU was skipped.

        Returns
        -------
        str

        Examples
        --------
        >>> rpdlc.load_model(device="cpu").describe_device()
        'on the CPU'
        """
        return self._predictor.describe_device()

    def on(self, graph: GraphLike) -> Model:
        """Return a model with the same networks on another graph, such as a newer snapshot.

        Nothing is retrained.

        Parameters
        ----------
        graph : Graph, or anything that `load_graph` accepts
            It is read as the kind of graph that the version is for.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If the graph cannot be read, or is a `Graph` of another kind.

        Examples
        --------
        >>> model.on([("ann", "bob"), ("bob", "cy")]).graph
        Graph(nodes=3, edges=2)
        """
        new_graph = load_graph_for_version(self.manifest, graph)
        return self._replace_graph(new_graph, contains_stored_edges=False)

    @check_argument_types
    def with_links(self, links: GraphLike, *, options: ReadOptions | None = None) -> Model:
        """Return a new model whose graph also contains `links` and their nodes.

        Its scores equal those of `on` with the old and the new rows in one table. This model is
        not modified.

        Parameters
        ----------
        links : anything that `load_graph` accepts
            It is read with the kind, time column and weight column of the version's graph.
        options : ReadOptions, optional
            Further options for reading `links`.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If `links` cannot be read, or has no times although the graph does.

        Examples
        --------
        >>> model.with_links([("Cosette", "Quasimodo")]).graph
        Graph(nodes=78, edges=255)
        """
        added_graph = read_added_edges(self.manifest, self.graph, links, options)
        if added_graph is None:
            return self
        return self._replace_graph(
            merge_graphs(self.graph, added_graph), self._contains_stored_edges
        )

    def with_nodes(self, nodes: NodeTables, *, node_id: Column = None) -> Model:
        """Return a new model whose graph also contains the nodes and attributes in `nodes`.

        A row for an existing node replaces its attributes. A newcomer, which has attributes but no
        link, gets scores and recommendations without retraining. This model is not modified.

        Parameters
        ----------
        nodes : file, table, matrix or (ids, matrix)
            Node attributes, as in `load_graph`.
        node_id : str or int, optional
            The id column of `nodes`, by name or 1-based position.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If `nodes` cannot be read, or a column's type differs from its type in training.

        Examples
        --------
        >>> import pyarrow as pa
        >>> model.with_nodes(pa.table({"id": ["Quasimodo"]})).graph
        Graph(nodes=78, edges=254)
        """
        options = ReadOptions(node_id=node_id, default_columns=self.manifest.graph.columns)
        graph = add_node_tables(attrs.evolve(self.graph, report=None), nodes, options)
        unused_names = [name for name in graph.attributes if name not in self.graph.attributes]
        if unused_names:
            logged_names = ", ".join(unused_names[:_MAX_LOGGED_ATTRIBUTE_NAMES])
            _logger.warning("%s does not read %s", self.version, logged_names)
        return self._replace_graph(graph, self._contains_stored_edges)

    def _replace_graph(self, graph: Graph, contains_stored_edges: bool) -> Model:
        """Return a model with the same networks on `graph`."""
        # The closure must not capture `self`, which would keep its feature tables in memory.
        current_graph = self.graph
        load_stored_graph = self._load_stored_graph or (lambda: current_graph)
        predictor = self._predictor.with_graph(graph)
        return Model(self.manifest, predictor, load_stored_graph, contains_stored_edges)

    @check_argument_types
    def score(
        self,
        pairs: PairsLike,
        *,
        hide_links: bool = False,
        source: Column = None,
        target: Column = None,
    ) -> Float64Array:
        """Score pairs. In an undirected graph, the order of the two ids does not matter.

        Parameters
        ----------
        pairs : file, table, array or iterable of pairs
        hide_links : bool
            Score existing links as if they were missing.
        source, target : str or int, optional
            The id columns of `pairs`, by name or 1-based position.

        Returns
        -------
        numpy.ndarray
            A score in [0, 1] for each pair: 1 for an existing link, and NaN where the `score`
            of `score_table` is null.

        Raises
        ------
        InputError
            If `pairs` cannot be read.

        Examples
        --------
        >>> model.score([("Cosette", "Marius"), ("Cosette", "Quasimodo")]).tolist()
        [1.0, nan]
        """
        options = ReadOptions(source=source, target=target)
        tables = self.score_batches(pairs, hide_links=hide_links, options=options, streaming=False)
        return np.concatenate([to_float64(table["score"]) for table in tables])

    @check_argument_types
    def score_table(
        self,
        pairs: PairsLike,
        *,
        hide_links: bool = False,
        source: Column = None,
        target: Column = None,
    ) -> pa.Table:
        """Score pairs, and return a table whose `status` column explains any missing score.

        Parameters
        ----------
        pairs : file, table, array or iterable of pairs
        hide_links : bool
            Score existing links as if they were missing.
        source, target : str or int, optional
            The id columns of `pairs`, by name or 1-based position.

        Returns
        -------
        pyarrow.Table
            `source`, `target`, `score` and `status`, then the other columns of `pairs`.

        Raises
        ------
        InputError
            If `pairs` cannot be read.

        Examples
        --------
        >>> rows = model.score_table([("Cosette", "Fantine"), ("Cosette", "Cosette")])
        >>> rows["status"].to_pylist()
        ['ok', 'self']
        """
        options = ReadOptions(source=source, target=target)
        tables = self.score_batches(pairs, hide_links=hide_links, options=options, streaming=False)
        return pa.concat_tables(tables)

    @check_argument_types
    def score_batches(
        self,
        pairs: PairsLike,
        *,
        hide_links: bool = False,
        options: ReadOptions | None = None,
        streaming: bool = True,
        text_ids: bool = False,
    ) -> PairResults:
        """Score pairs in lazily computed batches, so that memory use is bounded for any file.

        Parameters
        ----------
        pairs, hide_links
            As in `score_table`.
        options : ReadOptions, optional
            How to read `pairs`.
        streaming : bool
            False uses larger batches, for a caller that keeps all of them in memory.
        text_ids : bool
            Return ids as strings, regardless of their input type.

        Returns
        -------
        iterable of pyarrow.Table
            The rows of `score_table`. After iteration, its `counts` attribute holds the number
            of pairs with each status.

        Raises
        ------
        InputError
            While iterating, if `pairs` cannot be read.

        Examples
        --------
        >>> batches = model.score_batches([("Cosette", "Fantine")])
        >>> [len(table) for table in batches], batches.counts["ok"]
        ([1], 1)
        """
        compute_columns = build_score_function(self._predictor, hide_links)
        pair_opener = build_pair_opener(self.graph, pairs, options)
        return PairResults(self.graph, pair_opener, compute_columns, streaming, text_ids)

    @check_argument_types
    def features(
        self,
        pairs: PairsLike,
        *,
        heat_maps: bool = False,
        source: Column = None,
        target: Column = None,
    ) -> pa.Table:
        """Compute the model's input features for pairs, as named columns.

        All rows are computed on the same graph, from which every link in `pairs` is removed. The
        number of removed links goes to the `rpdlc` logger, at level INFO.

        Parameters
        ----------
        pairs : file, table, array or iterable of pairs
        heat_maps : bool
            Also return a column for each cell of the heat maps.
        source, target : str or int, optional
            The id columns of `pairs`, by name or 1-based position.

        Returns
        -------
        pyarrow.Table
            `source`, `target`, a column for each feature, `status`, then the other columns of
            `pairs`. The features are null where the status is `unknown`, `self` or `same_side`.
            A removed link keeps the status `linked`, so `status` is a label and not a feature.

        Raises
        ------
        InputError
            If `pairs` cannot be read, or contains over half of the graph's links.

        Examples
        --------
        >>> model.features([("Cosette", "Fantine")])["cn"].to_pylist()
        [5.0]
        """
        options = ReadOptions(source=source, target=target)
        return pa.concat_tables(self.feature_batches(pairs, heat_maps=heat_maps, options=options))

    @check_argument_types
    def feature_batches(
        self,
        pairs: PairsLike,
        *,
        heat_maps: bool = False,
        options: ReadOptions | None = None,
        text_ids: bool = False,
    ) -> PairResults:
        """Return the rows of `features` in lazily computed batches.

        Parameters
        ----------
        pairs, heat_maps
            As in `features`.
        options, text_ids
            As in `score_batches`.

        Returns
        -------
        iterable of pyarrow.Table

        Examples
        --------
        >>> [len(table) for table in model.feature_batches([("Cosette", "Fantine")])]
        [1]
        """
        columns = FeatureColumns(self._predictor, heat_maps)
        pair_opener = build_pair_opener(self.graph, pairs, options)
        streaming = True
        prepare = columns.remove_listed_edges
        return PairResults(
            self.graph, pair_opener, columns, streaming, text_ids, prepare, MAX_BATCH_SIZE
        )

    @check_argument_types
    def recommend(
        self,
        nodes: NodesLike = None,
        *,
        top: int | None = None,
        among: NodesLike = None,
        exclude: ExclusionsLike = None,
        overall: int | None = None,
        side: str | None = None,
    ) -> pa.Table:
        """Recommend the highest-scoring non-neighbors of each of `nodes`.

        Unknown ids are skipped, and their count goes to the `rpdlc` logger, at level INFO.

        Parameters
        ----------
        nodes : id, iterable or table of ids, or pathlib.Path, optional
            The nodes to recommend for. Defaults to all nodes. A string is one id, never a path.
        top : int, optional
            The number of recommendations per node. Defaults to 10.
        among : iterable, table or file of ids, optional
            Recommend only these nodes.
        exclude : file, table, array or iterable of pairs, or a list of files and tables, optional
            Pairs that must not be recommended, such as last week's recommendations.
        overall : int, optional
            Return this many highest-scoring distinct pairs in total, instead of `top` per node.
        side : {"source", "target"}, optional
            On a bipartite graph, the side to recommend for. Defaults to "source".

        Returns
        -------
        pyarrow.Table
            `source`, `target`, `rank`, `score`, `expected_precision`, `mutual`, `via` and `reason`.
            `expected_precision` is null unless the graph is a continuation of the stored graph.

        Raises
        ------
        InputError
            If all ids in `nodes`, or all in `among`, are unknown, or `top` is below 1.

        Examples
        --------
        >>> model.recommend("Cosette", top=3)["rank"].to_pylist()
        [1, 2, 3]
        >>> among, exclude = ["Fantine", "Myriel"], [("Cosette", "Fantine")]
        >>> model.recommend("Cosette", among=among, exclude=exclude)["target"].to_pylist()
        ['Myriel']
        """
        return pa.concat_tables(
            self.recommend_batches(
                nodes, top=top, among=among, exclude=exclude, overall=overall, side=side
            )
        )

    @check_argument_types
    def recommend_batches(
        self,
        nodes: NodesLike = None,
        *,
        top: int | None = None,
        among: NodesLike = None,
        exclude: ExclusionsLike = None,
        overall: int | None = None,
        side: str | None = None,
        options: ReadOptions | None = None,
        encoding: str | None = None,
        text_ids: bool = False,
    ) -> Recommendations:
        """Recommend in lazily computed batches, so that memory use is bounded for any job.

        Parameters
        ----------
        nodes, top, among, exclude, overall, side
            As in `recommend`.
        options : ReadOptions, optional
            How to read `exclude`.
        encoding : str, optional
            The character encoding of the files `nodes` and `among`.
        text_ids : bool
            Return ids as strings, regardless of their input type.

        Returns
        -------
        iterable of pyarrow.Table
            The rows of `recommend`. Its `unknown` attribute counts the entries of `nodes`,
            `among` and `exclude` that are not in the graph.

        Raises
        ------
        InputError
            As in `recommend`.

        Examples
        --------
        >>> batches = model.recommend_batches(["Cosette", "Quasimodo"], top=2)
        >>> sum(map(len, batches)), batches.unknown["nodes"]
        (2, 1)
        """
        reader = RequestReader(self.graph, side, encoding)
        request = reader.read_request(nodes, top, overall, among, exclude, options or ReadOptions())
        if any(reader.unknown_counts.values()):
            _logger.info("%s", "; ".join(reader.notes))
        return Recommendations(
            request=request,
            unknown=reader.unknown_counts,
            notes=tuple(reader.notes),
            compute_batches=self._iterate_recommendations,
            id_types={} if text_ids else reader.get_id_types(request, self._find_id_type),
        )

    def _iterate_recommendations(self, request: RecommendationRequest) -> Iterator[pa.Table]:
        return recommend.recommend(self._predictor, self.calibration, request)

    def _find_id_type(self, side: str | None, preferred_type: str) -> str:
        """Return `preferred_type` if it can represent every id of `side`, or else one that can.

        With `side=None`, that covers all ids. The result is cached, since it scans the ids.
        """
        if (side, preferred_type) not in self._id_type_cache:
            ids = self.graph.ids.sides.get(side or "", self.graph.ids)
            self._id_type_cache[side, preferred_type] = select_lossless_type(
                ids.text, preferred_type
            )
        return self._id_type_cache[side, preferred_type]

    def explain(self, source: str | int, target: str | int) -> Explanation:
        """Explain the score of a pair. An existing link is explained as if it were missing.

        Parameters
        ----------
        source, target : str or int
            The ids of the two nodes.

        Returns
        -------
        Explanation

        Raises
        ------
        InputError
            If `source` or `target` is not in the graph, or they are the same node.

        Examples
        --------
        >>> model.explain("Cosette", "Fantine").mutual_count
        5
        """
        explanation = explain.explain(
            self._predictor, self.calibration, format_id(source), format_id(target)
        )
        has_integer_ids = isinstance(source, Integral) and isinstance(target, Integral)
        if has_integer_ids and self._find_id_type(None, INTEGER) == INTEGER:
            return explanation.with_ids(int)
        return explanation

    @check_argument_types
    def export(self, path: Location, *, max_mb: float | None = None) -> ExportReport:
        """Write a self-contained ONNX model that maps pairs of node ids to scores.

        The file contains the graph's ids and links.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        max_mb : float, optional
            The maximum file size in MB. Defaults to 100, or to twice the size of the embedded
            graph if that is larger.

        Returns
        -------
        ExportReport

        Raises
        ------
        InputError
            If the graph does not fit in `max_mb`, or `path` is a directory.

        Examples
        --------
        >>> model.export("model.onnx").exact_share_of_top_10
        1.0
        """
        output_path = _require_output_file(path)
        exporter = wiring.get_exporter()
        exported = export(self._predictor, self.manifest, max_mb, exporter)
        content = exporter.build_onnx(exported)
        report = check_export(self._predictor, exported, content, exporter)
        write_atomically(output_path, content)
        return report

    @check_argument_types
    def export_network(self, path: Location) -> None:
        """Write only the CNN as ONNX, without the graph. `network_inputs` computes its inputs.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.

        Raises
        ------
        InputError
            If `path` is a directory.

        Examples
        --------
        >>> model.export_network("network.onnx")
        """
        network = wiring.get_exporter().make_portable(self._predictor.networks[NETWORK_FILE])
        write_atomically(_require_output_file(path), network)

    @check_argument_types
    def network_inputs(
        self, pairs: PairsLike, *, source: Column = None, target: Column = None
    ) -> ArrayDict:
        """Compute the inputs of the CNN that `export_network` writes.

        A pair's score is the sigmoid of the mean of the `logit` outputs of its two rows.

        Parameters
        ----------
        pairs, source, target
            As in `score`.

        Returns
        -------
        dict of str to numpy.ndarray
            The arrays by ONNX input name, with two rows for each pair: a→b, then b→a.

        Raises
        ------
        InputError
            If a pair's status is not `ok`.

        Examples
        --------
        >>> model.network_inputs([("Cosette", "Fantine")])["heat_map"].shape
        (2, 8, 21)
        """
        options = ReadOptions(source=source, target=target)
        with open_pairs(pairs, options, self.graph.ids) as pair_table:
            node_pairs = self.graph.locate_pairs(pair_table.split_rows(pair_table.table.read_all()))
            statuses = classify_pairs(self.graph, node_pairs)
            invalid_row = find_first_true(statuses != PairStatus.OK.value)
            if invalid_row is not None:
                location = pair_table.table.locate_row(invalid_row)
                status = PairStatus(statuses[invalid_row]).label
                raise InputError(f"{location}: a pair whose status is {status} has no inputs")
        ranker = self._predictor.ranker
        return ranker.build_network_inputs(ranker.extract_features(node_pairs))


def to_evaluated_versions(models: Sequence[Model]) -> list[EvaluatedVersion]:
    """Convert `models` to the input of the evaluation and backtest services.

    Different versions with the same name, from different registries, become "v1", "v1 (2)", etc.
    """
    names: dict[tuple[str, str], str] = {}
    name_counts = Counter[str]()
    for name, token in dict.fromkeys((model.version, model.manifest.token) for model in models):
        name_counts[name] += 1
        names[name, token] = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
    return [
        EvaluatedVersion(
            names[model.version, model.manifest.token],
            model._predictor,
            model.calibration,
            model._load_stored_graph() if model._load_stored_graph else model.graph,
        )
        for model in models
    ]


def _require_output_file(path: Location) -> Path:
    """Return `path` as a `Path`. Raise `InputError` if no file may be written there."""
    check_output(Path(path))
    if Path(path).is_dir():
        raise InputError(f"cannot write {path}: it is a directory; name a file, such as model.onnx")
    return Path(path)
