"""A piece of a column becomes cells, and each cell that cannot is explained."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from linserve.errors import quoted
from linserve.tables.convert.dates import MICROSECONDS_PER_DAY, DateFormats, Dates
from linserve.tables.convert.markers import Markers, standard_markers
from linserve.tables.convert.numbers import Spellings
from linserve.tables.formats.parts import NO_TEXT, Piece
from linserve.tables.infer.forms import Form
from linserve.terms.inputs import Vector

# Marks a refused cell. No sound cell is infinite.
REFUSED = np.inf
FIX = "Fix the cell, or list it in missing_values"
# A spreadsheet's count of days, from 1927 on, with any time of day.
SERIAL_DATE = re.compile(r"[1-6][0-9]{4}(?:[.,][0-9]+)?")


class Complaint(NamedTuple):
    """The rest of a sentence that starts with the column's name."""

    message: str
    code: str


def figures(piece: Piece, form: Form, markers: Markers, formats: DateFormats) -> Vector:
    """The cells of a column of numbers or dates: NaN where missing, and infinite where refused."""
    if (cells := piece.typed(markers)) is not None:
        if (piece.kind == "date") != (form.type == "date"):
            cells = np.where(np.isnan(cells), np.nan, REFUSED)
        elif form.unit:
            cells = np.where(np.isnan(cells) | (cells == 0), cells, REFUSED)
        if piece.codes is None:
            return cells
    missing = markers.blank(piece.texts) | standard_markers(piece.texts)
    if missing.all():
        return _spread(piece, np.full(len(missing), np.nan), cells)
    texts = pl.Series(piece.texts, dtype=pl.String)
    values = Dates(texts, formats).days(form.order) if form.type == "date" else _numbers(texts, form)
    values = np.where(np.isnan(values), REFUSED, values if form.type == "date" else markers.cleared(values))
    return _spread(piece, np.where(missing, np.nan, values), cells)


def levels(piece: Piece, code_of: Callable[[str], float], markers: Markers) -> Vector:
    """The cells of a category. `code_of` is asked once for each distinct text that is not blank."""
    if (cells := piece.typed(markers)) is not None:
        distinct, inverse = np.unique(cells, return_inverse=True)
        cells = np.array([code_of(spelled(x, piece)) if np.isfinite(x) else x for x in distinct], np.float64)[inverse]
        if piece.codes is None:
            return cells
    blank = markers.blank(piece.texts).tolist()
    codes = [np.nan if is_blank else code_of(text) for text, is_blank in zip(piece.texts, blank, strict=True)]
    return _spread(piece, np.array(codes, np.float64), cells)


def is_nested(piece: Piece, row: int) -> bool:
    return piece.kind == "nested" and piece.values is not None and bool(np.isinf(piece.values[row]))


def spelled(value: float, piece: Piece) -> str:
    """A typed value as a level: 3 for 3.0, and a date in ISO form."""
    if piece.kind != "date":
        return repr(float(value) + 0.0).removesuffix(".0")
    return (
        str(np.datetime64(round(value * MICROSECONDS_PER_DAY), "us")).removesuffix(".000000").removesuffix("T00:00:00")
    )


def text_at(piece: Piece, row: int) -> str:
    """A cell as it was written."""
    if piece.codes is not None and piece.codes[row] != NO_TEXT:
        return piece.texts[int(piece.codes[row])]
    return "" if piece.values is None or np.isnan(piece.values[row]) else spelled(piece.values[row], piece)


def complaint(piece: Piece, row: int, form: Form, formats: DateFormats, way_out: str = "") -> Complaint:
    """Why `figures` refused a cell. `way_out` is a further remedy for text among numbers or dates."""
    if is_nested(piece, row):
        return Complaint("holds a list or an object, but a cell must be a single value.", "nested_value")
    text = text_at(piece, row)
    arrived, texts = f"is {quoted(text)}", pl.Series([text])
    if form.type == "date":
        if form.order is None and piece.codes is not None and Dates(texts, formats).possible()[0]:
            advice = "Set date_format, such as %d/%m/%Y for day first or %m/%d/%Y for month first."
            return Complaint(f"{arrived}, and the column does not show its dates' order. {advice}", "ambiguous_date")
        if formats.given is None and SERIAL_DATE.fullmatch(text):
            advice = "If it is a spreadsheet's serial number, format the column as dates and save the file again."
            return Complaint(f"{arrived}, but the column holds dates. {advice}{way_out}", "not_a_date")
        written = (
            f" written {formats.given}" if formats.given else f" with the {form.order} first" if form.order else ""
        )
        advice = f"{FIX}, or set date_format.{way_out}"
        return Complaint(f"{arrived}, but the column holds dates{written}. {advice}", "not_a_date")
    spellings = Spellings(texts)
    if text.lower().lstrip("+-") in ("inf", "infinity") or np.isinf(spellings.values(form.decimal)[0]):
        return Complaint(f"{arrived}, but a number must be finite. {FIX}.", "not_finite")
    if spellings.number[0] and spellings.units[0] == form.unit:
        advice = "Set decimal to '.' or ','."
        if form.decimal is None:
            message = f"{arrived}, and the file does not show whether that mark is decimal or for thousands. {advice}"
            return Complaint(message, "ambiguous_number")
        message = f"{arrived}, but the column's decimal mark is {form.decimal!r}. Fix the cell, or set decimal."
        return Complaint(message, "not_a_number")
    holds = f"numbers in {quoted(form.unit)}" if form.unit else "numbers"
    return Complaint(f"{arrived}, but the column holds {holds}. {FIX}.{way_out}", "not_a_number")


def _numbers(texts: pl.Series, form: Form) -> Vector:
    spellings = Spellings(texts)
    values = spellings.values(form.decimal)
    if form.unit is None and spellings.units.null_count() == len(texts):
        return values
    bare_zero = spellings.units.is_null().to_numpy() & (values == 0)
    return np.where(spellings.units.eq_missing(form.unit).to_numpy() | bare_zero, values, np.nan)


def _spread(piece: Piece, by_text: Vector, typed: Vector | None) -> Vector:
    assert piece.codes is not None
    cells: Vector = np.append(by_text, np.nan).take(piece.codes)
    return cells if typed is None else np.where(piece.codes == NO_TEXT, typed, cells)
