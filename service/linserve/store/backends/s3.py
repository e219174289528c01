"""A backend on S3, or on any object store that honours `If-None-Match: *`."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from linserve.errors import Invalid, Unavailable, quoted
from linserve.s3 import cause_of, open_bucket, require_s3
from linserve.store.backends.base import checked_key

if TYPE_CHECKING:
    from obstore.store import S3Store

# A request gets REQUEST_SECONDS, and that long again for each BYTES_PER_PERIOD it carries.
REQUEST_SECONDS = 3
BYTES_PER_PERIOD = 3 << 20
CREATE_TRIES = 5

_LOCATION = re.compile(r"s3://([A-Za-z0-9][\w.-]*)((?:/[^/]+)*)/?")
_WRITER = "linserve-writer"


class Bucket:
    is_disk = False

    def __init__(self, location: str) -> None:
        parts = _LOCATION.fullmatch(location)
        if not parts or {".", ".."} & set(parts[2].split("/")):
            raise Invalid(f"{quoted(location)} is not of the form s3://bucket/prefix.", "invalid_store")
        self.location = location
        self._bucket, self._prefix = parts[1], parts[2].strip("/")
        self._client_with = cache(self._connect)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes | None:
        client = self._client(length or 0)
        with self._faults("read"):
            try:
                found = client.get(checked_key(key), options={"range": (start, start + length)} if length else {})
                return bytes(found.bytes()) if length else bytes(found.bytes())[start:]
            except Exception as error:
                if "InvalidRange" in str(error):  # The object ends before `start`.
                    return b""
                if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error):
                    return None
                raise

    def list(self, folder: str, after: str = "") -> list[str]:
        client, folder = self._client(), checked_key(folder)
        with self._faults("read"):
            if after:
                paths = [entry["path"] for entry in client.list(folder, offset=f"{folder}/{after}").collect()]
            else:
                found = client.list_with_delimiter(folder)
                paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        names = {path[len(folder) + 1 :].partition("/")[0] for path in paths}
        return sorted(name for name in names if name > after)

    def create(self, key: str, data: bytes) -> bool:
        client, key, writer = self._client(len(data)), checked_key(key), secrets.token_hex(16)
        from obstore.exceptions import AlreadyExistsError

        with self._faults("write to"):
            # obstore never resends a create on a connection that was reset, as MinIO's are after a lost race.
            # The writer's mark makes it safe to.
            for tries_left in reversed(range(CREATE_TRIES)):
                try:
                    client.put(key, data, mode="create", attributes={_WRITER: writer}, use_multipart=False)
                    break
                except Exception as error:
                    # The write may have landed though its reply was lost; its retry is then told "already exists".
                    landed = self._is_from(writer, key)
                    if landed is not None and (landed or isinstance(error, AlreadyExistsError)):
                        return landed
                    if landed is None or not tries_left or "error sending request" not in str(error):
                        raise
        return True

    def delete(self, key: str) -> None:
        client, key = self._client(), checked_key(key)
        with self._faults("write to"):
            client.delete(key)

    def _is_from(self, writer: str, key: str) -> bool | None:
        """Whether the object is there and is this writer's; None when the store will not say."""
        from obstore.exceptions import BaseError

        try:
            return self._client().get(key, options={"head": True}).attributes.get(_WRITER) == writer
        except FileNotFoundError:
            return False
        except BaseError:
            return None

    def _client(self, size: int = 0) -> "S3Store":
        # Timeouts belong to a client, so sizes share one for each power of two.
        return self._client_with(REQUEST_SECONDS << (size // BYTES_PER_PERIOD).bit_length())

    def _connect(self, seconds: int) -> "S3Store":
        require_s3(f"The store {self.location}")
        with self._faults("open"):
            return open_bucket(self._bucket, self._prefix or None, timedelta(seconds=seconds))

    @contextmanager
    def _faults(self, action: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            raise Unavailable(
                f"Cannot {action} the store {self.location}: {cause_of(error)}. "
                "Check the bucket, the network and the AWS_* variables.",
                "store_unavailable",
            ) from error
