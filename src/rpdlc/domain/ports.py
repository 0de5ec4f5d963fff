"""The interfaces through which the services reach storage, training and ONNX."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import attrs

from rpdlc.domain.compute.arrays import ArrayDict, Float32Array
from rpdlc.domain.manifest.manifest import CurvePoint

if TYPE_CHECKING:  # they import numba, which listing the registry does not need
    from rpdlc.domain.config import NetworkConfig
    from rpdlc.domain.graph.graph import Graph
    from rpdlc.domain.graph.ids import NodeIds
    from rpdlc.domain.sampling.examples import Examples

type TrainingTask = tuple[NetworkConfig, Examples]
"""A network to train, and its examples."""

type Progress = Callable[[str, int, int], None]
"""A callback that receives a stage's name, its completed count and its total (0 if unknown)."""


def ignore_progress(stage: str, completed: int, total: int) -> None:
    """Discard a progress update. This is the default `Progress`."""


class Network(Protocol):
    """Maps the inputs of oriented pairs to one logit each. It is thread-safe."""

    @property
    def preferred_batch_size(self) -> int:
        """The row count that callers should collect for one call. Any count works."""

    def __call__(self, inputs: ArrayDict) -> Float32Array: ...


class DeviceNetwork(Network, Protocol):
    """A `Network` that reports where it runs."""

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda"."""

    @property
    def gpu_skipped_because(self) -> str:
        """Why it runs on the CPU though there is a GPU; empty if it does not."""


class Store(Protocol):
    """A key-value store of bytes, with keys such as `versions/v3.json`. Every write is atomic.

    A plugin is a class with these five methods, constructed with the registry's URL. It raises
    `OSError` when its backend fails. docs/registry.md has a working example.
    """

    def read(self, key: str) -> bytes:
        """Return the content of `key`. Raises `FileNotFoundError` if it is absent."""

    def list(self, directory: str, /) -> list[str]:
        """Return the names directly in `directory`, in any order; an empty list if it is absent."""

    def put(self, key: str, content: bytes) -> None:
        """Write `content` to `key`, replacing any existing content."""

    def create(self, key: str, content: bytes) -> bool:
        """Atomically write `content` only if `key` is absent, and return whether it was written."""

    def delete(self, key: str) -> None:
        """Delete `key`. An absent key is not an error."""


class Cache(Protocol):
    """A cache of derived arrays. On any cache failure, a method returns `compute()`."""

    def load_or_compute_features(
        self,
        key: Mapping[str, object],
        columns: Mapping[str, Sequence[str]],
        ids: NodeIds,
        compute: Callable[[], ArrayDict],
    ) -> ArrayDict:
        """Return arrays with a row for each example or node, cached under `key` as a table.

        Users can query that table. `columns` gives, for some of the arrays, the names of the
        entries along the last axis. `ids` are the graph's node ids.
        """

    def load_or_compute_tables(
        self, key: Mapping[str, object], compute: Callable[[], ArrayDict]
    ) -> ArrayDict:
        """Return arrays of any shape, cached under `key` and memory-mapped."""


class GraphMeasures(Protocol):
    """Computes graph-level statistics."""

    def count_pairs_by_distance(self, graph: Graph) -> list[int]:
        """Return the number of unordered pairs at each shortest-path distance 1, 2, 3, ..."""


@attrs.frozen
class TrainingResult:
    """A trained network, with the record of its training."""

    network: bytes
    """The serialized ONNX model, whose outputs were verified against the trained network."""
    curve: tuple[CurvePoint, ...]
    device: str
    settings: Mapping[str, object]


class Trainer(Protocol):
    """Trains networks."""

    def fit(
        self, tasks: Sequence[TrainingTask], seed: int, progress: Progress
    ) -> list[TrainingResult]:
        """Train one network for each task, concurrently."""


@attrs.frozen
class Dependencies:
    """The adapters that are injected into the services."""

    cache: Cache
    measures: GraphMeasures
    build_trainer: Callable[[], Trainer]
    """Called only when there is something to train, since it imports torch. It raises if the
    requested device is unavailable."""
    open_network: Callable[[bytes], DeviceNetwork]
    progress: Progress = ignore_progress
