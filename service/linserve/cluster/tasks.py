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
from linserve.tables.convert.columns import KeptBlock, Outcome, Outcomes, Settler
from linserve.tables.formats.header import Header
from linserve.tables.formats.parts import Part, Wanted
from linserve.tables.infer.survey import KeptChunk, Survey, survey
from linserve.tables.open import open_parts
from linserve.tables.read_options import Carried
from linserve.tables.sources.s3_files import S3Object
from linserve.tables.spool import Spool
from linserve.tables.table import Block

Result = TypeVar("Result")
File = Upload | S3Object


@dataclass(frozen=True)
class Heading:
    label: str
    header: Header
    reading: Reading

    @staticmethod
    def of(part: Part) -> "Heading":
        return Heading(part.label, part.header, part.reading)


@dataclass(frozen=True)
class Surveyed:
    """A file as read. Dask goes by its size to leave it where it is, and to move it to disk when memory is short."""

    heading: Heading
    found: Survey

    def __sizeof__(self) -> int:
        arrays = (array for chunk in self.found.chunks for piece in chunk.pieces.values() for array in piece)
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


@dataclass(frozen=True)
class TypedFile:
    """A file as cells."""

    label: str
    blocks: list[KeptBlock]
    outcomes: Outcomes

    def __sizeof__(self) -> int:
        return sum(8 * block.rows * len(block.columns) for block in self.blocks)

    @property
    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(b"".join(o.digest for o in self.outcomes.values() if isinstance(o, Outcome)))


def read_heading(file: File, reading: Carried) -> Heading:
    with ExitStack() as stack:
        return Heading.of(open_parts(file, reading, stack).parts[0])


def read(file: File, reading: Carried, wanted: Wanted) -> Surveyed:
    with ExitStack() as stack:
        source = open_parts(file, reading, stack)
        found = survey(source.parts, wanted, source.markers, source.formats, Spool(stack, np.inf))
        return Surveyed(Heading.of(source.parts[0]), found)


def outline(part: Surveyed) -> Surveyed:
    """The part without its rows."""
    chunks = [chunk._replace(pieces={}) for chunk in part.found.chunks]
    return replace(part, found=replace(part.found, chunks=chunks, by_part=[]))


def on_chunks(function: Callable[[Sequence[KeptChunk]], Result], part: Surveyed) -> Result:
    return function(part.found.chunks)


def settle(settler: Settler, part: Surveyed, start: int) -> TypedFile:
    """`start` is the number of the part's first row in the whole table."""
    chunks = [chunk._replace(start=start + chunk.start, pieces=dict(chunk.pieces)) for chunk in part.found.chunks]
    with ExitStack() as stack:
        return TypedFile(part.heading.label, *settler.settle(chunks, Spool(stack, np.inf)))


def outcomes(part: TypedFile) -> tuple[Outcomes, bytes]:
    return part.outcomes, part.digest


def on_blocks(function: Callable[[Block], Result], run: tuple[TypedFile, bytes, list[int]]) -> list[Result]:
    """`run` is a part, its digest when it was first read, and which of its blocks to take."""
    part, digest, indexes = run
    if part.digest != digest:
        raise Conflict(f"{part.label} changed during training. Train again once it is complete.", "file_changed")
    return [function(part.blocks[index]) for index in indexes]
