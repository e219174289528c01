"""A Parquet file.

polars reads only the columns that are asked for, in parallel, but has no decimal of over 38 digits and no time zone
such as +05:30. A file with those goes through arro3, which casts them first.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from linserve.errors import LinserveError, Malformed
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.extensions import without_extension
from linserve.tables.formats.frames import frame_chunks
from linserve.tables.formats.header import header_of
from linserve.tables.formats.parts import Chunk, ColumnRequest
from linserve.tables.formats.values import series_of_values
from linserve.tables.sources.content import Content
from linserve.terms.notes import Note

# How arro3 spells those types, at any depth.
FOREIGN_TYPE = re.compile(r'Decimal256|Timestamp\(\w+, "[+-]')


class ParquetPart:
    notes: Sequence[Note] = ()
    reading = Reading()

    def __init__(self, content: Content) -> None:
        self.label = content.label
        self._content = content
        with self._parsing():
            self._schema = schema = self._arrow_batches().schema
            self.header = header_of(schema.names, self.label)
            self._foreign = {index for index, dtype in enumerate(schema.types) if FOREIGN_TYPE.search(repr(dtype))}
            self._rows: int = 0 if self._foreign else self._scan().select(pl.len()).collect().item()
        self._check_size(self._rows)

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        return frame_chunks(self.label, self._batches(wanted.names))

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        return self._batches(self.header.names)

    def _batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        position = {name: index for index, name in enumerate(self.header.names)}
        columns, step = {name: position[name] for name in names}, limits.block_rows(len(position))
        fields = {name: self._schema.field(index).metadata for name, index in columns.items()}
        frames = self._through_arro3(columns, step) if self._foreign else self._through_polars(columns, step)
        while True:
            with self._parsing():
                if (frame := next(frames, None)) is None:
                    return
                frame = pl.DataFrame([without_extension(each, fields[each.name]) for each in frame.get_columns()])
            yield from frame.iter_slices(step)

    def _through_polars(self, columns: dict[str, int], step: int) -> Iterator[pl.DataFrame]:
        scan = self._scan().select(pl.nth(index).alias(name) for name, index in columns.items())
        # Each slice decodes the row groups that it touches, so a slice is several blocks long.
        for start in range(0, self._rows, 8 * step):
            yield scan.slice(start, 8 * step).collect()

    def _through_arro3(self, columns: dict[str, int], step: int) -> Iterator[pl.DataFrame]:
        rows = 0
        for batch in self._arrow_batches(batch_size=step):
            self._check_size(rows := rows + batch.num_rows)
            series = {
                name: (_cast if j in self._foreign else pl.Series)(batch.column(j)) for name, j in columns.items()
            }
            yield pl.DataFrame(series)

    def _check_size(self, rows: int) -> None:
        limit = self._content.unpacked_limit(limits.PARQUET_RATIO)
        if 8 * rows * len(self.header.names) > limit:
            raise limits.too_large(self.label, limit, "If the file is sound, save it as CSV.")

    def _arrow_batches(self, **options: int) -> Any:
        from arro3.io import read_parquet

        return read_parquet(self._source(), **options)

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._source(), glob=False, hive_partitioning=False)

    def _source(self) -> Path | io.BytesIO:
        data = self._content.data
        return io.BytesIO(data) if isinstance(data, bytes) else data.absolute()

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (LinserveError, MemoryError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # arro3 raises a bare Exception, and each library has its own class for a Rust panic.
            message = f"{self.label} is a Parquet file that is damaged or cut short. Export it again."
            raise Malformed(message, "malformed_file") from None


def _cast(array: Any) -> pl.Series:
    """A time becomes UTC and a decimal a float. Inside a list or a struct they become JSON text."""
    from arro3.core import DataType

    if DataType.is_timestamp(array.type):
        return pl.Series(array.cast(DataType.timestamp("us", tz="UTC")))
    if DataType.is_decimal256(array.type):
        return pl.Series(array.cast(DataType.string())).cast(pl.Float64)
    return series_of_values(array.to_pylist())
