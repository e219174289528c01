"""A piece of a column becomes cells, and each cell that cannot is explained."""

from collections.abc import Callable

import numpy as np
import polars as pl

from linserve.arrays import Vector
from linserve.tables.convert.century import USUAL_START, in_century
from linserve.tables.convert.complaints import Complaint, complaint_about
from linserve.tables.convert.date_text import DateFormats, iso_days
from linserve.tables.convert.dates import MICROSECONDS_PER_DAY, Dates
from linserve.tables.convert.markers import Markers, standard_markers
from linserve.tables.convert.number_text import as_fraction, is_currency
from linserve.tables.convert.numbers import Spellings, matches
from linserve.tables.convert.times import TWO_FIELDS, is_like_a_lap, spell_time
from linserve.tables.convert.units import SECONDS, same_unit
from linserve.tables.formats.parts import NO_TEXT, Piece
from linserve.tables.infer.forms import ColumnForm

# Marks a refused cell. No sound cell is infinite.
REFUSED = np.inf


def figures(piece: Piece, form: ColumnForm, markers: Markers, formats: DateFormats) -> Vector:
    """The cells of a column of numbers or dates: NaN where missing, and infinite where refused."""
    if (cells := piece.typed(markers)) is not None:
        cells = _typed_figures(cells, piece, form)
        cells = markers.cleared_dates(cells) if form.type == "date" else cells
        if piece.codes is None:
            return cells
    missing = markers.blank(piece.texts) | standard_markers(piece.texts)
    if missing.all():
        return _spread(piece, np.full(len(missing), np.nan), cells)
    texts = pl.Series(piece.texts, dtype=pl.String)
    values = _days(texts, form, formats) if form.type == "date" else _numbers(texts, form)
    cleared = markers.cleared_dates(values) if form.type == "date" else markers.cleared(values)
    values = np.where(np.isnan(values), REFUSED, cleared)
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


def complaint(piece: Piece, row: int, form: ColumnForm, formats: DateFormats, way_out: str = "") -> Complaint:
    """Why `figures` refused a cell. `way_out` is a further remedy for text among numbers or dates."""
    if is_nested(piece, row):
        return Complaint("holds a list or an object, but a cell must be a single value.", "nested_value")
    text = text_at(piece, row)
    if piece.kind == "duration" and form.time_scale == "hours" and piece.values is not None:
        text = spell_time(float(piece.values[row])) if np.isfinite(piece.values[row]) else text
    return complaint_about(text, form, formats, way_out)


def _typed_figures(cells: Vector, piece: Piece, form: ColumnForm) -> Vector:
    if form.type == "date" and piece.kind != "date":
        # 20240331 is a date, whether it comes as text or as a number.
        distinct, inverse = np.unique(cells, return_inverse=True)
        days = np.array([iso_days(spelled(number, piece)) for number in distinct], np.float64)
        return np.where(np.isnan(cells), np.nan, np.nan_to_num(days, nan=REFUSED)[inverse])
    if (piece.kind == "date") != (form.type == "date"):
        return np.where(np.isnan(cells), np.nan, REFUSED)
    if not (same_unit(SECONDS, form.unit) if piece.kind == "duration" else _takes_bare_numbers(form)):
        return np.where(np.isnan(cells) | (cells == 0), cells, REFUSED)
    if piece.kind == "duration" and form.time_scale == "hours":
        return np.where(is_like_a_lap(cells), REFUSED, cells)
    return cells


def _takes_bare_numbers(form: ColumnForm) -> bool:
    return form.unit is None or is_currency(form.unit)


def _days(texts: pl.Series, form: ColumnForm, formats: DateFormats) -> Vector:
    dates = Dates(texts, formats)
    days = dates.days(form.order).copy()
    if form.century_start != USUAL_START and (short := dates.short & ~np.isnan(days)).any():
        days[short] = np.nan if form.century_start is None else in_century(days[short], form.century_start)
    if len(unread := np.flatnonzero(~dates.possible())):
        days[unread] = np.array(list(map(iso_days, texts.gather(unread))), np.float64)
    return days


def _numbers(texts: pl.Series, form: ColumnForm) -> Vector:
    spellings = Spellings(texts)
    values, units = spellings.values(form.decimal, form.zero_groups), spellings.units
    if form.unit is None and units.null_count() == len(texts):
        return values
    own = [unit for unit in units.drop_nulls().unique() if same_unit(unit, form.unit)]
    sound = np.where(units.is_null(), (values == 0) | _takes_bare_numbers(form), units.is_in(own).fill_null(False))
    if form.time_format != "hh:mm":
        values = np.where(matches(texts, TWO_FIELDS), values / 60 if form.time_format else np.nan, values)
    if form.time_scale == "hours":
        sound &= ~(spellings.time & is_like_a_lap(values))
    if form.fraction:
        values = np.array(list(map(as_fraction, values.tolist())))
    return np.where(sound, values, np.nan)


def _spread(piece: Piece, by_text: Vector, typed: Vector | None) -> Vector:
    assert piece.codes is not None
    cells: Vector = np.append(by_text, np.nan).take(piece.codes)
    return cells if typed is None else np.where(piece.codes == NO_TEXT, typed, cells)
