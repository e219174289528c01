"""Scored rows become CSV, JSON Lines or Parquet."""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from linserve.errors import Invalid, quoted
from linserve.tables import safe_text
from linserve.tables.formats.parts import columns_of
from linserve.tables.formats.values import series_of_values
from linserve.tables.safety import FORMULA_START, GUARD, SIGNED_NUMBER
from linserve.tables.spool import scratch_space

Frames = Iterator[pl.DataFrame]

FORMAT_OF_SUFFIX = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".tsv": "tsv"}
CSV_SUFFIXES = ("", ".csv", ".txt")


def format_of(path: Path | None) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if suffix not in (*FORMAT_OF_SUFFIX, *CSV_SUFFIXES):
        message = (
            f"Cannot write a {quoted(suffix)} file. End the name in .csv, .tsv, .jsonl or .parquet, or set format."
        )
        raise Invalid(message, "invalid_option")
    return FORMAT_OF_SUFFIX.get(suffix, "csv")


def _write_csv(frames: Frames, file: IO[bytes], separator: str = ",") -> None:
    for index, frame in enumerate(frames):
        flat = pl.DataFrame({name: _guarded(_flat(series)) for name, series in columns_of(frame).items()})
        if index == 0:
            names = pl.DataFrame([list(map(safe_text, frame.columns))], orient="row")
            _write_rows(names, file, separator)
        _write_rows(flat, file, separator)


def _write_rows(frame: pl.DataFrame, file: IO[bytes], separator: str) -> None:
    # Given the file itself, polars may write to its descriptor, past any buffering or compression.
    frame.write_csv(text := io.BytesIO(), separator=separator, include_header=False)
    file.write(text.getbuffer())


def _flat(series: pl.Series) -> pl.Series:
    """Values that CSV has no form for become text."""
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration, pl.Object):
        return series_of_values(series.to_list()).alias(series.name)
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _guarded(series: pl.Series) -> pl.Series:
    """`safe_text` for a whole column."""
    if series.dtype != pl.String:
        return series
    # Most cells that start with a sign are numbers, and parsing one is quicker than matching it.
    unparsed = series.filter(~series.cast(pl.Float32, strict=False).is_finite().fill_null(False))
    if not unparsed.str.contains(FORMULA_START).any():
        return series
    risky = series.str.contains(FORMULA_START) & ~series.str.contains(SIGNED_NUMBER)
    return (GUARD + series).zip_with(risky, series)


def _write_lines(frames: Frames, file: IO[bytes]) -> None:
    for frame in frames:
        binary = [_flat(series) for series in frame if series.dtype == pl.Binary]
        file.write(frame.with_columns(binary).write_ndjson().encode())


def _write_parquet(frames: Frames, file: IO[bytes]) -> None:
    """polars cannot add to a Parquet file, so the blocks wait on disk and are then streamed into one."""
    with tempfile.TemporaryDirectory(prefix="linserve-") as folder:
        paths = []
        with scratch_space():
            for index, frame in enumerate(frames):
                paths.append(Path(folder, f"{index}.arrow"))
                frame.write_ipc(paths[-1], compression="lz4")
        pl.scan_ipc(paths, glob=False).sink_parquet(file)


WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    "csv": _write_csv,
    "tsv": lambda frames, file: _write_csv(frames, file, "\t"),
    "jsonl": _write_lines,
    "parquet": _write_parquet,
}
