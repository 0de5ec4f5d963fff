"""The composition root: it builds the adapters behind the domain's ports.

Adapters that are slow to import are imported lazily, so that a command loads only those it uses.
"""

import os
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from rpdlc.adapters.cache.file_cache import FileCache
from rpdlc.adapters.cuda import has_cuda_driver
from rpdlc.adapters.directories import get_cache_directory
from rpdlc.adapters.files.urls import require_local_path
from rpdlc.adapters.stores.plugins import open_store
from rpdlc.domain.errors import InputError
from rpdlc.domain.ports import Dependencies, DeviceNetwork, Progress, Trainer, ignore_progress
from rpdlc.services.registry.registry import Registry

if TYPE_CHECKING:
    from rpdlc.adapters.dask import Cluster
    from rpdlc.domain.export.exported_model import Exporter

type Location = str | os.PathLike[str]
_RECORDED_LIBRARIES = (
    "rpdlc", "torch", "onnx", "onnxruntime", "onnxruntime-gpu", "numpy", "numba", "igraph",
    "scikit-learn",
)  # fmt: skip


def build_cache() -> FileCache:
    """Build the feature cache that `RPDLC_CACHE_DIR` and `RPDLC_CACHE_MB` configure."""
    directory = get_cache_directory()
    max_megabytes = os.environ.get("RPDLC_CACHE_MB")
    if not max_megabytes:
        return FileCache(directory, keeps_oversized=True)
    if not max_megabytes.isdecimal():
        raise InputError(f"RPDLC_CACHE_MB must be a non-negative integer, not {max_megabytes!r}")
    return FileCache(directory, int(max_megabytes) * 10**6)


def build_registry(location: Location | None = None) -> Registry:
    """Build the registry at `location`, which defaults to `RPDLC_REGISTRY`, then ./registry."""
    url = os.fspath(location or os.environ.get("RPDLC_REGISTRY") or "./registry")
    return Registry(open_store(url), url)


def build_dependencies(
    device: str = "auto", progress: Progress = ignore_progress, *, for_scoring: bool = False
) -> Dependencies:
    """Build the adapters that the services need, on `device`: "auto", "cpu" or "cuda".

    Unless `for_scoring` is set, "cuda" applies to torch only, and the evaluation that follows
    training may fall back to the CPU.
    """
    from rpdlc.adapters.graphs.measures import IgraphMeasures

    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"`device` must be auto, cpu or cuda, not {device!r}")

    # Fail now: the trainer is built only after the features have been computed.
    if device == "cuda" and not for_scoring and not has_cuda_driver():
        raise InputError(
            "torch cannot use CUDA here (no CUDA device is found): use `device='cpu'` or auto"
        )
    inference_device = device if for_scoring or device == "cpu" else "auto"

    def build_trainer() -> Trainer:
        from rpdlc.adapters.torch.trainer import TorchTrainer

        return TorchTrainer(device)

    def open_network(model: bytes) -> DeviceNetwork:
        from rpdlc.adapters.onnx import runtime

        return runtime.open_network(model, inference_device)

    return Dependencies(build_cache(), IgraphMeasures(), build_trainer, open_network, progress)


def get_library_versions() -> dict[str, str]:
    """Return the version of each installed library that a manifest records."""
    return {
        name: distribution.version
        for name in _RECORDED_LIBRARIES
        for distribution in metadata.distributions(name=name)
    }


def get_exporter() -> Exporter:
    """Return the ONNX exporter. The module itself implements the `Exporter` protocol."""
    from rpdlc.adapters.onnx import embedded

    return embedded


def build_cluster(scheduler: str, output_directory: Path, progress: Progress) -> Cluster:
    """Build the adapter that runs jobs on the Dask scheduler at the address `scheduler`."""
    from rpdlc.adapters.dask import Cluster

    require_local_path(output_directory, "use a directory that all machines share")
    return Cluster(scheduler, output_directory.absolute(), progress)
