"""The manifest, which records how a version was trained and its evaluation metrics.

The field names of these classes, except `ModelConfig`, are keys in the stored JSON.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from rpdlc.domain.formatting import format_count, format_duration
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.read_options import ReadOptions
from rpdlc.domain.table_schema import TableSchema

FORMAT = 2
"""The registry format that this release writes."""
NETWORK_FILE = "network.onnx"
FIRST_STAGE_FILE = "screen.onnx"
PRE_RANKER_FILE = "pre_ranker.onnx"
GRAPH_FILE = "graph.arrow"
ENCODING_FILE = "encoding.npz"


@attrs.frozen
class Result:
    """One method's metrics on held-out edges, as fractions.

    Attributes
    ----------
    auc, ap : float
        The area under the ROC curve, and the average precision.
    recall_at_10, precision_at_10 : float or None
        Of each node's top ten recommendations; None if no node had a held-out edge.
    auc_against_reversed : float or None
        In a directed graph, the AUC against non-edges whose reverse is an edge.
    mrr, hits_at_20, hits_at_50, hits_at_100 : float or None
        Each test edge is ranked among all test non-edges. These are the mean of 1 / rank, and the
        fraction that outscore the 20th, 50th and 100th best non-edge. None in a version that
        predates these metrics.
    """

    auc: float
    ap: float
    recall_at_10: float | None
    precision_at_10: float | None
    auc_against_reversed: float | None = None
    mrr: float | None = None
    hits_at_20: float | None = None
    hits_at_50: float | None = None
    hits_at_100: float | None = None


@attrs.frozen
class ColdStartResults:
    """The metrics on cold-start nodes: nodes with attributes whose edges were all held out.

    Attributes
    ----------
    nodes, test_links : int
        The number of cold-start nodes, and of their test edges.
    results : dict of str to Result
        The metrics of the recipe, and of the baselines `popularity` and `similarity`.
    """

    nodes: int
    test_links: int
    results: dict[str, Result]


@attrs.frozen
class DegreeBand:
    """The recall@10 of the evaluated nodes whose training degree is from `fewest` to `most`."""

    fewest: int
    most: int
    nodes: int
    recall_at_10: float


@attrs.frozen
class Example:
    """A node's top recommendation in the evaluation, and whether it was a held-out edge."""

    source: str
    target: str
    reason: str
    expected_precision: float
    was_hidden: bool


@attrs.frozen
class Curves:
    """Points of one method's ROC curve, and its precision@k for k from 1 to 10."""

    false_positive_rate: tuple[float, ...]
    true_positive_rate: tuple[float, ...]
    precision_at_k: tuple[float, ...]
    by_degree: tuple[DegreeBand, ...] = ()


@attrs.frozen
class GraphSummary:
    """A summary of the graph that is stored with a version."""

    name: str
    nodes: int
    edges: int
    fingerprint: str
    kind: str = "undirected"
    columns: dict[str, str] = attrs.Factory(dict)
    """The column for each role. It has `weight` and `time` only if the graph has those."""
    schema: TableSchema | None = None
    """None in a version that was trained before schemas were stored."""

    def get_read_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` adjusted so that other edges are read as this graph was."""
        has_weights = "weight" in self.columns or options.weight is not None
        weight = options.weight if has_weights else False
        return attrs.evolve(
            options, kind=self.kind, weight=weight, default_columns=self.columns, schema=self.schema
        )


@attrs.frozen
class SplitSummary:
    """The kind of train-test split, and the sizes of its parts."""

    kind: str
    """One of "random", "newest", "given" and "later"."""
    visible_links: int
    hidden_links: int
    test_links: int
    test_non_links: int
    left_out: int
    """The number of held-out edges that are not tested, since an endpoint has no training edge."""
    negative_links: int = 0
    """The number of held-out edges of negative weight, which the counts above exclude."""
    period: tuple[float, float] | None = None
    """In a temporal split, the last timestamp of the training edges and the last of all edges."""

    @property
    def next_period(self) -> str | None:
        """In a temporal split, a phrase for the period to which `expected_precision` refers."""
        if self.period is None:
            return None
        duration = format_duration(*self.period)
        edge_count = format_count(self.hidden_links + self.negative_links, "link")
        return f"the next {duration}, the time that the newest {edge_count} took"


@attrs.frozen
class CurvePoint:
    """The losses at one step of training."""

    step: int
    training_loss: float
    validation_loss: float


@attrs.frozen
class ModelConfig:
    """Everything that is needed to compute a network's inputs on any graph."""

    recipe: str
    features: Mapping[str, tuple[str, ...]]
    """For each network input, the names of its features."""
    settings: Mapping[str, Any]


@attrs.frozen(kw_only=True, repr=False)
class Manifest:
    """The record of a version's training, and its metrics on held-out edges.

    Attributes
    ----------
    name : str
        Such as "v3".
    recipe, seed, settings, device, created, training_seconds, libraries
        How and when it was trained.
    features : dict
        For each of the network's inputs, the names of its features.
    graph : GraphSummary
    split : SplitSummary
    results : dict of str to Result
        The metrics of the recipe and of the baselines.
    newcomers : ColdStartResults or None
        The same for cold-start nodes, which have no training edge, if the version reads attributes.
    curves, learning_curve, calibration, examples
        What the model card shows.

    Examples
    --------
    >>> list(model.manifest.results)
    ['local', 'cn', 'aa', 'ra']
    """

    format: int = FORMAT
    version: int = 0
    recipe: str
    features: dict[str, tuple[str, ...]]
    settings: dict[str, Any]
    seed: int
    graph: GraphSummary
    split: SplitSummary
    results: dict[str, Result]
    newcomers: ColdStartResults | None = None
    curves: dict[str, Curves]
    learning_curve: tuple[CurvePoint, ...]
    calibration: Calibration
    examples: tuple[Example, ...] = ()
    libraries: dict[str, str]
    device: str
    created: str
    training_seconds: float
    token: str = ""
    """The prefix of the names of the version's files in the store."""
    files: dict[str, str] = attrs.Factory(dict)
    """Each file's SHA-256."""

    def __repr__(self) -> str:
        return f"Manifest({self.name}, recipe={self.recipe!r}, graph={self.graph.name!r})"

    @property
    def name(self) -> str:
        """The version's name, such as "v3"."""
        return f"v{self.version}"

    @property
    def model_config(self) -> ModelConfig:
        """The fields that scoring needs."""
        return ModelConfig(self.recipe, self.features, self.settings)
