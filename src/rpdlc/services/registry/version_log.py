"""An append-only log that serializes the aliasing and the removal of one version.

The entries are the keys `turns/v3.1`, `turns/v3.2` and so on. `Store.create` acts as a
compare-and-swap: whoever creates the next entry knows that nothing was appended since it read the
last one.

- `Registry.remove` reads the log, finds no alias, and appends REMOVED. Nothing may follow that.
- `Registry.alias` appends ALIASING, writes the alias, and appends ALIASED.

If the removal missed the alias, the two compete for an entry, and exactly one succeeds. There is no
lock: a process that is killed after ALIASING delays the next caller by `ALIAS_TIMEOUT_SECONDS`.
"""

import time

import attrs

from rpdlc.domain.ports import Store

ALIASING = b"aliasing\n"
ALIASED = b"aliased\n"
REMOVED = b"removed\n"
ALIAS_TIMEOUT_SECONDS = 3.0
"""How long an alias write may take. A slower one can lose to a removal, and then rolls back."""
_POLL_INTERVAL_SECONDS = 0.02


@attrs.frozen
class VersionLog:
    """The log of the version with the number `version`."""

    store: Store
    version: int

    def read_last_entry(self, wait: bool = True) -> tuple[int, bytes]:
        """Return the last entry's sequence number and content, or (0, ALIASED) for an empty log.

        With `wait`, poll while that entry is ALIASING, for up to `ALIAS_TIMEOUT_SECONDS` per entry.
        """
        awaited_number = 0
        deadline = 0.0
        while number := max(self._list_entry_numbers(), default=0):
            try:
                content = self.store.read(self._get_entry_key(number))
            except FileNotFoundError:  # only a removal clears the log
                return number, REMOVED
            if number != awaited_number:
                awaited_number = number
                deadline = time.monotonic() + ALIAS_TIMEOUT_SECONDS
            if content != ALIASING or not wait or time.monotonic() >= deadline:
                return number, content
            time.sleep(_POLL_INTERVAL_SECONDS)
        return 0, ALIASED

    def try_append_after(self, number: int, content: bytes) -> bool:
        """Create the entry `number` + 1. Return False if it already exists."""
        return self.store.create(self._get_entry_key(number + 1), content)

    def append(self, content: bytes) -> bool:
        """Append ALIASING or ALIASED, retrying on conflict. Return False if the log has REMOVED."""
        while True:
            number, last_content = self.read_last_entry(wait=content == ALIASING)
            if last_content == REMOVED:
                return False
            if self.try_append_after(number, content):
                return True

    def clear(self) -> None:
        """Delete the log. Call this only after a tombstone has replaced the version's manifest."""
        for number in sorted(self._list_entry_numbers()):
            self.store.delete(self._get_entry_key(number))

    def _list_entry_numbers(self) -> list[int]:
        suffixes = (name.removeprefix(f"v{self.version}.") for name in self.store.list("turns"))
        return [int(suffix) for suffix in suffixes if suffix.isdecimal()]

    def _get_entry_key(self, number: int) -> str:
        return f"turns/v{self.version}.{number}"
