"""Tables whose columns already have types: polars and pandas frames, and Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.convert.dates import MICROSECONDS_PER_DAY
from linserve.tables.formats.extensions import period_series, without_extension
from linserve.tables.formats.header import Header, header_of
from linserve.tables.formats.parts import NO_TEXT, Chunk, ColumnRequest, Piece, Positions, columns_of, text_piece
from linserve.tables.formats.values import EXACT_INTEGERS, piece_of_values, series_of_values
from linserve.terms.notes import Note


def piece_of_series(series: pl.Series) -> Piece:
    series = without_extension(series)
    dtype = series.dtype
    if dtype == pl.String:
        return text_piece(series)
    if dtype == pl.Object:
        return piece_of_values(series.to_list())
    if dtype.is_nested() or dtype == pl.Binary:
        return Piece(np.where(series.is_null().to_numpy(), np.nan, np.inf), kind="nested")
    if dtype in (pl.Date, pl.Datetime):
        days = series.to_physical() if dtype == pl.Date else series.dt.epoch("us")
        values = days.cast(pl.Float64).to_numpy()
        return Piece(values if dtype == pl.Date else values / MICROSECONDS_PER_DAY, kind="date")
    if dtype == pl.Duration:
        return Piece(series.dt.total_microseconds().cast(pl.Float64).to_numpy() / 1e6, kind="duration")
    if dtype == pl.Time:
        return text_piece(series.dt.to_string("%H:%M:%S%.f"))
    if dtype.is_numeric() and not dtype.is_decimal():
        values = series.cast(pl.Float64).to_numpy()
        # Long codes would lose their last digits.
        if not (dtype.is_integer() and (np.abs(values) >= EXACT_INTEGERS).any()):
            return Piece(values)
    if dtype.is_decimal():
        return Piece(series.cast(pl.String).cast(pl.Float64).to_numpy())
    return text_piece(series.cast(pl.String), kind="category" if dtype in (pl.Categorical, pl.Enum) else "number")


def pieces_of_series(columns: Mapping[str, pl.Series]) -> dict[str, Piece]:
    return {name: piece_of_series(series) for name, series in columns.items()}


def frame_chunks(label: str, frames: Iterator[pl.DataFrame]) -> Iterator[Chunk]:
    start = 0
    for frame in frames:
        pieces = pieces_of_series(columns_of(frame))
        yield Chunk(Positions(label, range(start, start + frame.height)), pieces)
        start += frame.height


class FramePart:
    """A polars frame."""

    label = ""
    notes: Sequence[Note] = ()
    reading = Reading()

    def __init__(self, frame: pl.DataFrame) -> None:
        self.header = header_of(frame.columns, "The table")
        self._frame = frame.clone()
        self._frame.columns = self.header.names

    @property
    def columns(self) -> list[pl.Series]:
        return self._frame.get_columns()

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        return frame_chunks(self.label, self._frame[list(wanted.names)].iter_slices(self._step))

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        return self._frame.iter_slices(self._step)

    @property
    def _step(self) -> int:
        return limits.block_rows_in_memory(self._frame.width)


@dataclass(frozen=True)
class ColumnsPart:
    """Columns in memory, each a list, a numpy array or a series. pandas is read without pyarrow."""

    label: str
    header: Header
    columns: Sequence[Any]
    notes: Sequence[Note] = ()
    reading: Reading = Reading()  # noqa: RUF009

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        by_name = dict(zip(self.header.names, self.columns, strict=True))
        whole = {name: piece_of_column(by_name[name]) for name in wanted.names}
        for rows in self._spans():
            span = slice(rows.start, rows.stop)
            yield Chunk(Positions(self.label, rows), {name: _cut(piece, span) for name, piece in whole.items()})

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        named = zip(self.header.names, self.columns, strict=True)
        frame = pl.DataFrame({name: _series_of_column(column) for name, column in named})
        return frame.iter_slices(limits.block_rows(frame.width))

    def _spans(self) -> list[range]:
        rows, step = len(self.columns[0]) if self.columns else 0, limits.block_rows_in_memory(len(self.columns))
        return [range(start, min(start + step, rows)) for start in range(0, rows, step)]


def _cut(piece: Piece, span: slice) -> Piece:
    values = None if piece.values is None else piece.values[span]
    if piece.codes is None:
        return Piece(values, kind=piece.kind)
    codes, texts = piece.codes[span], piece.texts
    if len(texts) > len(codes):
        present = codes != NO_TEXT
        codes, texts = (
            np.where(present, np.cumsum(present) - 1, NO_TEXT),
            [texts[code] for code in codes[present].tolist()],
        )
    return Piece(values, codes, texts, piece.kind)


def _series_of_column(column: Any) -> pl.Series:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return pl.Series(column, nan_to_null=True)
    return series_of_values(list(column))


def piece_of_column(column: Any) -> Piece:
    """`column` is a list, a numpy array or a series."""
    if isinstance(column, pl.Series):
        return piece_of_series(column.alias(""))
    if hasattr(column, "factorize"):
        return _pandas_piece(column)
    if not isinstance(column, np.ndarray):
        return piece_of_values(column)
    if column.dtype.kind == "f":
        return Piece(column.astype(np.float64, copy=False))
    if column.dtype.kind in "Mm":
        column = column.astype(f"{column.dtype.kind}8[us]")
    return piece_of_series(pl.Series(column)) if column.dtype.kind in "iubMm" else piece_of_values(column.tolist())


def _pandas_piece(column: Any) -> Piece:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return piece_of_column(column.to_numpy())
    if dtype.name.startswith("period["):
        ordinals = pl.Series(column.array.asi8).set(pl.Series(column.isna().to_numpy()), None)
        return piece_of_series(period_series(ordinals, dtype.name.removeprefix("period[").removesuffix("]")))
    if dtype.kind == "f":
        return Piece(column.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return piece_of_column(column.dt.tz_convert(None).to_numpy())
    if dtype.name not in ("category", "str", "string"):
        return piece_of_values(column.to_numpy(object, na_value=None).tolist())
    codes, distinct = column.factorize()
    levels = piece_of_values(distinct.tolist())
    values = None if levels.values is None else np.append(levels.values, np.nan).take(codes)
    codes = None if levels.codes is None else np.append(levels.codes, levels.codes.dtype.type(NO_TEXT)).take(codes)
    declared = dtype.name == "category" and levels.kind == "number"
    return Piece(values, codes, levels.texts, "category" if declared else levels.kind)
