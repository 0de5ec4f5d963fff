"""A registry under `s3://bucket/prefix`. Credentials and endpoint come from boto3's settings."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rpdlc.domain.errors import MissingExtraError

try:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError as error:
    raise MissingExtraError("an s3:// registry", "s3") from error

_MAX_CREATE_ATTEMPTS = 20
_ERROR_TYPES_BY_CODE: dict[str, type[OSError]] = {
    "NoSuchKey": FileNotFoundError,
    "AccessDenied": PermissionError,
    "PreconditionFailed": FileExistsError,
    "ConditionalRequestConflict": BlockingIOError,
}


class S3Store:
    """A `Store` with one S3 object per key."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._bucket, _, prefix = self._url.partition("://")[2].partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        with self._translate_errors(""):
            self._client = boto3.session.Session().client("s3")

    def read(self, key: str) -> bytes:
        try:
            with self._translate_errors(key):
                return bytes(self._client.get_object(**self._locate_object(key))["Body"].read())
        except PermissionError as error:
            hint = "without s3:ListBucket, a name that does not exist gets this answer too"
            raise PermissionError(f"{error} ({hint})") from error

    def list(self, directory: str) -> list[str]:
        key_prefix = f"{self._prefix}{directory}/"
        with self._translate_errors(directory):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=key_prefix, Delimiter="/"
            )
            return [
                item["Key"].removeprefix(key_prefix)
                for page in pages
                for item in page.get("Contents", ())
            ]

    def put(self, key: str, content: bytes) -> None:
        with self._translate_errors(key):
            self._client.put_object(**self._locate_object(key), Body=content)

    def create(self, key: str, content: bytes) -> bool:
        for attempt in range(_MAX_CREATE_ATTEMPTS):
            try:
                with self._translate_errors(key):
                    self._client.put_object(
                        **self._locate_object(key), Body=content, IfNoneMatch="*"
                    )
            except FileExistsError:
                return False
            except BlockingIOError:  # a concurrent write to the key may still fail
                time.sleep(0.05 * attempt)
            else:
                return True
        raise OSError(
            f"{self._url}/{key}: all {_MAX_CREATE_ATTEMPTS} attempts to create it conflicted "
            "with concurrent writes"
        )

    def delete(self, key: str) -> None:
        with self._translate_errors(key):
            self._client.delete_object(**self._locate_object(key))

    def _locate_object(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    @contextmanager
    def _translate_errors(self, key: str) -> Iterator[None]:
        """Convert boto3's exceptions to the `OSError` subclasses that `Store` specifies."""
        try:
            yield
        except ClientError as error:
            error_code = error.response.get("Error", {}).get("Code", "")
            error_type = _ERROR_TYPES_BY_CODE.get(error_code, OSError)
            raise error_type(f"{self._url}/{key}: {error}") from error
        except (BotoCoreError, ValueError) as error:
            raise OSError(f"{self._url}/{key}: {error}") from error
