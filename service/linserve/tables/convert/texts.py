"""Texts in JSON and in Python rows become numbers and dates, as they would in a file, but without polars.

`profiling` and `pieces` do the same for a file's columns. Both leave every choice to `forms`.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from linserve.tables.convert.century import USUAL_START, in_century
from linserve.tables.convert.date_text import Date, parse_date
from linserve.tables.convert.number_text import ZERO_GROUP, Number, as_fraction, parse_number, to_float
from linserve.tables.convert.times import ONE_DIGIT_HOURS, TWO_FIELDS, is_like_a_lap
from linserve.tables.convert.units import same_unit
from linserve.tables.infer.forms import ColumnForm, forms_of
from linserve.tables.infer.profile import Profile
from linserve.tables.read_options import InheritedReading
from linserve.terms.inputs import Input


class TextReader:
    """Parses texts as the values of a model's inputs.

    `texts` has the trimmed texts of each input that holds any, counted.
    """

    def __init__(self, texts: Mapping[str, Counter[str]], inputs: Sequence[Input], reading: InheritedReading) -> None:
        fitted = {column.name: column for column in inputs if column.name in texts}
        self._parsed: dict[tuple[str, str], Number | Date | None] = {}
        profiles = {name: Profile() for name in texts}
        for name, profile in profiles.items():
            is_date = fitted[name].type == "date"
            for text, count in texts[name].items():
                parsed = parse_date(text, reading.usual_date_format) if is_date else _parse_amount(text)
                self._parsed[name, text] = parsed
                if isinstance(parsed, Number) and parsed.unit:
                    profile.units[parsed.unit] += count
                for sort in _sorts(text, parsed):
                    profile.counts[sort] += count
        self.forms = forms_of(profiles, fitted, reading)

    def value(self, name: str, text: str) -> float:
        """NaN for a text that is refused."""
        match self._parsed[name, text]:
            case Number() as number:
                return _number(text, number, self.forms[name])
            case Date() as date:
                return _date(date, self.forms[name])
        return math.nan


def _parse_amount(text: str) -> Number | None:
    """2013Q1 is a date, and not a number with a unit."""
    number = parse_number(text)
    return None if number and number.unit and number.unit[0].isalpha() and parse_date(text) else number


def _sorts(text: str, parsed: Number | Date | None) -> list[str]:
    """The `counts` of a profile that this text adds to."""
    if parsed is None:
        return []
    if isinstance(parsed, Date):
        return [*filter(None, parsed.days), *["unordered"] * _needs_order(parsed)]
    sorts = ["dressed" if parsed.unit else "number"]
    if len(parsed.values) == 1:
        mark = "point" if "." in parsed.values else "comma"
        sorts += [mark, f"zero_group_{mark}"] if re.match(ZERO_GROUP, parsed.digits) else [mark]
    elif _needs_mark(parsed):
        sorts += ["either", "either_comma"] if "," in parsed.digits else ["either"]
    elif not parsed.digits:
        shapes = {"time": "", "two_fields": TWO_FIELDS, "one_digit_hours": ONE_DIGIT_HOURS}
        sorts += [sort for sort, pattern in shapes.items() if re.match(pattern, text)]
    return sorts


def _needs_mark(number: Number) -> bool:
    return "." in number.digits or "," in number.digits


def _needs_order(date: Date) -> bool:
    return None not in date.days and not ({"day", "month"} <= date.days.keys() and len(set(date.days.values())) == 1)


def _number(text: str, number: Number, form: ColumnForm) -> float:
    if form.decimal is None and _needs_mark(number):
        return math.nan
    mark = form.decimal or "."
    value = number.values.get(mark, math.nan)
    if form.time_format != "hh:mm" and re.match(TWO_FIELDS, text):
        value = value / 60 if form.time_format else math.nan
    if form.time_scale == "hours" and not number.digits and is_like_a_lap(np.array(value)):
        return math.nan
    if form.zero_groups and re.match(ZERO_GROUP, number.digits):
        value = to_float(number.digits, mark)
    if not math.isfinite(value) or not (same_unit(number.unit, form.unit) or (number.unit is None and value == 0)):
        return math.nan
    return as_fraction(value) if form.fraction else value


def _date(date: Date, form: ColumnForm) -> float:
    if form.order is None and _needs_order(date):
        return math.nan
    days = date.days.get(None, date.days.get(form.order or "day", math.nan))
    if date.short and form.century_start not in (None, USUAL_START) and not math.isnan(days):
        return float(in_century(np.array([days]), form.century_start or USUAL_START)[0])
    return days
