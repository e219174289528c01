"""Coefficients on one scale, so that a page with room for only a few can show those that matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.model import Card, Model
from linserve.model.card import Coefficient, Label
from linserve.model.parts import Sample
from linserve.terms.encoding import Term
from linserve.terms.inputs import UNSEEN


class EffectSlot(NamedTuple):
    """What a coefficient multiplies. `level` counts within its term's slots."""

    term: Term
    level: int
    deviation: float


class Effects:
    """A coefficient's *effect* is its estimate times the standard deviation of what it multiplies.

    Deviations come from `cells`, the inputs of `sample`. Without one they are all 1, and effects are not `comparable`.
    `coefficients` are the card's, less those of the `reference` class, which are all 0.
    """

    def __init__(self, model: Model) -> None:
        card, sample = model.card, _fitted_rows(model)
        self.model, self.sample = model, sample
        self.cells = None if sample is None else np.column_stack([sample.columns[c.name] for c in card.inputs])
        self.comparable = sample is not None
        self.reference = reference_class(card)
        self.coefficients = [c for c in card.coefficients if c.label != self.reference]
        self.slots = dict(self._slots())

    def deviation(self, label: str) -> float:
        return self.slots[label].deviation if label in self.slots else 1.0

    @cached_property
    def slopes(self) -> list[Coefficient]:
        """Every coefficient but the intercepts, the largest effect first."""
        slopes = [c for c in self.coefficients if c.term in self.slots]
        return sorted(slopes, key=lambda c: (-abs(c.estimate) * self.deviation(c.term), not c.estimate))

    @cached_property
    def intercepts(self) -> list[Coefficient]:
        return [c for c in self.coefficients if c.term not in self.slots]

    def largest(self, count: int) -> list[Coefficient]:
        """The intercepts and the `count` largest effects, in the card's order."""
        chosen = set(map(id, self.intercepts + self.slopes[:count]))
        return [c for c in self.coefficients if id(c) in chosen]

    def _slots(self) -> Iterator[tuple[str, EffectSlot]]:
        encoding, cells = self.model.predictor.encoding, self.cells
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            deviations = np.ones(span.stop - span.start) if cells is None else self._deviations(term, span, cells)
            for level, (label, deviation) in enumerate(zip(encoding.labels(term), deviations.tolist(), strict=True)):
                yield label, EffectSlot(term, level, deviation)

    @np.errstate(all="ignore")
    def _deviations(self, term: Term, span: slice, cells: Matrix) -> Vector:
        encoding = self.model.predictor.encoding
        values, shares = encoding.values(term, cells), self.model.parameters.shares[span].clip(0, 1)
        if values is None and len(term.categories) == len(term.bases):
            variances = shares * (1 - shares)
        elif not term.bases and values is not None:
            variances = np.var(values, keepdims=True)
        else:
            known = (cells[:, [encoding.position[name] for name in term.categories]] != UNSEEN).all(axis=1)
            mean, square = moments = np.zeros((2, len(shares)))
            for slots, share in encoding.slots(term, cells[known]):
                x = (np.ones(len(slots)) if share is None else share) * (1 if values is None else values[known])
                moments += [np.bincount(slots, x**n, len(shares)) / len(cells) for n in (1, 2)]
            variances = square - mean**2
        deviations: Vector = np.nan_to_num(np.sqrt(variances), posinf=0)
        return deviations


def _fitted_rows(model: Model) -> Sample | None:
    """The model's sample, less any rows that were dropped for a missing cell."""
    if (sample := model.sample) is None:
        return None
    kept = np.ones(len(sample.row), bool)
    for column in model.card.inputs if model.card.options.get("missing") == "drop" else ():
        kept &= ~np.isnan(sample.columns[column.name])
    if not kept.any():
        return None
    columns = {name: cells[kept] for name, cells in sample.columns.items()}
    return Sample(sample.row[kept], columns, sample.target[kept], sample.scores[kept], sample.held_out[kept])


def reference_class(card: Card) -> Label | None:
    """Of more than two classes, the one whose score is fixed at 0. A penalised fit has none."""
    if card.family.outputs == 1 or not card.classes:
        return None
    first = card.classes[0]
    return None if any(c.estimate for c in card.coefficients if c.label == first) else first
