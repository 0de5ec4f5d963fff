"""Lookup of the store for a URL among the entry points of the group `rpdlc.stores`."""

from importlib.metadata import entry_points

from rpdlc.adapters.files.urls import is_url
from rpdlc.domain.errors import RegistryError
from rpdlc.domain.ports import Store


def open_store(url: str) -> Store:
    """Return the store that the scheme of `url` selects. A plain path has the scheme `file`."""
    if is_url(url) and "://" not in url:
        raise RegistryError(
            f"the registry URL {url} has no '//' after its scheme: add it, and in Python pass "
            "the URL as a str, since pathlib.Path removes a slash"
        )
    scheme = url.partition("://")[0].lower() if "://" in url else "file"
    plugins = entry_points(group="rpdlc.stores")
    if scheme not in plugins.names:
        known_schemes = ", ".join(f"{name}://" for name in sorted(plugins.names))
        raise RegistryError(
            f"no store handles {scheme}://: install its plugin, or use a folder or {known_schemes}"
        )
    store: Store = plugins[scheme].load()(url)
    return store
