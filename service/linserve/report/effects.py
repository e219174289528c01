"""Coefficients on one scale, so that a page with room for only a few can show those that matter."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linserve.model import Model
from linserve.model.card import Coefficient
from linserve.terms.encoding import Term
from linserve.terms.inputs import Matrix, Vector


class Slot(NamedTuple):
    """What a coefficient multiplies. `level` counts within its term's slots."""

    term: Term
    level: int
    deviation: float


class Effects:
    """A coefficient's *effect* is its estimate times the standard deviation of what it multiplies.

    Deviations come from the model's sample. Without one they are all 1, and effects are not `comparable`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.comparable = model.sample is not None
        self.slots = dict(self._slots())

    def deviation(self, label: str) -> float:
        return self.slots[label].deviation if label in self.slots else 1.0

    @cached_property
    def slopes(self) -> list[Coefficient]:
        """Every coefficient but the intercepts, the largest effect first."""
        slopes = [c for c in self.model.card.coefficients if c.term in self.slots]
        return sorted(slopes, key=lambda c: (-abs(c.estimate) * self.deviation(c.term), not c.estimate))

    def largest(self, count: int) -> list[Coefficient]:
        """The intercepts and the `count` largest effects, in the card's order."""
        chosen = set(map(id, self.slopes[:count]))
        return [c for c in self.model.card.coefficients if id(c) in chosen or c.term not in self.slots]

    def _slots(self) -> Iterator[tuple[str, Slot]]:
        encoding, sample = self.model.predictor.encoding, self.model.sample
        cells = None if sample is None else np.column_stack([sample.columns[c.name] for c in encoding.inputs])
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            deviations = np.ones(span.stop - span.start) if cells is None else self._deviations(term, span, cells)
            for level, (label, deviation) in enumerate(zip(encoding.labels(term), deviations.tolist(), strict=True)):
                yield label, Slot(term, level, deviation)

    @np.errstate(all="ignore")
    def _deviations(self, term: Term, span: slice, cells: Matrix) -> Vector:
        encoding = self.model.predictor.encoding
        values, shares = encoding.values(term, cells), self.model.parameters.shares[span].clip(0, 1)
        if values is None:
            variances = shares * (1 - shares)
        elif not term.categories:
            variances = np.var(values, keepdims=True)
        else:
            slots = encoding.slots(term, cells)
            seen = slots >= 0
            mean, square = (np.bincount(slots[seen], values[seen] ** n, len(shares)) / len(cells) for n in (1, 2))
            variances = square - mean**2
        deviations: Vector = np.nan_to_num(np.sqrt(variances), posinf=0)
        return deviations
