"""A file with the columns that its Hive partition folders name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from linserve.tables.formats.header import header_of
from linserve.tables.formats.parts import NO_TEXT, Chunk, ColumnRequest, Part, Piece
from linserve.terms.names import Names


def with_partitions(part: Part, partitions: Mapping[str, str | None]) -> Part:
    """A column that the file has itself is read from the file."""
    if not partitions:
        return part
    own = Names(part.header.names)
    values = {name.strip(): value for name, value in partitions.items() if name.strip() and not own.get(name.strip())}
    return PartitionedPart(part, values) if values else part


class PartitionedPart:
    """The values are text, and are typed as a delimited file's cells are."""

    def __init__(self, part: Part, values: Mapping[str, str | None]) -> None:
        names = header_of(list(values), part.label).names
        self._part, self._values = part, dict(zip(names, values.values(), strict=True))
        self.label, self.notes, self.reading = part.label, part.notes, part.reading
        self.header = part.header._replace(names=[*part.header.names, *names])

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        values = {name: self._values[name] for name in wanted.names if name in self._values}
        for chunk in self._part.chunks(self._in_file(wanted)):
            pieces = {
                name: Piece(None, np.full(chunk.rows, 0 if value else NO_TEXT, np.int32), [(value or "").strip()])
                for name, value in values.items()
            }
            yield replace(chunk, pieces={**chunk.pieces, **pieces})

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        columns = [pl.lit(value, pl.String).alias(name) for name, value in self._values.items()]
        return (frame.with_columns(columns) for frame in self._part.frames(self._in_file(wanted)))

    def _in_file(self, wanted: ColumnRequest) -> ColumnRequest:
        """One column at least is read, which counts the rows."""
        return wanted._replace(names=[n for n in wanted.names if n not in self._values] or self.header.names[:1])
