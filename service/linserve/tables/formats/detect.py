"""Which reader takes which data. A file is known by its content, never by its name."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from linserve.errors import Malformed, NotFound, quoted
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.arrays import input_names
from linserve.tables.data import Arrays, Records, Upload
from linserve.tables.formats.delimited import DelimitedPart
from linserve.tables.formats.frames import ColumnsPart, FramePart
from linserve.tables.formats.header import Header, header_of
from linserve.tables.formats.parquet import ParquetPart
from linserve.tables.formats.partitions import with_partitions
from linserve.tables.formats.parts import Part
from linserve.tables.formats.records import json_part, records_part
from linserve.tables.formats.repeats import header_with_repeats, with_copies
from linserve.tables.sources.content import Content, copied, open_file, spooled, unpacked
from linserve.tables.sources.hive import dataset_files, partitions_of
from linserve.tables.sources.s3_files import SCHEME, S3Object, objects_named
from linserve.tables.sources.text import text_of

MANY_COLUMNS, SHORT_COLUMN = 50, 10_000
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
UNSUPPORTED = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x1f\x8b": "compressed twice",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "a database",
    b"\x80\x04": "a pickle",
    b"\x80\x05": "a pickle",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}
# A header such as "[kg],[m]" is not JSON. JSON behind a comment or a code fence is, so that its fault is named.
JSON_START = re.compile(r'\s*(?:(?:```|//).*+\s++)*+(?:\{\s*(?:["}\'/]|\w+\s*:|$)|\[\s*(?:[{\[\]"/]|[-0-9.]+\s*,|$))')


def parts_of(data: Any, reading: Reading, stack: ExitStack) -> tuple[Sequence[Part], bool]:
    """The parts of `data`, and whether it is small or in memory already, so that nothing need be spooled."""
    items = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(item, str | os.PathLike | Upload | S3Object) for item in items):
        return [_memory_part(data)], True
    files = list(expanded(items))
    contents = [unpacked(_content(file, stack), stack) for file in files]
    small = sum(content.size for content in contents) < limits.MEMORY_BYTES / 64
    if not small:
        limits.reuse_block_memory()
    parts = [_file_part(content, reading) for content in contents]
    paths = [file.name if isinstance(file, Upload) else str(file) for file in files]
    partitioned = [with_partitions(part, partitions_of(path)) for part, path in zip(parts, paths, strict=True)]
    return partitioned, small and not any(isinstance(part, ParquetPart) for part in parts)


def sheet_names(upload: Upload) -> list[str]:
    """A workbook's visible sheets, whether or not they hold tables. Any other file has none."""
    with ExitStack() as stack:
        content = unpacked(_content(upload, stack), stack)
        if not (head := content.head(4)).startswith((ZIP, OLE)):
            return []
        from linserve.tables.formats.excel.workbook import visible_sheets

        return visible_sheets(content, is_xls=head == OLE)


def _memory_part(data: Any) -> Part:
    if isinstance(data, Arrays):
        names, columns = _named_columns(data.X) if hasattr(data.X, "columns") else (None, list(data.X.T))
        return ColumnsPart(
            "", header_of([*(names or input_names(len(columns))), data.target], "X with y"), [*columns, data.y]
        )
    if isinstance(data, pl.LazyFrame | pl.DataFrame):
        return FramePart(data.collect() if isinstance(data, pl.LazyFrame) else data)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        names, columns = _named_columns(data)
        part = ColumnsPart("", _frame_header(tuple(map(str, names))), columns)
        return replace(part, header=with_copies(part.header, part.frames))
    return records_part(data.value if isinstance(data, Records) else data)


@lru_cache(maxsize=2)
def _frame_header(names: tuple[str, ...]) -> Header:
    """A wide frame is often fitted many times, and checking its names is a good part of each fit."""
    return header_with_repeats(names, "The table")


def _named_columns(frame: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if frame.shape[1] < MANY_COLUMNS or len(frame) > SHORT_COLUMN:
        return frame.columns.tolist(), [column for _, column in frame.items()]
    # pandas takes longer to hand out a short column than to copy it, so those of one numeric type come together.
    dtypes, arrays = frame.dtypes.tolist(), dict[int, Any]()
    distinct = set(dtypes)
    numeric = [dtype for dtype in distinct if isinstance(dtype, np.dtype) and dtype.kind in "fiu"]
    if numeric and len(distinct) == 1:
        return frame.columns.tolist(), list(frame.to_numpy().T)
    for dtype in numeric:
        places = [place for place, own in enumerate(dtypes) if own == dtype]
        arrays.update(zip(places, frame.iloc[:, places].to_numpy().T, strict=True))
    return frame.columns.tolist(), [arrays[j] if j in arrays else frame.iloc[:, j] for j in range(len(dtypes))]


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


def _content(item: Any, stack: ExitStack) -> Content:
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


def _file_part(content: Content, reading: Reading) -> Part:
    head = content.head(16)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t|_ ":
        return ParquetPart(content)
    if head.startswith((ZIP, OLE)):
        from linserve.tables.formats.excel.workbook import SheetPart

        return SheetPart(content, reading, is_xls=head.startswith(OLE))
    for start, what in UNSUPPORTED.items():
        if head.startswith(start):
            message = f"{content.label} is {what}. Save the table as CSV, xlsx, Parquet, JSON or JSON Lines."
            raise Malformed(message, "unknown_format")
    text = text_of(content, reading.encoding)
    opening = next(text.utf8_pieces(4096), b"").decode()
    return json_part(text) if JSON_START.match(opening[:1024].replace("\r", "\n")) else DelimitedPart(text, reading)
