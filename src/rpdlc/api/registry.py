"""Opening a registry, to list, alias, remove and verify its versions."""

import os

from rpdlc import wiring
from rpdlc.api.checks import check_argument_types
from rpdlc.services.registry.registry import Registry


@check_argument_types
def open_registry(location: str | os.PathLike[str] | None = None) -> Registry:
    """Open a registry, to list, alias, remove and verify its versions.

    Parameters
    ----------
    location : path or URL, optional
        Defaults to `$RPDLC_REGISTRY`, or ./registry.

    Returns
    -------
    Registry

    Raises
    ------
    RegistryError
        If no store plugin supports the URL's scheme, or the path is a file.

    Examples
    --------
    >>> rpdlc.open_registry().list()[0].manifest.graph.edges
    254
    """
    return wiring.build_registry(location)
