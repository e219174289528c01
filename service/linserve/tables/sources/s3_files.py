"""Files in S3. The AWS_* variables of the process that reads them say where it is and who asks."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import TYPE_CHECKING

from linserve.errors import Invalid, NotFound, Unavailable, quoted
from linserve.s3 import cause_of, open_bucket, require_s3
from linserve.tables import limits

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"
URL = re.compile(rf"{SCHEME}([A-Za-z0-9][\w.-]*)/((?:[^/]+/)*[^/]+)")
# Each range is a request of its own, so that one time limit suits objects of any size.
RANGE_BYTES = 16 * limits.MIB
RANGE_TIME = timedelta(seconds=30)


@dataclass(frozen=True, order=True)
class S3Object:
    bucket: str
    key: str
    size: int
    tag: str | None

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}"

    def pieces(self) -> Iterator[bytes]:
        """The bytes of the version that was listed."""
        with _reading(self.bucket, str(self)) as client:
            for start in range(0, self.size, RANGE_BYTES):
                span = start, min(start + RANGE_BYTES, self.size)
                yield bytes(client.get(self.key, options={"range": span, "if_match": self.tag}).bytes())


def objects_named(url: str) -> list[S3Object]:
    """The objects that a URL matches, by the rules for paths, in order of their keys."""
    if not (found := URL.fullmatch(url)) or {".", ".."} & set(url.split("/")):
        raise Invalid(f"{quoted(url, 200)} is not of the form s3://bucket/folder/*.csv.", "unreadable_file")
    bucket, pattern = found.groups()
    steps = pattern.split("/")
    with _reading(bucket, quoted(url, 200)) as client:
        if glob.has_magic(pattern):
            listed = client.list("/".join(takewhile(lambda step: not glob.has_magic(step), steps))).collect()
        else:
            listed = [client.head(pattern)]
    objects = sorted(S3Object(bucket, entry["path"], entry["size"], entry["e_tag"]) for entry in listed)
    matches = [o for o in objects if o.key == pattern] or [o for o in objects if _matches(o.key.split("/"), steps)]
    if not matches:
        raise NotFound(f"There is no file {quoted(url, 200)}.", "file_not_found")
    return matches


def _matches(names: list[str], steps: list[str]) -> bool:
    if not names or not steps:
        return not names and not steps
    is_shown = steps[0].startswith(".") or not names[0].startswith(".")
    if steps[0] == "**":
        return _matches(names, steps[1:] or ["*"]) or (is_shown and _matches(names[1:], steps))
    return is_shown and fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:])


@contextmanager
def _reading(bucket: str, label: str) -> Iterator["S3Store"]:
    require_s3(f"Reading {label}")
    from obstore.exceptions import BaseError

    try:
        yield open_bucket(bucket, None, RANGE_TIME)
    except FileNotFoundError:
        raise NotFound(f"There is no file {label}.", "file_not_found") from None
    except (BaseError, OSError, ValueError) as error:
        message = f"Cannot read {label}: {cause_of(error)}. Check the bucket, the network and the AWS_* variables."
        raise Unavailable(message, "unreadable_file") from None
