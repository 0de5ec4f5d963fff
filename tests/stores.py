"""A stored registry to copy versions from, and a store wrapper for injecting faults and races."""

import itertools
from collections.abc import Callable
from pathlib import Path

import rpdlc
from rpdlc.services.registry.registry import Registry

FORMAT_1_REGISTRY = Path(__file__).parent / "compatibility" / "data" / "format-1"


def publish_v1_copy(target: Registry) -> str:
    """Publish v1 of `FORMAT_1` in `target`, and return the name of the new version."""
    return target.publish_from(rpdlc.open_registry(FORMAT_1_REGISTRY), "v1").name


type StoreHook = Callable[[int, str, str], object]
"""Takes the index of a call to a store, the method's name and the key."""


class InterceptedStore:
    """A proxy that calls `before` ahead of each method call on `store`."""

    def __init__(self, store: rpdlc.Store, before: StoreHook) -> None:
        self._store = store
        self._before = before
        self._call_indices = itertools.count()

    def __getattr__(self, method_name: str) -> Callable[..., object]:
        def call_method(key: str, *content: bytes) -> object:
            self._before(next(self._call_indices), method_name, key)
            return getattr(self._store, method_name)(key, *content)

        return call_method


def intercept_store_calls(registry: Registry, before: StoreHook) -> Registry:
    """Return a registry on the same store that calls `before` ahead of each store operation."""
    return Registry(InterceptedStore(registry.store, before), registry.url)


def try_registry_action(action: Callable[..., object], *arguments: object) -> bool:
    """Call `action(*arguments)`, and return whether it raised no `RegistryError`."""
    try:
        action(*arguments)
    except rpdlc.RegistryError:
        return False
    return True
