"""A model's inputs, and the matrix of cells in which their values travel.

*Cells* are a float64 matrix with one column per input: a number as it is, a date as days since
1970-01-01, a category as the index of its level. NaN is a missing value, and `UNSEEN` is a level that
the model does not know and scores at the average effect.
"""

from typing import Literal

from linserve.subscriptable import Subscriptable

InputType = Literal["number", "category", "date"]
Mark = Literal[".", ","]
TimeScale = Literal["hours", "minutes"]

UNSEEN = -1.0


class Input(Subscriptable, frozen=True, omit_defaults=True, gc=False):
    """A column that a model needs.

    `levels` are sorted, and a boolean column has "false" and "true". `imputed` says that a missing value
    is accepted. `unit` is the currency or unit that the training file wrote beside each number; it is "seconds"
    for times. `century_start` is the earliest year that two digits mean, if not 1970. `decimal` is set when the
    training file wrote the likes of 0,750 for 750, which would otherwise show the other decimal mark.
    `time_scale` is "hours" when every time was written like 03:45, and so read as hours and minutes. It is "minutes"
    when none was, and most were under an hour.
    """

    name: str
    type: InputType
    levels: tuple[str, ...] = ()
    imputed: bool = False
    unit: str | None = None
    century_start: int | None = None
    decimal: Mark | None = None
    time_scale: TimeScale | None = None

    @property
    def slots(self) -> int:
        """A category's count of levels, with one more at the end for "missing" when it is imputed."""
        return len(self.levels) + self.imputed
