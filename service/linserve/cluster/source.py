"""Files that the workers read, one each at a time, seen from the driver as one table."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, Future

from linserve.cluster import tasks
from linserve.cluster.mapping import ClusterMapper, HeldPart, RemoteBlock
from linserve.cluster.waiting import answer
from linserve.errors import Invalid
from linserve.options import Reading
from linserve.tables import Block, Source, Upload
from linserve.tables.convert.columns import ColumnConverter, ConvertedColumns
from linserve.tables.convert.part_executor import PartExecutor, Result
from linserve.tables.formats.parts import ColumnRequest
from linserve.tables.infer.profile import Profile
from linserve.tables.infer.survey import KeptChunk, Survey
from linserve.tables.numeric import NumericColumns
from linserve.tables.read_options import as_inherited
from linserve.tables.source import HeadedSource
from linserve.tables.sources.files import expanded
from linserve.tables.sources.s3_files import S3Object


@contextmanager
def open_on(client: Client, data: Any, reading: Reading) -> Iterator[Source]:
    """`data` is paths, patterns or S3 URLs."""
    files, inherited = _files(data), as_inherited(reading)
    first = answer(client.submit(tasks.read_heading, files[0], inherited, pure=False))
    yield ClusterSource([first], inherited, client, files)


def _files(data: Any) -> list[tasks.File]:
    items = data if isinstance(data, list | tuple) else [data]
    files = list(expanded(items)) if all(isinstance(item, str | os.PathLike) for item in items) else []
    if not files or not all(isinstance(f, S3Object) or (isinstance(f, Path) and f.is_file()) for f in files):
        message = "A cluster's workers read the data themselves. Give files in a shared folder, or s3:// URLs."
        raise Invalid(message, "inapplicable_option")
    # A worker has a working directory of its own, and a message names the file as the user did.
    return [Upload(file.absolute(), str(file)) if isinstance(file, Path) else file for file in files]


class _RemoteFile(NamedTuple):
    """A surveyed file on a worker. `chunks` hold no rows here, and number them through the whole table."""

    future: "Future[tasks.SurveyedFile]"
    chunks: list[KeptChunk]


@dataclass(frozen=True)
class ClusterSource(HeadedSource):
    parts: list[tasks.FileHeading]
    client: Client
    files: Sequence[tasks.File]

    def _survey_parts(self, wanted: ColumnRequest) -> tuple[Survey, PartExecutor, Mapping[str, NumericColumns]]:
        futures = self.client.map(partial(tasks.read, reading=self.reading, wanted=wanted), self.files, pure=False)
        found, held = Survey({name: Profile() for name in wanted.names}), []
        self.parts.clear()
        for future, part in zip(futures, _answers(self.client, tasks.outline, futures), strict=True):
            self.parts.append(part.heading)
            if chunks := _extend(found, part.found):
                held.append(_RemoteFile(future, chunks))
        return found, _ClusterPartExecutor(self.client, held), {}


def _extend(whole: Survey, part: Survey) -> list[KeptChunk]:
    """Add a part's survey to that of the parts before it, and give its chunks as renumbered."""
    for name, profile in whole.profiles.items():
        profile.merge(part.profiles[name])
    chunks = [chunk._replace(start=whole.rows + chunk.start) for chunk in part.chunks]
    whole.chunks += chunks
    whole.notes += part.notes
    whole.rows += part.rows
    return chunks


@dataclass(frozen=True)
class _ClusterPartExecutor:
    client: Client
    parts: list[_RemoteFile]

    def map_parts(self, function: Callable[[Sequence[KeptChunk]], Result]) -> Iterator[Result]:
        return _answers(self.client, partial(tasks.on_chunks, function), [part.future for part in self.parts])

    def convert(self, converter: ColumnConverter) -> tuple[Sequence[Block], list[ConvertedColumns]]:
        starts = [part.chunks[0].start for part in self.parts]
        futures = self.client.map(partial(tasks.convert, converter), [p.future for p in self.parts], starts, pure=False)
        chunks = [part.chunks for part in self.parts]
        # With no future left on them, the workers drop the untyped pieces.
        self.parts.clear()
        blocks: list[Block] = []
        found = []
        for future, own, (outcomes, digest) in zip(
            futures, chunks, _answers(self.client, tasks.outcomes, futures), strict=True
        ):
            held = HeldPart(future, digest)
            blocks += [RemoteBlock(held, index, chunk.start, chunk.rows) for index, chunk in enumerate(own)]
            found.append(outcomes)
        return blocks, found

    def map_blocks(self, function: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]:
        return ClusterMapper(self.client).map(function, blocks)


def _answers(client: Client, function: Callable[[Any], Result], parts: Sequence[Any]) -> Iterator[Result]:
    """In order, so that the fault reported is the first one, as it is without a cluster."""
    return map(answer, client.map(function, parts, pure=False))
