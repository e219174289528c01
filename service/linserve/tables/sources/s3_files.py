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
from linserve.s3 import cause_of, require_s3
from linserve.tables import limits
from linserve.tables.sources.hive import dataset_files

if TYPE_CHECKING:
    from linserve.s3.keys import KeyInfo, Keys

SCHEME = "s3://"
URL = re.compile(rf"{SCHEME}([A-Za-z0-9][\w.-]*)/(.+)")
# Each range is a request of its own, so that one time limit suits objects of any size.
RANGE_BYTES = 16 * limits.MIB
RANGE_TIME = timedelta(seconds=30)


@dataclass(frozen=True, order=True)
class S3Object:
    bucket: str
    entry: "KeyInfo"

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.entry.key}"

    def pieces(self) -> Iterator[bytes]:
        """The bytes of the version that was listed."""
        with _reading(self.bucket, str(self)) as keys:
            yield from keys.read(self.entry, RANGE_BYTES)


def objects_named(url: str) -> list[S3Object]:
    """The objects that a URL matches, by the rules for paths, in order of their keys. A folder ends in `/`.

    As in the S3 console, the `//` in a key is a folder with an empty name, which `*` and `**` match like any other.
    """
    if not (found := URL.fullmatch(url)) or {".", ".."} & set(url.split("/")):
        raise Invalid(f"{quoted(url, 200)} is not of the form s3://bucket/folder/*.csv.", "unreadable_file")
    bucket, pattern = found.groups()
    steps = pattern.split("/")
    fixed = list(takewhile(lambda step: not glob.has_magic(step), steps))
    is_folder = fixed == steps and pattern.endswith("/")
    with _reading(bucket, quoted(url, 200)) as keys:
        if is_folder:
            matches = keys.files(pattern, True, bool)
        elif fixed == steps:
            return [S3Object(bucket, keys.head(pattern))]
        else:
            prefix, recursive = "".join(f"{step}/" for step in fixed), fixed != steps[:-1] or steps[-1] == "**"
            matches = keys.files(prefix, recursive, lambda key: key == pattern or _matches(key.split("/"), steps))
    if not matches:
        raise NotFound(f"There is no file {quoted(url, 200)}.", "file_not_found")
    if is_folder:
        matches = dataset_files({entry.key.removeprefix(pattern): entry for entry in matches}, url)
    return [S3Object(bucket, entry) for entry in [entry for entry in matches if entry.key == pattern] or matches]


def _matches(names: list[str], steps: list[str]) -> bool:
    if not names or not steps:
        return not names and not steps
    is_shown = steps[0].startswith(".") or not names[0].startswith(".")
    if steps[0] == "**":
        return _matches(names, steps[1:] or ["*"]) or (is_shown and _matches(names[1:], steps))
    return is_shown and fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:])


@contextmanager
def _reading(bucket: str, label: str) -> Iterator["Keys"]:
    require_s3(f"Reading {label}")
    from obstore.exceptions import BaseError

    from linserve.s3.keys import Keys

    try:
        yield Keys(bucket, RANGE_TIME)
    except FileNotFoundError:
        raise NotFound(f"There is no file {label}.", "file_not_found") from None
    except (BaseError, OSError, ValueError) as error:
        message = f"Cannot read {label}: {cause_of(error)}. Check the bucket, the network and the AWS_* variables."
        raise Unavailable(message, "unreadable_file") from None
