"""A backend on S3, or on any object store that honours `If-None-Match: *`."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from linserve.errors import Invalid, Unavailable, quoted
from linserve.s3 import cause_of, open_bucket, require_s3, retried
from linserve.store.backends.base import checked_key, last_listed

if TYPE_CHECKING:
    from obstore.store import S3Store

# A request gets REQUEST_SECONDS, and that long again for each BYTES_PER_PERIOD it carries.
REQUEST_SECONDS = 3
BYTES_PER_PERIOD = 3 << 20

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
        client, key = self._client(length or 0), checked_key(key)
        from obstore.exceptions import GenericError

        def read() -> bytes:
            if length:
                return bytes(client.get(key, options={"range": (start, start + length)}).bytes())
            return bytes(client.get(key).bytes())[start:]

        with self._faults("read"), _unless_absent():
            try:
                return retried(read)
            except GenericError as error:
                # The object ends before `start`. obstore has no error type for that.
                if "InvalidRange" in str(error):
                    return b""
                raise
        return None

    def list(self, folder: str, after: str = "") -> list[str]:
        client, folder = self._client(), checked_key(folder)

        def paths() -> Sequence[str]:
            if after:
                return [entry["path"] for entry in client.list(folder, offset=f"{folder}/{after}").collect()]
            found = client.list_with_delimiter(folder)
            return [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]

        with self._faults("read"):
            names = {path[len(folder) + 1 :].partition("/")[0] for path in retried(paths)}
        return sorted(name for name in names if name > after)

    def last_number(self, folder: str, known: int) -> int:
        return last_listed(self, folder, known)

    def create(self, key: str, data: bytes) -> bool:
        """No failed PUT shows whose the key is, so only the object found there decides.

        A PUT whose reply is lost may have landed, or may yet land. Its resend is then told 412, or 409 while the
        first is in flight. So every PUT carries a random token, and is repeated until some object is there.
        """
        client, key, token = self._client(len(data)), checked_key(key), secrets.token_hex(16)
        from obstore.exceptions import AlreadyExistsError

        sent = False

        def write() -> bool:
            nonlocal sent
            if sent and (writer := self._writer_of(key)) is not None:
                return writer == token
            sent = True
            try:
                client.put(key, data, mode="create", attributes={_WRITER: token}, use_multipart=False)
            except AlreadyExistsError:
                if (writer := self._writer_of(key)) is None:
                    raise
                return writer == token
            return True

        with self._faults("write to"):
            return retried(write)

    def replace(self, key: str, data: bytes) -> None:
        client, key = self._client(len(data)), checked_key(key)
        with self._faults("write to"):
            retried(lambda: client.put(key, data, use_multipart=False))

    def delete(self, key: str) -> None:
        client, key = self._client(), checked_key(key)
        with self._faults("write to"), _unless_absent():
            retried(lambda: client.delete(key))

    def _writer_of(self, key: str) -> str | None:
        """The token of the create that made the object, "" if it has none, or None if there is no object."""
        with _unless_absent():
            return self._client().get(key, options={"head": True}).attributes.get(_WRITER, "")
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


@contextmanager
def _unless_absent() -> Iterator[None]:
    """Suppress the error for a missing object, but not that for a missing bucket. obstore gives both one type."""
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise
