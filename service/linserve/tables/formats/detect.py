"""Which reader takes which file. A file is known by its content, never by its name."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from linserve.errors import Malformed
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.data import Upload
from linserve.tables.formats.delimited import DelimitedPart
from linserve.tables.formats.memory import memory_part
from linserve.tables.formats.parquet import ParquetPart
from linserve.tables.formats.partitions import with_partitions
from linserve.tables.formats.parts import Part
from linserve.tables.formats.records import json_part
from linserve.tables.sources.content import Content, unpacked
from linserve.tables.sources.files import content_of, expanded
from linserve.tables.sources.hive import partitions_of
from linserve.tables.sources.s3_files import S3Object
from linserve.tables.sources.text import text_of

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
        return [memory_part(data)], True
    files = list(expanded(items))
    contents = [unpacked(content_of(file, stack), stack) for file in files]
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
        content = unpacked(content_of(upload, stack), stack)
        if not (head := content.head(4)).startswith((ZIP, OLE)):
            return []
        from linserve.tables.formats.excel.workbook import visible_sheets

        return visible_sheets(content, is_xls=head == OLE)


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
