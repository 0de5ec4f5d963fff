"""Detection of URLs in arguments that take a local path."""

import os
import re

from rpdlc.domain.errors import InputError

# `pathlib` collapses `s3://bucket` to `s3:/bucket`. A one-letter scheme is a Windows drive.
_SCHEME = re.compile(r"\s*([A-Za-z][\w+.:-]+):[/\\]+")


def is_url(location: str | os.PathLike[str]) -> bool:
    """Return whether `location` starts with a URL scheme, even after `pathlib` normalized it."""
    return _SCHEME.match(os.fspath(location)) is not None


def require_local_path(location: str | os.PathLike[str], hint: str) -> None:
    """Raise `InputError`, with `hint` as the remedy, if `location` is a URL."""
    if scheme := _SCHEME.match(os.fspath(location)):
        raise InputError(
            f"{os.fspath(location)}: expected a local path, got a URL with the scheme "
            f"{scheme[1]}://; {hint}"
        )
