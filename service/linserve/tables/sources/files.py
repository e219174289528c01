"""The files that paths, patterns, URLs and uploads name, and their contents."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from linserve.errors import NotFound, quoted
from linserve.tables.data import Upload
from linserve.tables.sources.content import Content, copied, open_file, spooled
from linserve.tables.sources.hive import dataset_files
from linserve.tables.sources.s3_files import SCHEME, S3Object, objects_named


def expanded(items: Sequence[Any]) -> Iterator[Any]:
    """`items`, with each path, pattern or URL replaced by the files that it names, each of them once."""
    seen = set()
    for item in items:
        if isinstance(item, Upload | S3Object) or item == "-":
            yield item
            continue
        pattern = os.fspath(item)
        for file in objects_named(pattern) if pattern.startswith(SCHEME) else _paths(pattern):
            if (real := os.path.realpath(file) if isinstance(file, Path) else file) not in seen:
                seen.add(real)
                yield file


def content_of(item: Any, stack: ExitStack) -> Content:
    if isinstance(item, Upload):
        return Content(item.content, _printable(item.name))
    if isinstance(item, S3Object):
        return copied(item.pieces(), _printable(str(item)), stack)
    return spooled(sys.stdin.buffer, "standard input", stack) if item == "-" else _file_content(item, stack)


def _paths(pattern: str) -> list[Path]:
    """A file of that very name wins over the pattern that its brackets would make."""
    full = os.path.expanduser(pattern) if "\0" not in pattern else ""  # noqa: PTH111
    if os.path.isdir(full):  # noqa: PTH112
        inside = {path.relative_to(full).as_posix(): path for path in Path(full).rglob("*") if path.is_file()}
        return dataset_files(inside, pattern)
    if os.path.exists(full):  # noqa: PTH110
        return [Path(full)]
    matches = [path for path in map(Path, sorted(glob.glob(full, recursive=True))) if path.is_file()]  # noqa: PTH207
    if not matches:
        hint = " Download it first: only local files and s3:// URLs are read." if "://" in pattern else ""
        raise NotFound(f"There is no file {quoted(pattern, 200)}.{hint}", "file_not_found")
    return matches


def _file_content(path: Path, stack: ExitStack) -> Content:
    label = _printable(str(path))
    if path.is_file():
        return Content(path, label)
    with open_file(path, label) as pipe:
        return spooled(pipe, label, stack)


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name[-200:])
