"""Relativities: under a log link, exp(coefficient) is the factor by which a unit of a term multiplies the mean."""

import math

from linserve.families.links import LOG
from linserve.model.card import Card, Coefficient
from linserve.report.figures import figure, interval

MEANING = "A relativity is exp(estimate): the factor by which one unit of the term multiplies the prediction."
# Beyond this an exponential overflows or underflows.
LARGEST_EXPONENT = 700
MOST_DIGITS = 12


def has_relativities(card: Card) -> bool:
    return card.family.link is LOG


def relativity(coefficient: Coefficient) -> str:
    """It keeps three digits of its distance from 1, however near that is."""
    estimate = coefficient.estimate
    leading_zeros = -math.floor(math.log10(abs(estimate))) if estimate else 0
    return figure(_exp(estimate), min(max(3 + leading_zeros, 4), MOST_DIGITS))


def relativity_interval(coefficient: Coefficient) -> str:
    return interval(_exp(coefficient.low), _exp(coefficient.high))


def _exp(value: float | None) -> float | None:
    return None if value is None or abs(value) > LARGEST_EXPONENT else math.exp(value)
