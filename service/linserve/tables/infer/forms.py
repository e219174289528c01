"""From what a table's columns hold, the one way in which each is read. Files, frames and JSON rows all come here."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from linserve.errors import quoted
from linserve.tables.convert.century import USUAL_START, find_century_start
from linserve.tables.convert.date_text import ORDER_FORMATS, Order, order_of
from linserve.tables.convert.number_text import POINT_CURRENCIES
from linserve.tables.convert.times import parse_time
from linserve.tables.convert.units import PERCENT, SECONDS, same_unit
from linserve.tables.infer.clocks import TimeFormat, given_time_format, shows_hours
from linserve.tables.infer.profile import Profile
from linserve.tables.infer.type_rules import is_boolean, type_of
from linserve.tables.read_options import InheritedReading
from linserve.tables.table import IDENTIFIER, Expected, type_given
from linserve.terms.inputs import Input, InputType, Mark, TimeScale
from linserve.terms.notes import Note

Choice = TypeVar("Choice")


class ColumnForm(Struct, frozen=True):
    """How a column's values are written.

    `decimal`, `order` and `century_start` are None when the table does not show them. A cell that needs one is
    then refused. `assumed` says that some cell needed a mark or an order, and that it came from the training table.

    Every number but a zero has the `unit`, unless that is a currency. A `fraction` is a percentage read as 0.25. With
    `zero_groups`, 0,750 is 750. An `identifier` is hashed. Without a `time_format`, 03:45 is refused. Where the
    `time_scale` is hours, a time such as 0:03:45 is refused, since training may have had it as 03:45.
    """

    type: InputType
    decimal: Mark | None = None
    unit: str | None = None
    order: Order | None = None
    century_start: int | None = USUAL_START
    boolean: bool = False
    assumed: bool = False
    fraction: bool = False
    zero_groups: bool = False
    time_format: TimeFormat | None = "hh:mm"
    identifier: bool = False
    time_scale: TimeScale | None = None


def forms_of(
    profiles: Mapping[str, Profile],
    expected: Mapping[str, Expected],
    reading: InheritedReading,
    separators: Collection[str | None] = (),
) -> dict[str, ColumnForm]:
    """A column's own cells decide first, then the other columns, then what is usual for this model."""
    inputs = {name: column for name, column in expected.items() if isinstance(column, Input)}
    types = {name: type_given(expected.get(name)) or type_of(name, profile) for name, profile in profiles.items()}
    marks = {name: _own_mark(profiles[name], inputs.get(name)) for name in types if types[name] == "number"}
    orders = {name: _own_order(profiles[name]) for name in types if types[name] == "date"}
    table_mark, usual_mark = _agreed(marks.values(), reading.usual_decimal)
    table_order, usual_order = _agreed(orders.values(), order_of(reading.usual_date_format))
    forms = {}
    for name, profile in profiles.items():
        if name in marks:
            mark = reading.decimal or marks[name] or table_mark or _likely_mark(profile, separators)
            form = _number_form(name, profile, mark, inputs.get(name), reading)
            assumed = usual_mark and not reading.decimal and profile.counts["either"] > 0
            forms[name] = replace(form, assumed=True) if assumed else form
        elif name in orders:
            order = orders[name] or table_order
            start = _century_start(profile, order, expected.get(name), reading)
            assumed = usual_order and profile.counts["unordered"] > 0
            forms[name] = ColumnForm("date", order=order, century_start=start, assumed=assumed)
        elif expected.get(name) == IDENTIFIER:
            forms[name] = ColumnForm("category", identifier=True)
        else:
            forms[name] = ColumnForm("category", boolean=is_boolean(profile))
    return forms


def form_warnings(fitted: Input, form: ColumnForm) -> list[Note]:
    """What a caller should know about the way in which an input was read."""
    name, notes = quoted(fitted.name), []
    if form.unit not in (None, PERCENT, SECONDS) and fitted.unit is None:
        message = f"{name} is in {quoted(form.unit)} here, and had no unit in training."
        notes.append(Note("unit_removed", message, fitted.name))
    if form.assumed:
        way = f"the {form.order} first" if form.type == "date" else f"{form.decimal!r} as the decimal mark"
        message = f"{name} can be read two ways, and was read with {way}, as in training."
        notes.append(Note("read_as_in_training", message, fitted.name))
    return notes


def as_stored(expected: Expected, reading: InheritedReading) -> bool:
    """Whether a model learned this column as a worksheet stores it: 0.25 for 25%, and a time as a date in 1899."""
    if not reading.is_legacy or reading.percent is not None:
        return False
    if not isinstance(expected, Input):
        return reading.usual_percent is None
    is_shown = any(level.endswith(PERCENT) or parse_time(level) is not None for level in expected.levels)
    return expected.unit not in (PERCENT, SECONDS) and not is_shown


def _agreed(by_column: Iterable[Choice | None], usual: Choice | None) -> tuple[Choice | None, bool]:
    """What the columns that show a choice agree on, or the usual one if none does; and whether it is the latter."""
    shown = set(by_column) - {None}
    return (shown.pop() if len(shown) == 1 else None, False) if shown else (usual, usual is not None)


def _number_form(
    name: str, profile: Profile, mark: Mark | None, fitted: Input | None, reading: InheritedReading
) -> ColumnForm:
    counts, unit = profile.counts, profile.unit
    percent = reading.percent or ("fraction" if reading.usual_percent == "fraction" else None)
    if fitted is not None and unit is not None:
        # Another unit than the model's is refused. So is a percentage or a time where it learned plain numbers,
        # whose scale is not known.
        unknown_scale = counts["time"] or (unit == PERCENT and percent is None)
        if not same_unit(unit, fitted.unit) and (fitted.unit is not None or unknown_scale):
            unit = fitted.unit
    other_mark = "zero_group_comma" if mark == "." else "zero_group_point"
    grouped = bool(counts["either"] or (fitted and fitted.decimal))
    time_format, time_scale = _times(name, counts, fitted, reading)
    return ColumnForm(
        "number",
        mark,
        unit,
        fraction=unit == PERCENT and percent == "fraction" and not (fitted and fitted.unit),
        zero_groups=mark is not None and counts[other_mark] > 0 and grouped,
        time_format=time_format,
        time_scale=time_scale,
    )


def _times(
    name: str, counts: Counter[str], fitted: Input | None, reading: InheritedReading
) -> tuple[TimeFormat | None, TimeScale | None]:
    """How 03:45 is read, and the scale by which a model knows a later table that spells its times another way.

    A worksheet's 3 minutes and 45 seconds are 03:45 in its CSV export.
    """
    given, times = given_time_format(name, reading.time_format), counts["time"] + counts["duration"]
    scale: TimeScale | None = "minutes" if 2 * counts["under_an_hour"] > times else None
    if not counts["two_fields"]:
        return "hh:mm", fitted.time_scale if fitted else scale
    if given:
        return given, "minutes" if given == "mm:ss" else None
    scale = fitted.time_scale if fitted else "hours" if counts["two_fields"] == times else None
    is_clear = not counts["one_digit_hours"] and scale != "minutes" and (reading.has_model or shows_hours(name, counts))
    return "hh:mm" if is_clear else None, scale


def _own_mark(profile: Profile, fitted: Input | None) -> Mark | None:
    point, comma = profile.counts["point"], profile.counts["comma"]
    if fitted is not None and fitted.decimal is not None:
        point, comma = point - profile.counts["zero_group_point"], comma - profile.counts["zero_group_comma"]
    return "," if comma > point else "." if point else fitted.decimal if fitted else None


def _likely_mark(profile: Profile, separators: Collection[str | None]) -> Mark | None:
    """With nothing else to go by, 1.234 has a decimal point, except where decimal commas are at home."""
    if profile.unit in POINT_CURRENCIES:
        return "."
    doubtful = profile.counts["either_comma"] or ";" in separators or profile.unit == "€"
    return "." if profile.counts["either"] and not doubtful else None


def _own_order(profile: Profile) -> Order | None:
    (best, most), (_, next_most) = Counter({order: profile.counts[order] for order in ORDER_FORMATS}).most_common(2)
    return best if most > next_most else None


def _century_start(
    profile: Profile, order: Order | None, expected: Expected | None, reading: InheritedReading
) -> int | None:
    if reading.century_start:
        return reading.century_start
    if isinstance(expected, Input):
        return expected.century_start or USUAL_START
    years = {year for first, year in profile.short_years if first == (order or "day")}
    return find_century_start(years) if years and not reading.is_legacy else USUAL_START
