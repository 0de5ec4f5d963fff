"""`score` and `recommend` as Dask jobs. Workers call the same `Model` methods as a local run."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import pyarrow as pa

from rpdlc import wiring
from rpdlc.adapters.tabular.pair_table import open_pairs
from rpdlc.api.model import Model
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.manifest.manifest import Manifest
from rpdlc.domain.ports import Progress
from rpdlc.domain.read_options import ReadOptions
from rpdlc.services.pair_batches import format_status_counts, get_batch_size, require_any_known_pair
from rpdlc.services.recommend import RecommendationRequest, merge_global_top_k

type _PartResult = tuple[pa.Table, Counter[str]]
"""The output rows of one part, and the number of its pairs with each status."""
type _Task = Callable[[Model, Any], _PartResult]
"""Computes the result of one part of the input."""

_RECOMMENDATIONS_PER_PART = 2**18
_worker_model_lock = threading.Lock()
_worker_models: dict[tuple[str, ...], Model] = {}
"""A worker process's cache. It holds at most one model, which the worker's threads share."""


class ClusterJob:
    """Runs a model on a Dask cluster, and writes Parquet parts to `output_directory`.

    Running the same job again resumes it: only the missing parts are computed.
    """

    def __init__(
        self,
        model: Model,
        scheduler: str,
        output_directory: Path,
        progress: Progress,
        device: str = "auto",
    ) -> None:
        self._model = model
        self._cluster = wiring.build_cluster(scheduler, output_directory, progress)
        self._device = device

    def score(self, pairs: Path, options: ReadOptions, hide_links: bool) -> str:
        """Score the Parquet file or directory `pairs`, and return a one-line summary."""
        graph = self._model.graph
        parts = self._cluster.split_input(pairs, get_batch_size(graph))
        # Detect the endpoint columns once, so that all workers read the same ones.
        with open_pairs(pairs, options, graph.ids) as pair_table:
            source, target = (
                pair_table.table.names[column] for column in pair_table.endpoint_columns
            )
        identity = {
            "score": {str(part.path): part.get_file_signature() for part in parts},
            "columns": pair_table.endpoint_columns,
            "hide_links": hide_links,
        }
        task = partial(_score_part, ReadOptions(source=source, target=target), hide_links)
        status_counts = self._run_parts(identity, task, parts)
        require_any_known_pair(graph, status_counts)
        self._cluster.mark_done()
        notes = pair_table.description_lines[1:]
        return "; ".join([f"{pairs}: {format_status_counts(status_counts)}", *notes])

    def recommend(self, request: RecommendationRequest) -> None:
        """Compute the recommendations for `request`, from `Model.recommend_batches`."""
        parts = [
            request.restrict_to_nodes(nodes)
            for nodes in request.split_nodes(_RECOMMENDATIONS_PER_PART)
        ]
        merge = partial(merge_global_top_k, self._model.graph, request) if request.overall else None
        self._run_parts({"recommend": request.compute_digest()}, _recommend_part, parts, merge)
        self._cluster.mark_done()

    def _run_parts(
        self,
        identity: dict[str, object],
        task: _Task,
        parts: Sequence[Any],
        merge: Callable[[Iterable[pa.Table]], pa.Table] | None = None,
    ) -> Counter[str]:
        """Run `task` on each of `parts`, and return the total count of each pair status.

        `identity` describes the job, so that a different job cannot resume in its directory.
        `merge`, if given, reduces the tables of all parts to one.
        """
        manifest = attrs.evolve(self._model.manifest, calibration=self._model.calibration)
        fingerprint = self._model.graph.fingerprint
        identity = {**identity, "model": manifest.files, "graph": fingerprint}
        serialized = _SerializedModel(manifest, self._model.files(), fingerprint, self._device)
        return self._cluster.run(identity, partial(_run_on_worker, task), serialized, parts, merge)


@attrs.frozen
class _SerializedModel:
    """A model as it is sent to the workers, which therefore need no access to the registry."""

    manifest: Manifest
    files: dict[str, bytes]
    graph_fingerprint: str
    device: str


def _run_on_worker(task: _Task, serialized: _SerializedModel, part: object) -> _PartResult:
    with limit_threads(1):  # Dask already runs one task on each of a worker's threads.
        return task(_load_worker_model(serialized), part)


def _load_worker_model(serialized: _SerializedModel) -> Model:
    """Return this worker's cached model, after replacing it if it is not `serialized`."""
    key = (serialized.manifest.token, serialized.graph_fingerprint, serialized.device)
    with _worker_model_lock:
        if key not in _worker_models:
            _worker_models.clear()
            model = Model.from_files(serialized.manifest, serialized.files, serialized.device)
            _worker_models[key] = model
            # Build the lazy feature tables under the lock, or every thread would build them.
            model.score([])
        return _worker_models[key]


def _score_part(options: ReadOptions, hide_links: bool, model: Model, part: Any) -> _PartResult:
    batches = model.score_batches(
        part.read(), hide_links=hide_links, options=options, text_ids=True
    )
    return pa.concat_tables(batches), batches.counts


def _recommend_part(model: Model, request: RecommendationRequest) -> _PartResult:
    return pa.concat_tables(model._iterate_recommendations(request)), Counter()
