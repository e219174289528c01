"""A table's amounts and labels, gathered in bounded memory for the search for totals."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.tables.convert.numbers import Spellings
from linserve.tables.formats.layout.agreement import Ledger
from linserve.tables.formats.layout.columns import Columns
from linserve.tables.formats.layout.labels import ANY_LABEL, STATISTIC, TOTAL
from linserve.tables.formats.parts import Piece
from linserve.terms.inputs import Mark

LEADING_COLUMNS = 16
# Past these rows, those without a label are kept only as sums.
SINGLE_ROWS = 20_000
# A search for groups needs every row, and gets as many as a worksheet can have.
MOST_SINGLE_ROWS = 2**20


def has_total_label(frame: pl.DataFrame, pieces: Mapping[str, Piece], columns: Columns) -> bool:
    """A quick look at a block of a long table. Where a column has a piece, its few distinct texts stand for it."""
    for name, series in _label_columns(frame, columns).items():
        is_short = name in pieces and 10 * len(pieces[name].texts) < len(series)
        texts = pl.Series(pieces[name].texts, dtype=pl.String) if is_short else series
        if len(texts) and (texts.str.contains(TOTAL).any() or re.search(STATISTIC, series[-1] or "")):
            return True
    return False


def ledger_of(
    blocks: Iterable[tuple[pl.DataFrame, NDArray[np.intp]]], columns: Columns, usual_mark: Mark, every_row: bool
) -> tuple[Ledger, NDArray[np.intp]]:
    """The ledger, and the line of each entry. `blocks` are frames with the lines of their rows."""
    chosen = columns.amounts[:LEADING_COLUMNS]
    parts = []
    room = MOST_SINGLE_ROWS if every_row else SINGLE_ROWS
    for frame, lines in blocks:
        amounts = np.zeros((frame.height, len(chosen)), order="F")
        for index, j in enumerate(chosen):
            amounts[:, index] = _amounts(frame.to_series(j), usual_mark)
        amounts[~(np.abs(amounts) < 1e100)] = 0
        labels = np.full(frame.height, "", object)
        for series in reversed(_label_columns(frame, columns).values()):
            if (is_label := series.str.contains(ANY_LABEL)).any():
                at = is_label.arg_true()
                labels[at.to_numpy()] = series.gather(at).to_list()
        is_single = labels != ""
        is_single[: max(0, room)] = is_single[-1] = True
        starts = np.flatnonzero(is_single | np.roll(is_single, 1))
        sums = amounts if len(starts) == len(amounts) else np.add.reduceat(amounts, starts)
        parts.append((sums, np.diff(starts, append=frame.height), labels[starts], lines[starts]))
        room -= frame.height
    if not parts:
        parts.append((np.zeros((0, 0)), np.zeros(0, np.intp), np.zeros(0, object), np.zeros(0, np.intp)))
    amounts, rows, labels, lines = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Ledger(amounts, rows, labels), lines


def _label_columns(frame: pl.DataFrame, columns: Columns) -> dict[str, pl.Series]:
    """A label stands among text, or in the first columns in place of a year or a code."""
    leading = range(min(frame.width, LEADING_COLUMNS))
    chosen = (frame.to_series(j) for j in leading if j not in columns.figures or j < 2)
    return {series.name: series.alias("") for series in chosen if series.dtype == pl.String}


def _amounts(series: pl.Series, usual_mark: Mark) -> Vector:
    """NaN where a cell is not a number. The mark that reads more of the cells is taken for the decimal mark."""
    if series.dtype == pl.Float64:
        return series.to_numpy()
    if series.dtype != pl.String and not series.dtype.is_numeric():
        return np.full(len(series), np.nan)
    series = series.alias("")
    plain = series.cast(pl.Float64, strict=False)
    is_plain = (
        plain.null_count() == series.null_count() or not series.filter(plain.is_null()).str.contains("[0-9]").any()
    )
    if series.dtype != pl.String or (is_plain and usual_mark == "."):
        return plain.to_numpy()
    spellings = Spellings(series.str.strip_chars().fill_null(""))
    marks: tuple[Mark, ...] = (usual_mark, ",", ".")
    return min((spellings.values(mark) for mark in marks), key=lambda values: int(np.isnan(values).sum()))
