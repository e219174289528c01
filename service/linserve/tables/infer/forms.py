"""From the profiles of a whole table, the one way in which each column is read."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from linserve.tables.convert.dates import ORDER_FORMATS, Order, order_of
from linserve.tables.convert.markers import STANDARD
from linserve.tables.convert.numbers import POINT_CURRENCIES, Mark
from linserve.tables.infer.profile import VARIETY, Profile
from linserve.tables.read_options import Carried
from linserve.terms.inputs import InputType
from linserve.terms.levels import BOOLEAN_LEVELS

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Form:
    """`decimal` and `order` are None when the table does not show them. A cell that needs one is then refused.

    `assumed` says that some cell needed one, and that it was taken from the training table.
    """

    type: InputType
    decimal: Mark | None = None
    unit: str | None = None
    order: Order | None = None
    boolean: bool = False
    assumed: bool = False


def forms_of(
    profiles: Mapping[str, Profile],
    types: Mapping[str, InputType],
    reading: Carried,
    separators: Collection[str | None],
) -> dict[str, Form]:
    """A column's own cells decide first, then the other columns, then what is usual for this model."""
    kinds = {name: types.get(name) or _type_of(profile) for name, profile in profiles.items()}
    marks = {name: _own_mark(profiles[name]) for name, kind in kinds.items() if kind == "number"}
    orders = {name: _own_order(profiles[name]) for name, kind in kinds.items() if kind == "date"}
    table_mark, usual_mark = _agreed(marks.values(), reading.usual_decimal)
    table_order, usual_order = _agreed(orders.values(), order_of(reading.usual_date_format))
    forms = {}
    for name, profile in profiles.items():
        if name in marks:
            unit = _shared_unit(profile)
            mark = reading.decimal or marks[name] or table_mark or _likely_mark(profile, unit, separators)
            forms[name] = Form(
                "number", mark, unit, assumed=usual_mark and not reading.decimal and profile.counts["either"] > 0
            )
        elif name in orders:
            forms[name] = Form(
                "date", order=orders[name] or table_order, assumed=usual_order and profile.counts["unordered"] > 0
            )
        else:
            forms[name] = Form("category", boolean=_is_boolean(profile))
    return forms


def _agreed(by_column: Iterable[Choice | None], usual: Choice | None) -> tuple[Choice | None, bool]:
    """What the columns that show a choice agree on, or the usual one if none does; and whether it is the latter."""
    shown = set(by_column) - {None}
    return (shown.pop() if len(shown) == 1 else None, False) if shown else (usual, usual is not None)


def _type_of(profile: Profile) -> InputType:
    counts = profile.counts
    unit = _shared_unit(profile)
    numbers = counts["number"] + (profile.units[unit] if unit else 0)
    figures = max(numbers, counts["date"])
    others = counts["word"] + counts["number"] + counts["date"] + profile.units.total() - figures
    if counts["declared"]:
        return "category"
    if counts["date"] > numbers:
        return "date" if figures >= others else "category"
    if counts["padded"] and not (counts["point"] or counts["comma"] or counts["either"]):
        return "category"
    # 1A and 1B are labels, where 1K and 1M are amounts.
    if len(profile.units) > 1 and "A" in profile.units and all(len(letter) == 1 for letter in profile.units):
        return "category"
    if not others:
        return "number"
    # Many different words are a scheme of codes, some of them all digits. So is one label such as 4wd.
    if len(profile.words) >= VARIETY and others > figures / 10:
        return "category"
    if unit and len(profile.numbers) <= len(profile.words):
        return "category"
    # A few words, however often they occur, do not turn varied measurements into categories.
    varied = len(profile.numbers) >= VARIETY and len(profile.words) <= 3 and len(profile.units) <= 1
    return "number" if figures >= others or varied else "category"


def _shared_unit(profile: Profile) -> str | None:
    unit, cells = min(profile.units.items(), key=lambda item: (-item[1], item[0]), default=(None, 0))
    return unit if cells > profile.counts["number"] else None


def _own_mark(profile: Profile) -> Mark | None:
    point, comma = profile.counts["point"], profile.counts["comma"]
    return "," if comma > point else "." if point else None


def _likely_mark(profile: Profile, unit: str | None, separators: Collection[str | None]) -> Mark | None:
    """With nothing else to go by, 1.234 has a decimal point, except where decimal commas are at home."""
    if unit in POINT_CURRENCIES:
        return "."
    doubtful = profile.counts["either_comma"] or ";" in separators or unit == "€"
    return "." if profile.counts["either"] and not doubtful else None


def _own_order(profile: Profile) -> Order | None:
    (best, most), (_, next_most) = Counter({order: profile.counts[order] for order in ORDER_FORMATS}).most_common(2)
    return best if most > next_most else None


def _is_boolean(profile: Profile) -> bool:
    if profile.texts is None or profile.counts["number"] or len(profile.texts) > VARIETY:
        return False
    words = {text.lower() for text in profile.texts} - STANDARD
    return bool(words) and words <= set(BOOLEAN_LEVELS)
