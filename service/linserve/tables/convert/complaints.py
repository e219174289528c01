"""Why a cell is not a number or a date, in the same words for a file and a JSON request."""

import math
import re
from typing import NamedTuple

from linserve.errors import quoted
from linserve.tables.convert.date_text import DateFormats, parse_date
from linserve.tables.convert.number_text import parse_number
from linserve.tables.convert.times import TWO_FIELDS
from linserve.tables.convert.units import PERCENT, same_unit
from linserve.tables.infer.forms import ColumnForm

FIX = "Fix the cell, or list it in missing_values"
# A spreadsheet's count of days, from 1927 on, with any time of day.
SERIAL_DATE = re.compile(r"[1-6][0-9]{4}(?:[.,][0-9]+)?")


class Complaint(NamedTuple):
    """The rest of a sentence that starts with the column's name."""

    message: str
    code: str


def complaint_about(text: str, form: ColumnForm, formats: DateFormats, way_out: str = "") -> Complaint:
    """`way_out` is a further remedy for text among numbers or dates."""
    rest, code = (
        _not_a_date(text, form, formats, way_out) if form.type == "date" else _not_a_number(text, form, way_out)
    )
    return Complaint(f"is {quoted(text)}, {rest}", code)


def _not_a_date(text: str, form: ColumnForm, formats: DateFormats, way_out: str) -> tuple[str, str]:
    date = parse_date(text, formats.given)
    if date and None not in date.days and form.order is None and formats.given is None:
        advice = "Set date_format, such as %d/%m/%Y for day first or %m/%d/%Y for month first."
        return f"and the column does not show its dates' order. {advice}", "ambiguous_date"
    if date and date.short and form.century_start is None:
        advice = "Set century_start to the earliest year that two digits may mean, such as 1900 or 2000."
        return f"and the column does not show which century its years are in. {advice}", "ambiguous_date"
    if formats.given is None and SERIAL_DATE.fullmatch(text):
        advice = "If it is a spreadsheet's serial number, format the column as dates, or write it as an ISO date."
        return f"but the column holds dates. {advice}{way_out}", "not_a_date"
    written = f" written {formats.given}" if formats.given else f" with the {form.order} first" if form.order else ""
    return f"but the column holds dates{written}. {FIX}, or set date_format.{way_out}", "not_a_date"


def _not_a_number(text: str, form: ColumnForm, way_out: str) -> tuple[str, str]:
    number = parse_number(text)
    if text.lower().lstrip("+-") in ("inf", "infinity") or (number and any(map(math.isinf, number.values.values()))):
        return f"but a number must be finite. {FIX}.", "not_finite"
    if form.time_format is None and re.match(TWO_FIELDS, text):
        advice = "Set time_format to hh:mm or mm:ss, or write it as h:mm:ss."
        return f"which may be hours and minutes, or minutes and seconds. {advice}", "ambiguous_number"
    if form.time_scale == "hours" and number and not number.digits:
        advice = (
            "If those were minutes and seconds, train again without like, and set time_format to mm:ss. "
            "Otherwise leave out the seconds here."
        )
        return f"but the model learned times such as 03:45, as hours and minutes. {advice}", "ambiguous_number"
    if number and same_unit(number.unit, form.unit):
        if form.decimal is None:
            advice = "Set decimal to '.' or ','."
            return f"and nothing shows whether that mark is decimal or for thousands. {advice}", "ambiguous_number"
        return f"but the column's decimal mark is {form.decimal!r}. Fix the cell, or set decimal.", "not_a_number"
    if number and number.unit == PERCENT and form.unit is None and not way_out:
        advice = "Give a plain number, or set percent to points if 25% is 25 there, or to fraction if it is 0.25."
        return f"but the model learned plain numbers. {advice}", "not_a_number"
    holds = f"numbers in {quoted(form.unit)}" if form.unit else "numbers"
    return f"but the column holds {holds}. {FIX}.{way_out}", "not_a_number"
