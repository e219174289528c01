"""The terms of a model with curves, as grids of effects that a table, a sentence or a plot can describe."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Vector
from linserve.caching import cached_property
from linserve.families.links import LOG
from linserve.families.multinomial import centred_over_classes
from linserve.model import Card, Model
from linserve.model.card import Effect
from linserve.report.figures import digits_within, figure
from linserve.report.wording import counted
from linserve.terms.encoding import Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import MISSING_LEVEL, Basis, Category, Curve, Hour, Season, Transform
from linserve.terms.transforms.calendar import DAYS_A_YEAR, CalendarLevels

EPOCH = datetime(1970, 1, 1)
NEGLIGIBLE = 1e-4
MOST_LEVELS = 30
# An end of a curve is left out where it takes over FAR of the axis for under TAIL of the rows.
FAR, TAIL = 0.3, 0.02
# A curve turns only where it then moves back by this share of its range, and by more than its standard error.
SMALLEST_TURN = 0.15
# By whether a curve rises at first, and how often it turns.
COURSES = {
    (True, 0): "mostly rising",
    (False, 0): "mostly falling",
    (True, 1): "rises, then falls",
    (False, 1): "falls, then rises",
}


def name_of(term: Term) -> str:
    """A term as people say it: "area" for curve(area), with a multiplication sign between the parts of a pair."""
    return " × ".join(map(_part_name, term.parts))


def score_name(card: Card) -> str:
    """What the effects add up to, in words that follow "the"."""
    link = card.family.link
    if card.family.outputs > 1:
        return "score"
    return "logarithm of the prediction" if link is LOG else link.scale.format(target="prediction")


def _part_name(part: Transform) -> str:
    return part.input if isinstance(part, Curve) else str(part)


class Scale(NamedTuple):
    """One basis of a term. `kept` are the indexes of the knots or levels that the training rows reach."""

    basis: Basis
    column: Input
    kept: Indices

    @property
    def name(self) -> str:
        return _part_name(self.basis)

    @property
    def is_ordered(self) -> bool:
        return not isinstance(self.basis, Category)

    @property
    def is_continuous(self) -> bool:
        """Two knots that are 1 apart are taken for an input that has only those values."""
        return bool(self.basis.knots) and (len(self.kept) > 2 or bool(np.ptp(self.positions) != 1))

    @property
    def positions(self) -> Vector:
        return np.array(self.basis.knots)[self.kept] if self.basis.knots else self.kept.astype(np.float64)

    def phrase(self, place: int) -> str:
        """The label as a sentence needs it."""
        return self.label(place) + ":00" * isinstance(self.basis, Hour)

    def label(self, place: int) -> str:
        """The level or value at a place among those kept."""
        index, positions = int(self.kept[place]), self.positions
        if isinstance(self.basis, CalendarLevels):
            return self.basis.names[index]
        if not self.basis.knots:
            return (*self.column.levels, MISSING_LEVEL)[index]
        value = float(positions[place])
        if isinstance(self.basis, Season):
            return f"{EPOCH + timedelta(min(value * DAYS_A_YEAR, 364)):%d %b}".lstrip("0")
        if self.column.type == "date":
            unit = "D" if np.ptp(positions) > len(positions) else "m"
            return str(np.datetime64(round(value * 1440), "m").astype(f"datetime64[{unit}]")).replace("T", " ")
        nearest = np.abs(np.delete(positions, place) - value).min(initial=abs(value))
        text = figure(value, digits_within(value, nearest / 4, 3))
        # Such a number may be a year.
        return text.replace(",", "") if abs(value) < 1e4 else text


class TermShape:
    """One term's effect on a grid of its inputs.

    `values`, `errors` and `shares` have an axis for each of `scales`; the first two also have one for the outputs.

    Values are measured from their mean over the training rows and, with several scores, over the classes. In a term
    that has a plain number as a factor, they are that number's slopes. Levels that have coefficients are measured from
    their `baseline`, as their errors are.
    """

    def __init__(self, model: Model, effect: Effect, term: Term, span: slice) -> None:
        encoding, parameters = model.predictor.encoding, model.parameters
        assert parameters.std_errors is not None
        self.effect, self.term, self.name = effect, term, name_of(term)
        largest = model.card.effects[0].importance
        self.relative_importance = effect.importance / largest if largest else 0.0
        shares, values = parameters.shares[span], parameters.weights[span]
        baseline = _baseline(model, term, span)
        values = values - shares @ values if baseline is None and not term.factors else values
        values = centred_over_classes(values)
        grid = encoding.shape(term)
        shares = shares.reshape(grid)
        self.scales = [
            Scale(basis, encoding.column(basis), _reached(basis, shares.swapaxes(0, axis).reshape(size, -1).sum(1)))
            for axis, (basis, size) in enumerate(zip(term.bases, grid, strict=True))
        ]
        kept = np.ix_(*(scale.kept for scale in self.scales))
        self.shares: NDArray[np.float64] = shares[kept]
        self.values: NDArray[np.float64] = values.reshape(*grid, -1)[kept]
        self.errors: NDArray[np.float64] = parameters.std_errors[span].reshape(*grid, -1)[kept]
        self.baseline = (
            None if baseline is None else self.scales[0].phrase(self.scales[0].kept.tolist().index(baseline))
        )

    @property
    def is_flat(self) -> bool:
        return self.effect.shape == "flat"

    @property
    def importance(self) -> str:
        """As text. What is left of an effect that has faded out is 0."""
        return figure(self.effect.importance if self.relative_importance > NEGLIGIBLE else 0, 3)

    @cached_property
    def main_output(self) -> int:
        """The score that the term moves most."""
        outputs = self.values.shape[-1]
        return int((np.ravel(self.shares) @ np.square(self.values).reshape(-1, outputs)).argmax())

    @property
    def heights(self) -> NDArray[np.float64]:
        return self.values[..., self.main_output]

    @property
    def drawn(self) -> Indices:
        """Of one basis, the places that its plot has room for."""
        return np.arange(len(self.shares)) if self.scales[0].is_ordered else commonest(self.shares, MOST_LEVELS)

    @cached_property
    def turns(self) -> list[int]:
        """Of a curve, the places of its start, its clear peaks and troughs, and its last extreme."""
        heights, errors = self.heights, self.errors[:, self.main_output]
        smallest = np.maximum(SMALLEST_TURN * np.ptp(heights), errors)
        turns, direction = [0], 0.0
        for place in range(1, len(heights)):
            change = heights[place] - heights[turns[-1]]
            if change * direction > 0:
                turns[-1] = place
            elif abs(change) > smallest[place]:
                turns.append(place)
                direction = np.sign(change)
        return turns if direction else [0, len(heights) - 1]

    @property
    def rises(self) -> bool:
        """Whether a curve goes up at first, or a plain number's slope is above 0."""
        if not self.scales:
            return bool(self.heights > 0)
        return bool(self.heights[self.turns[1]] > self.heights[0])

    @property
    def is_straight(self) -> bool:
        """The card calls a curve straight if its bends could be chance. In words, it must look straight too."""
        if self.effect.shape != "straight" or not self.scales:
            return self.effect.shape == "straight"
        x = self.scales[0].positions
        chord = np.interp(x, x[[0, -1]], self.heights[[0, -1]])
        return bool(np.abs(self.heights - chord).max() <= SMALLEST_TURN * np.ptp(self.heights))

    @property
    def words(self) -> str:
        """The shape in two or three words."""
        if self.is_flat:
            return "no clear effect"
        if len(self.term.parts) > 1:
            return "interaction"
        basis, is_single = self.term.parts[0], self.values.shape[-1] == 1
        if self.effect.shape == "straight" and self.scales and not self.scales[0].is_continuous:
            return "2 values"
        if self.is_straight:
            return "straight" + ((", rising" if self.rises else ", falling") if is_single else "")
        if self.effect.shape in ("rising", "falling"):
            return self.effect.shape
        if isinstance(basis, Curve):
            return COURSES.get((self.rises, len(self.turns) - 2), "wavy") if is_single else "curved"
        if isinstance(basis, Category):
            return counted(len(self.shares), "level")
        return "cycle" if self.scales else "one coefficient"


def shapes_of(model: Model) -> list[TermShape]:
    """The most important first. A model without curves has none."""
    if not model.card.effects:
        return []
    encoding = model.predictor.encoding
    places = {str(term): (term, span) for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    return [TermShape(model, effect, *places[effect.term]) for effect in model.card.effects]


def commonest(shares: Vector, count: int) -> Indices:
    return np.sort(np.argsort(-shares, kind="stable")[:count])


def _baseline(model: Model, term: Term, span: slice) -> int | None:
    """Of one basis whose levels have coefficients on the card, the level from which those are measured."""
    if len(term.parts) > 1 or not term.bases:
        return None
    if {c.term for c in model.card.coefficients}.isdisjoint(model.predictor.encoding.labels(term)):
        return None
    is_baseline = (model.parameters.shares[span] > 0) & ~model.parameters.weights[span].any(axis=1)
    return int(is_baseline.argmax()) if is_baseline.any() else None


def _reached(basis: Basis, shares: Vector) -> Indices:
    seen = np.flatnonzero(shares > 0)
    if not basis.knots:
        return seen
    # A line needs two ends, even where every row has one value.
    first = min(seen[0], len(shares) - 2)
    knots, last = np.array(basis.knots), max(seen[-1], first + 1)
    while last - first > 2:
        far = FAR * (knots[last] - knots[first])
        # The nearest knots that are far from each end.
        low, high = knots.searchsorted(knots[first] + far, "right"), knots.searchsorted(knots[last] - far) - 1
        if high - first > 1 and shares[high + 1 :].sum() < TAIL:
            last = high
        elif last - low > 1 and shares[:low].sum() < TAIL:
            first = low
        else:
            break
    return np.arange(first, last + 1)
