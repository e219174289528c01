"""What the terms of a model with curves say, in plain words."""

import math

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from linserve.families.links import LOG
from linserve.model import Card
from linserve.report.figures import figure
from linserve.report.shapes import TermShape
from linserve.report.text.sentences import with_names
from linserve.terms.transforms import Category, Curve, IsMissing, Season, Weekday

PREPOSITIONS: dict[type, str] = {Category: "for", Season: "around", Weekday: "on"}
# A level with under this part of an even share of the rows is too rare to be named as the highest or lowest.
RARE = 0.1
# A difference of logarithms beyond this is given as it is, and not as a factor.
LARGEST_EXPONENT = 20


def shape_sentence(card: Card, shape: TermShape) -> Markup:
    if shape.is_flat:
        return with_names("The effect of {} cannot be told from none.", shape.name)
    return _sentence(card, shape) + "."


def _sentence(card: Card, shape: TermShape) -> Markup:
    subject, parts = _subject(card, shape), shape.term.parts
    if len(shape.scales) == 2 and not shape.term.factors:
        return _pair(card, shape, subject)
    if len(parts) > 1:
        return with_names("The inputs of {} each change the effect of the others", shape.name)
    if not shape.scales:
        change = float(shape.heights)
        if isinstance(parts[0], IsMissing):
            cause = with_names("Where {} is missing, ", parts[0].input)
        else:
            cause = with_names("For each extra unit of {}, ", shape.name)
        return cause + subject + (" rises " if change > 0 else " falls ") + _by(card, change)
    if isinstance(parts[0], Curve) and len(shape.turns) <= 3:
        return _course(card, shape, subject)
    scale, heights = shape.scales[0], _common_heights(shape)
    high, low = int(np.nanargmax(heights)), int(np.nanargmin(heights))
    at = PREPOSITIONS.get(type(scale.basis), "at")
    ends = with_names(f" is highest {at} {{}}, and lower ", scale.phrase(high)) + _by(
        card, heights[low] - heights[high]
    )
    ends += with_names(f" {at} {{}}, where it is lowest", scale.phrase(low))
    if (high, low) == (int(shape.heights.argmax()), int(shape.heights.argmin())):
        return with_names("By {}, ", scale.name) + subject + ends
    kind = "values" if scale.is_ordered else "levels"
    return with_names(f"Of the commoner {kind} of {{}}, ", scale.name) + subject + ends


def _common_heights(shape: TermShape) -> NDArray[np.float64]:
    """NaN where rows are rare or a level is not drawn, unless that leaves nothing to compare."""
    is_common = np.zeros(len(shape.shares), bool)
    is_common[shape.drawn] = shape.shares[shape.drawn] >= RARE / shape.shares.size
    return np.where(is_common, shape.heights, np.nan) if is_common.sum() > 1 else shape.heights


def _pair(card: Card, shape: TermShape, subject: Markup) -> Markup:
    """Where the pair matters most, counting how many rows are there."""
    first, second = shape.scales
    row, column = map(int, np.unravel_index((shape.shares * shape.heights**2).argmax(), shape.shares.shape))
    change = shape.heights[row, column]
    text = with_names("{} and {} act together. ", first.name, second.name)
    text += with_names("For example, at {} and {}, ", first.phrase(row), second.phrase(column)) + subject
    return text + (" is higher " if change > 0 else " is lower ") + _by(card, change) + " than their own effects give"


def _course(card: Card, shape: TermShape, subject: Markup) -> Markup:
    """A curve that turns once at most."""
    scale, heights = shape.scales[0], shape.heights
    start = with_names("As {} goes from ", scale.name) + f"{scale.label(0)} to {scale.label(-1)}, " + subject
    first, then = ("rises", "falls") if shape.rises else ("falls", "rises")
    if len(shape.turns) == 3 and shape.effect.shape not in ("rising", "falling"):
        _, turn, end = shape.turns
        before, after = _by(card, heights[turn] - heights[0]), _by(card, heights[end] - heights[turn])
        return start + f" {first} " + before + f" until {scale.label(turn)}, and then {then} " + after
    change = heights[-1] - heights[0]
    text = start + (" rises " if change > 0 else " falls ") + _by(card, change)
    if not scale.is_continuous:
        return text
    if shape.is_straight:
        return text + ", at a steady rate"
    done = (heights - heights[0]) / (change or 1)
    along = (scale.positions - scale.positions[0]) / np.ptp(scale.positions)
    most_by, most_after = int((done >= 0.75).argmax()), int((done > 0.25).argmax()) - 1
    if 0 < along[most_by] < 0.5:
        return text + f", mostly before {scale.label(most_by)}"
    return text + (f", mostly after {scale.label(most_after)}" if 0.5 < along[most_after] < 1 else "")


def _subject(card: Card, shape: TermShape) -> Markup:
    if card.family.outputs > 1:
        return with_names("the score of {}", (card.classes or [])[shape.main_output])
    if card.classes:
        return with_names("the log-odds that {} is {}", card.target, card.classes[-1])
    is_direct = card.family.link.multiplies is None or card.family.link is LOG
    return Markup("the prediction") if is_direct else with_names("the log-odds of {}", card.target)


def _by(card: Card, change: float) -> Markup:
    """The size of a change in the score, in the terms of `_subject`."""
    bold = Markup("<b>{}</b>").format
    if card.family.link is not LOG:
        return "by " + bold(figure(abs(change), 3)) + " days" * (card.target_type == "date")
    if abs(change) > LARGEST_EXPONENT:
        return "by " + bold(figure(abs(change), 3)) + " in its logarithm"
    if abs(change) < 0.5:
        return "by " + bold(figure(100 * abs(math.expm1(change)), 2) + "%")
    return "by a factor of " + bold(figure(math.exp(abs(change)), 2))
