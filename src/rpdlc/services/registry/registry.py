"""The model registry: versions and aliases, implemented on top of any `Store`.

versions/v3.json            the manifest, whose creation commits the version; later its tombstone
files/<token>.network.onnx  a file that the manifest references, written before it
aliases/production          the text `v3`
turns/v3.1                  an entry of the `VersionLog`, which serializes aliasing and removal
"""

import contextlib
import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence

import attrs

from rpdlc.domain.errors import InputError, RegistryError
from rpdlc.domain.manifest.manifest import FORMAT, Manifest
from rpdlc.domain.manifest.serialization import (
    CorruptManifestError,
    build_manifest,
    parse_manifest_fields,
    serialize_manifest,
)
from rpdlc.domain.ports import Store
from rpdlc.services.registry.stored_files import StoredFiles, get_file_key
from rpdlc.services.registry.version_log import ALIASED, ALIASING, REMOVED, VersionLog

Faults = list[str]
"""Error messages. The alias is needed because `Registry.list` shadows the builtin."""
LATEST = "latest"
_VERSION_PATTERN = re.compile(r"[vV]?([0-9]{1,18})")
_ALIAS_PATTERN = re.compile(r"[a-z][a-z0-9_-]{0,63}")
_MANIFEST_NAME_PATTERN = re.compile(r"v([0-9]+)\.json")
_LIST_VERSIONS_HINT = "list its versions to see their names"


@attrs.frozen
class Listing:
    """One entry of `Registry.list`.

    Attributes
    ----------
    version : str
        The version's name, such as "v3".
    aliases : tuple of str
        The aliases that point at it.
    manifest : Manifest or None
        None if it cannot be read.
    fault : str
        The error message if the manifest cannot be read, and otherwise empty.
    """

    version: str
    aliases: tuple[str, ...]
    manifest: Manifest | None = attrs.field(repr=False)
    fault: str = attrs.field(default="", repr=False)


@attrs.frozen
class Registry:
    """Numbered versions and their aliases, as `open_registry` returns them.

    A reference to a version is "v3", 3, an alias or "latest". A store that fails raises `OSError`.

    Examples
    --------
    >>> rpdlc.open_registry().manifest("v1").recipe
    'local'
    """

    store: Store = attrs.field(repr=False)
    url: str

    def check_writable(self) -> None:
        """Run each step of publishing on temporary keys. Raises `RegistryError` if one fails."""
        temporary_name = f"{secrets.token_hex(12)}.trial"
        file_key = f"files/{temporary_name}"
        manifest_key = f"versions/{temporary_name}"
        try:
            self._list_version_numbers()
            self.store.put(file_key, b"trial")
            for content in (b"first", b"second"):
                self.store.create(manifest_key, content)
            if self.store.read(manifest_key) != b"first":
                raise OSError("its store lets one new version overwrite another")
        except OSError as error:
            raise RegistryError(
                f"the registry at {self.url} cannot be written ({_format_os_error(error)}): "
                "fix that, or name another `registry`"
            ) from error
        finally:
            for key in (file_key, manifest_key):
                with contextlib.suppress(OSError):  # training must not need permission to delete
                    self.store.delete(key)

    def publish(self, manifest: Manifest, files: Mapping[str, bytes]) -> Manifest:
        """Atomically store a model as the next version.

        Parameters
        ----------
        manifest : Manifest
            Its version number, token and file hashes are replaced.
        files : mapping of str to bytes
            The content of each file, by name.

        Returns
        -------
        Manifest
            The manifest of the new version.
        """
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = attrs.evolve(manifest, version=0, token=secrets.token_hex(12), files=hashes)
        with contextlib.suppress(OSError):
            self._files.collect_garbage(self._read_manifest_contents)
        try:
            with self._files.write_pending(manifest.token, files):
                while True:  # retry while concurrent publishers take the next number
                    number = max([manifest.version, *self._list_version_numbers()]) + 1
                    manifest = attrs.evolve(manifest, version=number)
                    key = _get_manifest_key(number)
                    is_created = self.store.create(key, serialize_manifest(manifest))
                    if is_created or self._is_committed(manifest):
                        return manifest
        except BaseException:
            with contextlib.suppress(OSError):
                if not self._is_committed(manifest):
                    self._files.delete(manifest.token)
            raise

    def publish_from(self, source: Registry, reference: str | int = LATEST) -> Manifest:
        """Copy a version of another registry into this one, as its next version.

        Parameters
        ----------
        source : Registry
            For example, the directory in which `train` saved a model that it could not publish.
        reference : str or int
            The version in `source`.

        Returns
        -------
        Manifest
            The manifest of the new version.

        Raises
        ------
        RegistryError
            If `source` has no such version, or it is damaged.

        Examples
        --------
        >>> rpdlc.open_registry("backup").publish_from(rpdlc.open_registry(), "v1").name
        'v1'
        """
        manifest = source.manifest(reference)
        files = {name: source.read_file(manifest, name) for name in manifest.files}
        return self.publish(manifest, files)

    def manifest(self, reference: str | int = LATEST) -> Manifest:
        """Read a version's manifest.

        Parameters
        ----------
        reference : str or int
            A version's name or number, an alias, or "latest".

        Returns
        -------
        Manifest

        Raises
        ------
        RegistryError
            If there is no such version, or it is damaged or from a newer release.

        Examples
        --------
        >>> rpdlc.open_registry().manifest("latest").seed
        0
        """
        return self._resolve_reference(reference, skipped_errors=(_UnfinishedRemovalError,))

    def list(self) -> Sequence[Listing]:
        """List every version, oldest first. An unreadable one is listed with its error message.

        Returns
        -------
        list of Listing

        Examples
        --------
        >>> rpdlc.open_registry().list()[0]
        Listing(version='v1', aliases=())
        """
        alias_targets = self.aliases()
        listings = []
        for number in self._list_version_numbers():
            version = f"v{number}"
            aliases = tuple(name for name, target in alias_targets.items() if target == number)
            try:
                if manifest := self._read_manifest(number):
                    listings.append(Listing(manifest.name, aliases, manifest))
            except RegistryError as error:
                listings.append(Listing(version, aliases, None, str(error)))
            except OSError as error:
                fault = self._format_read_error(version, _get_manifest_key(number), error)
                listings.append(Listing(version, aliases, None, fault))
        return listings

    def read_file(self, manifest: Manifest, name: str) -> bytes:
        """Return the content of a version's file `name`.

        Raises `RegistryError` if it is missing, or if its SHA-256 differs from that in `manifest`.
        """
        key = get_file_key(manifest.token, name)
        hint = "restore it, or train again"
        try:
            content = self.store.read(key)
        except FileNotFoundError:
            raise RegistryError(
                f"{manifest.name}: {name} is missing ({key} in {self.url}): {hint}"
            ) from None
        if hashlib.sha256(content).hexdigest() != manifest.files.get(name):
            raise RegistryError(
                f"{manifest.name}: {name} was changed after training ({key} in {self.url}): {hint}"
            )
        return content

    def verify(self, reference: str | int | None = None) -> dict[str, Faults]:
        """Check the integrity of the manifest and the files of one version, or of all.

        Parameters
        ----------
        reference : str or int, optional
            The version to check. By default, every version and every alias is checked.

        Returns
        -------
        dict of str to list of str
            The error messages of each version and each faulty alias; empty for an intact version.

        Raises
        ------
        RegistryError
            If `reference` names no version.

        Examples
        --------
        >>> rpdlc.open_registry().verify("v1")
        {'v1': []}
        """
        if reference is not None:
            manifest = self.manifest(reference)
            return {manifest.name: self._verify_files(manifest)}
        faults = {
            listing.version: (
                self._verify_files(listing.manifest) if listing.manifest else [listing.fault]
            )
            for listing in self.list()
        }
        return faults | {alias: [fault] for alias, fault in self.find_alias_faults().items()}

    def aliases(self) -> dict[str, int]:
        """Return the version number of each alias, or 0 for an alias that cannot be read."""
        return {
            name: 0 if isinstance(target, OSError) else target
            for name, target in self._read_all_aliases().items()
        }

    def find_alias_faults(self) -> dict[str, str]:
        """Return an error message for each alias that cannot be read or points at no version."""
        faults = {}
        for name, target in self._read_all_aliases().items():
            if isinstance(target, OSError):
                key = _get_alias_key(name)
                faults[name] = self._format_read_error(f"the alias {name}", key, target)
                continue
            # An unreadable manifest is reported for its version, not for the alias.
            with contextlib.suppress(RegistryError, OSError):
                if not self._read_manifest(target):
                    faults[name] = _format_dangling_alias(name)
        return faults

    def alias(self, name: str, reference: str | int) -> Manifest:
        """Create the alias `name` for a version, or move it there.

        Parameters
        ----------
        name : str
            Letters, digits, - and _, starting with a letter.
        reference : str or int
            The version.

        Returns
        -------
        Manifest
            The manifest of the version.

        Raises
        ------
        InputError
            If `name` is not a valid alias.
        RegistryError
            If there is no such version, or its removal has begun.

        Examples
        --------
        >>> registry = rpdlc.open_registry()
        >>> registry.alias("production", "v1").name
        'v1'
        >>> registry.unalias("production")
        """
        name = name.lower()
        if not _ALIAS_PATTERN.fullmatch(name) or _VERSION_PATTERN.fullmatch(name) or name == LATEST:
            raise InputError(
                f"{name!r} cannot be an alias: use letters, digits, - and _, starting with a "
                "letter, and neither 'latest' nor a version's name; for example, production"
            )
        manifest = self.manifest(reference)
        log = VersionLog(self.store, manifest.version)

        def append_entry(content: bytes) -> None:
            # A finished removal has cleared the log, so only the tombstone records it.
            if not (log.append(content) and self._read_manifest(manifest.version)):
                raise RegistryError(
                    f"{manifest.name} is being removed: point {name} at another version"
                )

        append_entry(ALIASING)
        previous_target = None
        with contextlib.suppress(OSError):  # an unreadable alias is repaired by setting it again
            previous_target = self._read_alias(name)
        self._write_alias(name, manifest.version)
        try:
            append_entry(ALIASED)
        except RegistryError:
            # A removal won the race. Roll back, unless another writer has moved the alias since.
            if self._read_alias(name) == manifest.version:
                self._write_alias(name, previous_target)
            raise
        return manifest

    def unalias(self, name: str) -> None:
        """Delete the alias `name`, but not its version. Raises `RegistryError` if there is none."""
        if name.lower() not in self.aliases():
            raise self._build_not_found_error(f"alias {name!r}", _LIST_VERSIONS_HINT)
        self._write_alias(name.lower(), None)

    def remove(self, reference: str | int) -> str:
        """Delete a version, even a damaged one. Its number is never reused.

        If the removal fails partway, repeating the call completes it.

        Parameters
        ----------
        reference : str or int
            The version.

        Returns
        -------
        str
            The version's name.

        Raises
        ------
        RegistryError
            If there is no such version, or an alias points at it or cannot be read.

        Examples
        --------
        >>> registry = rpdlc.open_registry()
        >>> copy = registry.publish(model.manifest, model.files())
        >>> registry.remove(copy.name) == copy.name
        True
        """
        try:
            manifest = self._resolve_reference(reference)
            number, token = manifest.version, manifest.token
        except _RemovableError as error:
            number, token = error.number, error.token
        log = VersionLog(self.store, number)
        while True:
            entry_number, last_content = log.read_last_entry()
            self._require_no_alias(number)
            if last_content == REMOVED or log.try_append_after(entry_number, REMOVED):
                break
        try:
            # The tombstone holds the token until the files are deleted, so that a retry finds them.
            self._write_tombstone(number, token)
            if token:
                self._files.delete(token)
            else:
                self._files.collect_garbage(self._read_manifest_contents, include_unmarked=True)
            log.clear()
            self._write_tombstone(number)
        except OSError as error:
            message = (
                f"{_format_os_error(error)}: v{number} is half removed; "
                "fix that, and remove it again"
            )
            raise (OSError(error.errno, message) if error.errno else OSError(message)) from error
        return f"v{number}"

    @property
    def _files(self) -> StoredFiles:
        return StoredFiles(self.store)

    def _verify_files(self, manifest: Manifest) -> Faults:
        """Return an error message for each of a version's files that fails `read_file`."""
        faults = []
        for name in manifest.files:
            try:
                self.read_file(manifest, name)
            except RegistryError as error:
                faults.append(str(error))
            except OSError as error:
                key = get_file_key(manifest.token, name)
                faults.append(self._format_read_error(manifest.name, key, error))
        return faults

    def _resolve_reference(
        self, reference: str | int, skipped_errors: tuple[type[Exception], ...] = ()
    ) -> Manifest:
        """Return the manifest of `reference`. "latest" skips any that raise `skipped_errors`."""
        reference = str(reference).strip()
        name = reference.lower()
        if name == LATEST:
            for latest_number in reversed(self._list_version_numbers()):
                with contextlib.suppress(*skipped_errors):
                    if manifest := self._read_manifest(latest_number):
                        return manifest
            raise self._build_not_found_error(
                "version yet", "train one first, or name another `registry`"
            )
        version_match = _VERSION_PATTERN.fullmatch(name)
        number = int(version_match[1]) if version_match else self._read_alias(name)
        if number is not None:
            if manifest := self._read_manifest(number):
                return manifest
            if not version_match:
                raise RegistryError(_format_dangling_alias(name))
        raise self._build_not_found_error(f"version {reference!r}", _LIST_VERSIONS_HINT)

    def _read_alias(self, name: str) -> int | None:
        """Return an alias's version number: 0 if it is malformed, and None if it does not exist."""
        if not _ALIAS_PATTERN.fullmatch(name):
            return None
        try:
            text = self.store.read(_get_alias_key(name)).decode(errors="replace")
        except FileNotFoundError:
            return None
        match = _VERSION_PATTERN.fullmatch(text.strip())
        return int(match[1]) if match else 0

    def _read_all_aliases(self) -> dict[str, int | OSError]:
        """Return each alias's version number, or the error that reading it raised."""
        targets: dict[str, int | OSError] = {}
        for name in sorted(self.store.list("aliases")):
            try:
                if (target := self._read_alias(name)) is not None:
                    targets[name] = target
            except OSError as error:
                targets[name] = error
        return targets

    def _write_alias(self, name: str, number: int | None) -> None:
        """Point the alias `name` at version `number`, or delete it if `number` is None or 0."""
        if number:
            self.store.put(_get_alias_key(name), f"v{number}\n".encode())
        else:
            self.store.delete(_get_alias_key(name))

    def _require_no_alias(self, number: int) -> None:
        """Raise `RegistryError` if an alias points at version `number`, or cannot be read."""
        targets = self._read_all_aliases()
        if names := [name for name, target in targets.items() if target == number]:
            raise RegistryError(
                f"v{number} is in use as {', '.join(names)}: point that elsewhere, or delete it"
            )
        for name, target in targets.items():
            if isinstance(target, OSError):
                subject = f"v{number} may be in use as {name}"
                raise RegistryError(self._format_read_error(subject, _get_alias_key(name), target))

    def _write_tombstone(self, number: int, token: str | None = None) -> None:
        """Replace a manifest by a tombstone, which prevents the reuse of `number`.

        A `token`, even an empty one, marks the removal as unfinished.
        """
        fields: dict[str, object] = {"removed": True}
        if token is not None:
            fields["token"] = token
        self.store.put(_get_manifest_key(number), f"{json.dumps(fields)}\n".encode())

    def _format_read_error(self, subject: str, key: str, error: OSError) -> str:
        cause = error.strerror or error
        return f"{subject}: {key} in {self.url} cannot be read ({cause}): restore access to it"

    def _build_not_found_error(self, subject: str, hint: str) -> RegistryError:
        return RegistryError(f"the registry at {self.url} has no {subject}: {hint}")

    def _list_version_numbers(self) -> Sequence[int]:
        """Return the numbers of all versions in ascending order, including removed ones."""
        matches = map(_MANIFEST_NAME_PATTERN.fullmatch, self.store.list("versions"))
        return sorted(int(match[1]) for match in matches if match)

    def _read_manifest(self, number: int) -> Manifest | None:
        """Return a version's manifest, or None if it never existed or was completely removed."""
        key = _get_manifest_key(number)
        try:
            fields = parse_manifest_fields(self.store.read(key))
            if fields.get("removed"):
                if "token" not in fields:
                    return None
                message = f"v{number} is half removed: remove it again"
                raise _UnfinishedRemovalError(message, number, str(fields["token"]))
            format_number = fields.get("format")
            if isinstance(format_number, int) and format_number > FORMAT:
                raise RegistryError(
                    f"v{number} was written by a newer rpdlc (format {format_number}; this one "
                    f"reads up to {FORMAT}): upgrade rpdlc"
                )
            return build_manifest(fields, number)
        except FileNotFoundError:
            return None
        except CorruptManifestError as error:
            raise _RemovableError(
                f"v{number}: {key} in {self.url} is damaged ({error}): restore it, "
                "or remove the version",
                number,
            ) from error

    def _read_manifest_contents(self) -> Iterator[bytes]:
        """Yield the unparsed content of each manifest, corrupt or not, that is no tombstone."""
        for number in self._list_version_numbers():
            content = self.store.read(_get_manifest_key(number))
            if not content.startswith(b'{"removed"'):
                yield content

    def _is_committed(self, manifest: Manifest) -> bool:
        """Return whether `manifest` is stored: a write may succeed though its response is lost."""
        try:
            content = self.store.read(_get_manifest_key(manifest.version))
        except FileNotFoundError:
            return False
        return manifest.token.encode() in content


class _RemovableError(RegistryError):
    """Version `number` cannot be loaded, but can be removed. `token` is empty if it is unknown."""

    def __init__(self, message: str, number: int = 0, token: str = "") -> None:
        super().__init__(message)
        self.number = number
        self.token = token


class _UnfinishedRemovalError(_RemovableError):
    """A tombstone has replaced a version's manifest, but its files may still exist."""


def _format_os_error(error: OSError) -> str:
    return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)


def _format_dangling_alias(name: str) -> str:
    return f"the alias {name} points at no version: set it again"


def _get_manifest_key(number: int) -> str:
    return f"versions/v{number}.json"


def _get_alias_key(name: str) -> str:
    return f"aliases/{name}"
