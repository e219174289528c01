"""What runs on the workers. Dask runs a task again when its result is lost, so none changes its arguments."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import xxhash

from linserve.errors import Conflict
from linserve.options import Reading
from linserve.tables import Upload
from linserve.tables.convert.columns import ColumnConverter, ConvertedColumn, ConvertedColumns, KeptBlock
from linserve.tables.formats.header import Header
from linserve.tables.formats.parts import ColumnRequest, Part
from linserve.tables.infer.survey import KeptChunk, Survey, survey
from linserve.tables.open import open_parts
from linserve.tables.read_options import InheritedReading
from linserve.tables.sources.s3_files import S3Object
from linserve.tables.spool import Spool
from linserve.tables.table import Block

Result = TypeVar("Result")
File = Upload | S3Object


@dataclass(frozen=True)
class FileHeading:
    """A file's header and reading options, which a worker finds without reading its rows."""

    label: str
    header: Header
    reading: Reading

    @staticmethod
    def of(part: Part) -> "FileHeading":
        return FileHeading(part.label, part.header, part.reading)


@dataclass(frozen=True)
class SurveyedFile:
    """A file's untyped rows. Dask uses its size to keep tasks on its worker, and to spill it when memory is short."""

    heading: FileHeading
    found: Survey

    def __sizeof__(self) -> int:
        arrays = (array for chunk in self.found.chunks for piece in chunk.pieces.values() for array in piece)
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


@dataclass(frozen=True)
class TypedFile:
    """A file as cells."""

    label: str
    blocks: list[KeptBlock]
    outcomes: ConvertedColumns

    def __sizeof__(self) -> int:
        return sum(8 * block.rows * len(block.columns) for block in self.blocks)

    @property
    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(
            b"".join(o.digest for o in self.outcomes.values() if isinstance(o, ConvertedColumn))
        )


def read_heading(file: File, reading: InheritedReading) -> FileHeading:
    with ExitStack() as stack:
        return FileHeading.of(open_parts(file, reading, stack).parts[0])


def read(file: File, reading: InheritedReading, wanted: ColumnRequest) -> SurveyedFile:
    with ExitStack() as stack:
        source = open_parts(file, reading, stack)
        found = survey(source.parts, wanted, source.markers, source.formats, Spool(stack, np.inf))
        return SurveyedFile(FileHeading.of(source.parts[0]), found)


def outline(part: SurveyedFile) -> SurveyedFile:
    """The part without its rows."""
    chunks = [chunk._replace(pieces={}) for chunk in part.found.chunks]
    return replace(part, found=replace(part.found, chunks=chunks, by_part=[]))


def on_chunks(function: Callable[[Sequence[KeptChunk]], Result], part: SurveyedFile) -> Result:
    return function(part.found.chunks)


def convert(converter: ColumnConverter, part: SurveyedFile, start: int) -> TypedFile:
    """`start` is the number of the part's first row in the whole table."""
    chunks = [chunk._replace(start=start + chunk.start, pieces=dict(chunk.pieces)) for chunk in part.found.chunks]
    with ExitStack() as stack:
        return TypedFile(part.heading.label, *converter.convert(chunks, Spool(stack, np.inf)))


def outcomes(part: TypedFile) -> tuple[ConvertedColumns, bytes]:
    return part.outcomes, part.digest


def on_blocks(function: Callable[[Block], Result], run: tuple[TypedFile, bytes, list[int]]) -> list[Result]:
    """`run` is a part, its digest when it was first read, and which of its blocks to take."""
    part, digest, indexes = run
    if part.digest != digest:
        raise Conflict(f"{part.label} changed during training. Train again once it is complete.", "file_changed")
    return [function(part.blocks[index]) for index in indexes]
