"""The directories for datasets and for the cache, which environment variables can override."""

import os
from pathlib import Path

import platformdirs

from rpdlc.adapters.files.urls import require_local_path


def get_data_directory() -> Path:
    """Return `$RPDLC_DATA_DIR`, or the platform's directory for user data."""
    return _get_directory("RPDLC_DATA_DIR", platformdirs.user_data_dir("rpdlc"))


def get_cache_directory() -> Path:
    """Return `$RPDLC_CACHE_DIR`, or the platform's cache directory."""
    return _get_directory("RPDLC_CACHE_DIR", platformdirs.user_cache_dir("rpdlc"))


def _get_directory(variable: str, default: str) -> Path:
    location = os.environ.get(variable) or default
    require_local_path(location, f"set {variable} to a local directory")
    return Path(location).expanduser()
