"""Polynomials in a model's inputs: what each column holds on its way through a scikit-learn pipeline."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Monomial(NamedTuple):
    """A product of `powers` of numbers and of 0/1 tests that an input has a level. The level None means missing.

    An input is known by its position, and both tuples are sorted by it.
    """

    powers: tuple[tuple[int, int], ...] = ()
    levels: tuple[tuple[int, str | None], ...] = ()

    def times(self, other: "Monomial") -> "Monomial | None":
        """None when the product is always 0, since an input has one level at a time."""
        levels = dict(self.levels)
        if any(levels.setdefault(position, level) != level for position, level in other.levels):
            return None
        powers = Counter(dict(self.powers)) + Counter(dict(other.powers))
        return Monomial(tuple(sorted(powers.items())), tuple(sorted(levels.items())))


ONE = Monomial()


@dataclass(frozen=True)
class Polynomial:
    coefficients: Mapping[Monomial, float]

    def __add__(self, other: "Polynomial | float") -> "Polynomial":
        total = dict(self.coefficients)
        for monomial, value in _as_polynomial(other).coefficients.items():
            if value:
                total[monomial] = total.get(monomial, 0.0) + value
        return Polynomial(total)

    def __mul__(self, other: "Polynomial | float") -> "Polynomial":
        total: dict[Monomial, float] = {}
        for right, factor in _as_polynomial(other).coefficients.items():
            for left, value in self.coefficients.items():
                if (monomial := left if right == ONE else left.times(right)) is not None:
                    total[monomial] = total.get(monomial, 0.0) + value * factor
        return Polynomial(total)


def constant(value: float) -> Polynomial:
    return Polynomial({ONE: float(value)})


def number(position: int) -> Polynomial:
    return Polynomial({Monomial(powers=((position, 1),)): 1.0})


def has_level(position: int, *levels: str | None) -> Polynomial:
    """1 where the input has any of these levels, and else 0."""
    return Polynomial({Monomial(levels=((position, level),)): 1.0 for level in levels})


def _as_polynomial(value: Polynomial | float) -> Polynomial:
    return value if isinstance(value, Polynomial) else constant(value)
