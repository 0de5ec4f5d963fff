"""The digest of the package's source, which is part of the key of everything cached on disk."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[2]


@cache
def compute_source_digest() -> str:
    """Return a hash of every source file of the package."""
    digest = hashlib.sha256()
    for directory, subdirectories, file_names in _PACKAGE_DIRECTORY.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(file_names):
            if name.endswith(".py"):
                digest.update((directory / name).read_bytes())
    return digest.hexdigest()[:12]
