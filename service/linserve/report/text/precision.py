"""How many digits a coefficient needs, for a reader who works out a prediction from the printed numbers.

Four digits are not always enough. The terms of a year, a timestamp or a polynomial are far larger than their sum,
so that rounding any of them swamps the answer.
"""

from collections import Counter

import numpy as np

from linserve.model.card import Coefficient
from linserve.report.effects import Effects
from linserve.report.figures import RELIABLE_DIGITS, digits_within, figure

# The rounding error allowed in a prediction, as a share of the predictions' range or, if smaller, their median size.
TOLERANCE = 1e-5
# The same in a logarithm, such as a log-odds, which moves a probability by a quarter as much at most.
LOG_TOLERANCE = 1e-4
TABLE_DIGITS = 6


class PrintedDigits:
    """The digits to print of each number in a model's equation.

    It is judged on the model's sample. Without one, every number gets all of its reliable digits.
    """

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        terms = Counter(c.label for c in effects.slopes if c.estimate)
        self._per_term = self._allowed_error() / (1 + max(terms.values(), default=0))

    def estimate(self, coefficient: Coefficient) -> str:
        """A coefficient for a table."""
        return self.multiplier(coefficient.estimate, coefficient.term, fewest=TABLE_DIGITS)

    def multiplier(self, value: float, label: str, origin: float = 0.0, fewest: int = 4) -> str:
        """`value` as the coefficient of the term `label`, whose values are counted from `origin`."""
        effects = self._effects
        if effects.cells is None:
            return figure(value, RELIABLE_DIGITS)
        slot = effects.slots.get(label)
        values = slot and effects.model.predictor.encoding.values(slot.term, effects.cells)
        largest = 1.0 if values is None else float(np.abs(values - origin).max()) or 1.0
        return figure(value, digits_within(value, self._per_term / largest, fewest))

    def fill(self, name: str, origin: float = 0.0) -> str:
        """The value that stands in for a missing cell of the input `name`, counted from `origin`."""
        encoding, cells = self._effects.model.predictor.encoding, self._effects.cells
        value = encoding.fills[name] - origin
        if cells is None:
            return figure(value, RELIABLE_DIGITS)
        deviation = np.nan_to_num(cells[:, encoding.position[name]], nan=encoding.fills[name]).std()
        return figure(value, digits_within(value, TOLERANCE * deviation / 10))

    def _allowed_error(self) -> float:
        model, cells = self._effects.model, self._effects.cells
        if model.card.family.link.multiplies or cells is None:
            return LOG_TOLERANCE
        scores = model.predictor.scores(cells)
        size = float(np.median(np.abs(scores)))
        scale = min(filter(None, (float(np.ptp(scores)), size)), default=0.0)
        return max(TOLERANCE * scale, size * 10**-RELIABLE_DIGITS)
