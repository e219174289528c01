"""The parts of a date: year(d), month(d), weekday(d), hour(d), and season(d), which is a yearly cycle.

A date's cell is its count of days since 1970-01-01. A gap lies at the first position of a basis, and its own indicator
then gives it an effect.
"""

import math
from datetime import date
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.expressions import Cell, Expression, floor
from linserve.terms.inputs import Input
from linserve.terms.transforms.transform import Basis, Factor

DAYS_A_YEAR = 365.2425
EPOCH = date(1970, 1, 1).toordinal()
# From 1 March of the year 0 to 1970-01-01.
DAYS_FROM_MARCH_0 = 719_468
# 1970-01-01 was a Thursday.
EPOCH_WEEKDAY = 3
# A cell cannot hold 01:00 exactly, and must not count as 00:59:59.999999. This is a millisecond, in hours.
HOUR_ROUNDING = 1 / 3.6e6


def _months(days: Vector) -> Vector:
    """The whole months since January 1970."""
    whole = np.floor(np.nan_to_num(days, posinf=0, neginf=0).clip(-1e12, 1e12)).astype(np.int64)
    months: Vector = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.float64)
    return months


def _months_formula(days: Expression, name: str) -> Expression:
    """`_months` in arithmetic alone. Years start in March here, so that a leap day comes last.

    400 years have 146,097 days, 4 years 1,461, and the 5 months from March, like those from August, 153.
    """
    day = (floor(days) + DAYS_FROM_MARCH_0).named(f"{name} day number")
    century = ((4 * day + 3) // 146_097).named(f"{name} century")
    day = (day - 146_097 * century // 4).named(f"{name} day of century")
    year = ((4 * day + 3) // 1461).named(f"{name} year of century")
    month = (5 * (day - 1461 * year // 4) + 2) // 153
    return (12 * (100 * century + year - 1970) + month + 2).named(f"{name} months since 1970")


class Year(Factor, frozen=True, tag="year"):
    """The year as a number, so that a later year has a prediction too."""

    takes = ("date",)

    def base(self, x: Vector) -> Vector:
        return np.where(np.isfinite(x), 1970 + _months(x) // 12, x)

    def base_of_one(self, x: float) -> float:
        return float(date.fromordinal(EPOCH + math.floor(x)).year)

    def base_formula(self, x: Expression) -> Expression:
        return _months_formula(x, self.input) // 12 + 1970


class CalendarLevels(Basis, frozen=True):
    """A part of a date that is a category, with an indicator for each of its `names`."""

    takes = ("date",)
    names: ClassVar[tuple[str, ...]]

    def size(self, column: Input) -> int:
        return len(self.names)

    def labels(self, column: Input) -> list[str]:
        return [f"{self}={name}" for name in self.names]

    def position(self, x: Vector, column: Input) -> Vector:
        return np.where(np.isfinite(x), self.count(np.nan_to_num(x, posinf=0, neginf=0)) % len(self.names), 0.0)

    def count(self, days: Vector) -> Vector:
        """The whole periods since one that had the first name."""
        raise NotImplementedError

    def position_formula(self, cell: Cell) -> Expression:
        return cell.unless_missing(self.count_formula(cell.value) % len(self.names), 0)

    def count_formula(self, days: Expression) -> Expression:
        raise NotImplementedError


class Month(CalendarLevels, frozen=True, tag="month"):
    names = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

    def count(self, days: Vector) -> Vector:
        return _months(days)

    def position_of_one(self, x: float) -> float:
        return date.fromordinal(EPOCH + math.floor(x)).month - 1

    def count_formula(self, days: Expression) -> Expression:
        return _months_formula(days, self.input)


class Weekday(CalendarLevels, frozen=True, tag="weekday"):
    names = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

    def count(self, days: Vector) -> Vector:
        return np.floor(days) + EPOCH_WEEKDAY

    def position_of_one(self, x: float) -> float:
        return (math.floor(x) + EPOCH_WEEKDAY) % 7

    def count_formula(self, days: Expression) -> Expression:
        return floor(days) + EPOCH_WEEKDAY


class Hour(CalendarLevels, frozen=True, tag="hour"):
    names = tuple(f"{hour:02}" for hour in range(24))

    def count(self, days: Vector) -> Vector:
        return np.floor(days * 24 + HOUR_ROUNDING)

    def position_of_one(self, x: float) -> float:
        return math.floor(x * 24 + HOUR_ROUNDING) % 24

    def count_formula(self, days: Expression) -> Expression:
        return floor(days * 24 + HOUR_ROUNDING)


class Season(Basis, frozen=True, tag="season"):
    """A curve over the share of the year that has passed. A year is 365.2425 days, counted from 1970-01-01."""

    takes = ("date",)
    needs_sample = True

    def fitted(self, sample: Vector, rows: int) -> Self:
        return replace(self, knots=tuple(np.linspace(0, 1, 13).tolist()))

    def labels(self, column: Input) -> list[str]:
        return [f"{self}=day {knot * DAYS_A_YEAR:.0f}" for knot in self.knots]

    def position(self, x: Vector, column: Input) -> Vector:
        return np.nan_to_num(x, posinf=0, neginf=0) / DAYS_A_YEAR % 1

    def position_of_one(self, x: float) -> float:
        return x / DAYS_A_YEAR % 1

    def position_formula(self, cell: Cell) -> Expression:
        return cell.unless_missing(cell.value / DAYS_A_YEAR % 1, 0)
