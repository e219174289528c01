"""What a column holds, counted. Profiles of chunks and files merge in any order, and can be pickled."""

from collections import Counter
from dataclasses import dataclass, field

from linserve.tables import limits
from linserve.tables.convert.number_text import is_currency
from linserve.tables.convert.units import same_unit

# Enough distinct numbers to tell a column of measurements from one of labels.
VARIETY = 32


@dataclass
class Profile:
    """`counts` holds how many cells are of each sort, leaving out blanks and markers such as NA:

    - number (with no unit), dressed (a number with a unit), date, word, nested, declared (a frame's category);
    - among numbers: padded (a leading zero), and point, comma or either, by the decimal mark they can have.
      either_comma counts the likes of 1,234, and zero_group_comma and zero_group_point those of 0,750 and 0.750.
      A digit_date is one such as 20240131;
    - among dressed numbers: duration (typed as one) and time (text), of which some are
      under_an_hour. Some texts have two_fields or one_digit_hours, or are before_six, afternoon, past_midnight or
      off_five_minutes;
    - among dates: day, month and year, by what can come first, and unordered when that matters.

    `units` counts the numbers that have each unit. `texts` counts each text, until there are too many.
    `words` and `numbers` are a few distinct ones of each. `short_years` are the two-digit years under each order.
    """

    counts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    texts: Counter[str] | None = field(default_factory=Counter)
    words: set[str] = field(default_factory=set)
    numbers: set[str | float] = field(default_factory=set)
    short_years: set[tuple[str, int]] = field(default_factory=set)

    def merge(self, other: "Profile") -> None:
        self.counts.update(other.counts)
        self.units.update(other.units)
        if self.texts is not None and other.texts is not None:
            self.texts.update(other.texts)
        if other.texts is None or len(self.texts or ()) > limits.MAX_LEVELS:
            self.texts = None
        self.words.update(other.words if len(self.words) < VARIETY else ())
        self.numbers.update(other.numbers if len(self.numbers) < VARIETY else ())
        self.short_years |= other.short_years

    @property
    def unit(self) -> str | None:
        """The commonest unit in its commonest spelling, if most numbers have it, or over a fifth have a currency."""
        if not self.units:
            return None
        commonest = sorted(self.units, key=lambda unit: (-self.units[unit], unit))[:VARIETY]
        unit = min(commonest, key=lambda unit: -self._cells_in(unit))
        return unit if self._cells_in(unit) * (4 if is_currency(unit) else 1) > self.counts["number"] else None

    @property
    def cells_in_unit(self) -> int:
        return self._cells_in(self.unit)

    def _cells_in(self, unit: str | None) -> int:
        return sum(cells for spelling, cells in self.units.items() if same_unit(spelling, unit))
