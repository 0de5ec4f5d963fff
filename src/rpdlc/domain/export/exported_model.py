"""The components of an exported file, and the port that converts them to ONNX."""

from collections.abc import Mapping
from typing import Protocol

import attrs
import pyarrow as pa

from rpdlc.domain.compute.arrays import BoolArray, Float32Array, Float64Array
from rpdlc.domain.export.student_features import StudentNodeFeatures
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


@attrs.frozen(eq=False)
class EmbeddedModel:
    """A model that is exported unchanged, since its input is the feature rows of two nodes."""

    rows: Float32Array
    """The precomputed features of each node."""
    network: bytes


@attrs.frozen(eq=False)
class Student:
    """A small network distilled from a model. It reads short paths and `node_features`."""

    node_features: StudentNodeFeatures
    network: bytes


@attrs.frozen(eq=False)
class ExportedModel:
    """The contents of an exported file: a lookup table of logits, and a fallback model."""

    graph: Graph
    stored_pairs: Pairs
    """The non-edges in the lookup table, in the order of `Kind.deduplicate`."""
    stored_logits: Float32Array
    fallback: EmbeddedModel | Student | None
    """The model for the non-edges outside `stored`, or None if there are none."""
    metadata: Mapping[str, str]


class Exporter(Protocol):
    """Builds and runs ONNX files."""

    def build_onnx(self, exported: ExportedModel) -> bytes:
        """Return the serialized ONNX model of `exported`, whose inputs are node ids."""

    def run_onnx(
        self, model: bytes, sources: pa.Array, targets: pa.Array
    ) -> tuple[Float64Array, BoolArray]:
        """Return the exported `model`'s score for each pair of ids, and whether it is exact."""

    def compute_student_inputs(
        self, graph: Graph, node_features: StudentNodeFeatures, pairs: Pairs
    ) -> Float32Array:
        """Return the student's [pair, feature] input, computed by the exported operators."""

    def make_portable(self, network: bytes) -> bytes:
        """Return a stored `network` in a form that loads wherever an exported file does."""
