"""Listing and reading keys that other programs wrote.

obstore treats a key as a path. It drops the final slash of a folder marker, and it fails a whole listing on one
key with `//`, a `..` step or a control character. Such keys are reached through the bucket's name, which a
path-style client copies into the URL as it stands, and signs with the rest.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from http.client import HTTPException
from typing import TYPE_CHECKING, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, unquote_plus, urlencode
from urllib.request import urlopen
from xml.etree.ElementTree import Element, ParseError, fromstring

from linserve.s3.client import open_bucket, retried

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

# Hadoop and EMR mark a folder `a` by the empty object `a_$folder$`. The S3 console and most others write `a/`.
HADOOP_MARKER = "_$folder$"


class KeyInfo(NamedTuple):
    """One entry of a bucket's listing."""

    key: str
    size: int
    etag: str | None


class Keys:
    """The objects of one bucket. Each request gets `timeout`, and is retried."""

    def __init__(self, bucket: str, timeout: timedelta) -> None:
        self._bucket = bucket
        self._timeout = timeout
        self._client = open_bucket(bucket, None, timeout)

    def head(self, key: str) -> KeyInfo:
        client, path = self._locate(key)
        return _entry(retried(lambda: client.head(path)))._replace(key=key)

    def read(self, entry: KeyInfo, piece_size: int) -> Iterator[bytes]:
        """The bytes of the version that was listed, with one request for each piece."""
        client, path = self._locate(entry.key)

        def piece(start: int) -> bytes:
            span = start, min(start + piece_size, entry.size)
            return retried(lambda: bytes(client.get(path, options={"range": span, "if_match": entry.etag}).bytes()))

        return map(piece, range(0, entry.size, piece_size))

    def files(self, prefix: str, recursive: bool, wanted: Callable[[str], bool]) -> list[KeyInfo]:
        """The `wanted` objects under `prefix`, which is empty or ends in a slash, sorted and without folder markers."""
        entries = self._list(prefix, recursive)
        folders = {entry.key[: slash.start()] for entry in entries for slash in re.finditer("/", entry.key)}

        def is_marker(entry: KeyInfo) -> bool:
            if entry.key.endswith(("/", HADOOP_MARKER)) or len(entry.key) <= len(prefix):
                return True
            # An empty `a` may be the marker `a/` as obstore lists it, or a marker that was written with no slash.
            return not entry.size and (entry.key in folders or not self._exists(entry.key))

        return sorted(entry for entry in entries if wanted(entry.key) and not is_marker(entry))

    def _exists(self, key: str) -> bool:
        try:
            self.head(key)
        except FileNotFoundError:
            return False
        return True

    def _locate(self, key: str) -> tuple["S3Store", str]:
        """A client, and the path at which it finds `key`."""
        if "//" not in f"/{key}":
            return self._client, key
        folder, _, name = key.rpartition("/")
        return open_bucket(f"{self._bucket}/{quote(folder)}", None, self._timeout, path_style=True), name

    def _list(self, prefix: str, recursive: bool) -> list[KeyInfo]:
        """The objects under `prefix`. Unless it is `recursive`, each folder is an entry too, ending in a slash."""
        from obstore.exceptions import InvalidPathError

        def folders() -> Sequence[str]:
            return self._client.list_with_delimiter()["common_prefixes"]

        with suppress(InvalidPathError):
            # obstore would give the key `/a` as `a`.
            if "//" not in f"/{prefix}" and (prefix or not recursive or "" not in retried(folders)):
                return retried(lambda: self._list_paths(prefix, recursive))
        return list(self._list_verbatim(prefix, recursive))

    def _list_paths(self, prefix: str, recursive: bool) -> list[KeyInfo]:
        if recursive:
            return [_entry(found) for found in self._client.list(prefix).collect()]
        level = self._client.list_with_delimiter(prefix)
        return [*map(_entry, level["objects"]), *(KeyInfo(f"{path}/", 0, None) for path in level["common_prefixes"])]

    def _list_verbatim(self, prefix: str, recursive: bool) -> Iterator[KeyInfo]:
        """ListObjectsV2, with obstore only to sign it."""
        query = {"list-type": "2", "encoding-type": "url", "prefix": prefix} | ({} if recursive else {"delimiter": "/"})
        while True:
            page = retried(lambda: self._page(query))
            for found in page.iterfind("{*}Contents"):
                key, size = unquote_plus(found.findtext("{*}Key", "")), int(found.findtext("{*}Size", ""))
                yield KeyInfo(key, size, found.findtext("{*}ETag"))
            for folder in page.iterfind("{*}CommonPrefixes"):
                yield KeyInfo(unquote_plus(folder.findtext("{*}Prefix", "")), 0, None)
            if not (token := page.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = token

    def _page(self, query: dict[str, str]) -> Element:
        from obstore import sign
        from obstore.exceptions import GenericError

        # obstore appends "/" and the path, which become the value of `x-id`, a parameter that S3 ignores.
        root = f"{self._bucket}?{urlencode(query, quote_via=quote)}&x-id="
        url = sign(open_bucket(root, None, self._timeout, path_style=True), "GET", "list", timedelta(minutes=15))
        try:
            with urlopen(url, timeout=self._timeout.total_seconds()) as reply:
                return fromstring(reply.read())
        # As obstore reports them, so that the same ones are retried.
        except HTTPError as error:
            with error:
                raise GenericError(f"status code: {error.code}: {error.read().decode(errors='replace')}") from None
        except (OSError, HTTPException, ParseError) as error:
            raise GenericError(str(error)) from None


def _entry(found: "ObjectMeta") -> KeyInfo:
    return KeyInfo(found["path"], found["size"], found["e_tag"])
