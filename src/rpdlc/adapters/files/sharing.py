"""Retries for Windows sharing violations: an open file cannot be replaced or deleted there."""

import time
from collections.abc import Callable
from pathlib import Path

_TIMEOUT_SECONDS = 3.0
_POLL_INTERVAL_SECONDS = 0.02


def retry_while_in_use[T](path: Path, operation: Callable[[], T]) -> T:
    """Call `operation` on `path` until it raises no `PermissionError`, or the timeout expires.

    Windows reports a file that another process has open as it reports a missing permission.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        try:
            return operation()
        except PermissionError as error:
            if time.monotonic() >= deadline:
                reason = "access denied: close any program that has it open, or check permissions"
                raise PermissionError(error.errno, reason, str(path)) from error
            time.sleep(_POLL_INTERVAL_SECONDS)


def replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination` atomically, once no reader has `destination` open."""
    retry_while_in_use(destination, lambda: source.replace(destination))
