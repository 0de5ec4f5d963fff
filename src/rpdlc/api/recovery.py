"""Recovery of a trained model when its registry fails, most often because the disk is full."""

import errno
import logging
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import attrs

from rpdlc import wiring
from rpdlc.api.inputs import Location
from rpdlc.domain.errors import RegistryError
from rpdlc.domain.manifest.manifest import Manifest
from rpdlc.services.registry.registry import Registry

_FALLBACK_DIRECTORIES = (None, "~", "/dev/shm")
"""Tried in order. None is the temporary directory; the last is in memory, so it needs no disk."""


class UnpublishedModelError(RegistryError):
    """A model was trained, but its registry could not store it.

    Attributes
    ----------
    fallback_registry : pathlib.Path or None
        A registry that holds the model, for `Registry.publish_from`. None if no write succeeded.
    manifest : Manifest
    files : dict of str to bytes
        The model in memory, for `Registry.publish` or `Model.from_files`.
    """

    fallback_registry: Path | None
    manifest: Manifest
    files: dict[str, bytes]


@attrs.frozen
class RecoveringRegistry(Registry):
    """The registry of a training run: `publish` does not lose the model when the store fails."""

    def publish(self, manifest: Manifest, files: Mapping[str, bytes]) -> Manifest:
        """Publish. On failure, save to a fallback registry and raise `UnpublishedModelError`."""
        try:
            return self._publish_or_evict_cache(manifest, files)
        except (OSError, RegistryError) as cause:
            directory = _save_to_fallback_registry(manifest, files)
            error = UnpublishedModelError(self._describe_failure(cause, directory))
            error.fallback_registry, error.manifest, error.files = directory, manifest, dict(files)
            raise error from cause

    def _publish_or_evict_cache(self, manifest: Manifest, files: Mapping[str, bytes]) -> Manifest:
        try:
            return super().publish(manifest, files)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        # The cache is the largest thing that training writes, and all of it can be recomputed.
        logging.getLogger("rpdlc").warning("the disk is full: clearing the cache to save the model")
        wiring.build_cache().clear()
        return super().publish(manifest, files)

    def _describe_failure(self, cause: Exception, directory: Path | None) -> str:
        reason = getattr(cause, "strerror", None) or cause
        failure = f"the registry at {self.url} could not store the trained model ({reason})"
        if directory is None:
            return (
                f"{failure}, and no fallback directory could either: fix that and train again, or "
                "in Python call Registry.publish(error.manifest, error.files)"
            )
        command = shlex.join(["rpdlc", "models", "publish", str(directory), "--registry", self.url])
        return (
            f"{failure}, so it is saved in {directory}: fix that, then call "
            f"Registry.publish_from in Python, or run {command}"
        )


def open_training_registry(location: Location | None) -> Registry:
    """Open the registry that `train` publishes to."""
    registry = wiring.build_registry(location)
    return RecoveringRegistry(registry.store, registry.url)


def _save_to_fallback_registry(manifest: Manifest, files: Mapping[str, bytes]) -> Path | None:
    """Publish to a new private directory, and return it; None if every parent directory fails."""
    for parent in _FALLBACK_DIRECTORIES:
        directory = None
        try:
            parent_path = Path(parent).expanduser() if parent else None
            directory = Path(tempfile.mkdtemp(prefix="rpdlc-unpublished-", dir=parent_path))
            wiring.build_registry(directory).publish(manifest, files)
            return directory
        except OSError, RuntimeError:  # `expanduser` raises RuntimeError without a home directory.
            if directory:
                shutil.rmtree(directory, ignore_errors=True)
    return None
