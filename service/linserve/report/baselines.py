"""The coefficients of several models, measured from the same baselines so that they can be compared.

A level's coefficient is its difference from the category's baseline, and a class's from the reference class. Each is
the first in sorted order, so one new level can move every coefficient while no prediction changes. This module
changes the baseline of a fitted model, as R's `relevel` and a new fit would.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.model import Model
from linserve.model.card import INTERCEPT, Label
from linserve.report.effects import reference_class
from linserve.terms.contrasts import with_baseline
from linserve.terms.encoding import Term
from linserve.terms.transforms import MISSING_LEVEL, Category

Level = TypeVar("Level", bound=Label)
Weights = NDArray[np.float64]

CONSTANT = Term(())


class Key(NamedTuple):
    """What names a coefficient. `label` is its class, where there are more than two."""

    term: str
    label: Label | msgspec.UnsetType


class CommonBaselines:
    """Several models' coefficients, re-expressed against the same baseline levels.

    `estimates` has the coefficients of each of `models`, the newest of which comes first.

    `moved` gives the baseline of each category, or of the target, on which the models did not agree. It is the oldest
    model's where all have that level. `disjoint` names those with no level in common, which stay as they were.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        self.moved: dict[str, Label] = {}
        self.disjoint: list[str] = []
        fits = [_Fit(model) for model in models]
        levels = {}
        for name in dict.fromkeys(name for fit in fits for name in fit.levels):
            having = [fit for fit in fits if name in fit.levels]
            level = self._agree(name, [fit.baselines[name] for fit in having], [fit.occurring(name) for fit in having])
            if level is not None:
                levels[name] = level
        for fit in fits if levels else ():
            fit.relevel(levels)
        if classifiers := [fit for fit in fits if fit.classes]:
            references, classes = [fit.reference for fit in classifiers], [fit.classes for fit in classifiers]
            if (reference := self._agree(classifiers[0].target, references, classes)) is not None:
                for fit in classifiers:
                    fit.move_reference(reference)
        by_class = len({label for fit in fits for label in fit.classes}) > 2
        self.estimates = [fit.estimates(by_class) for fit in fits]

    def _agree(self, name: str, baselines: Sequence[Level | None], levels: Sequence[Sequence[Level]]) -> Level | None:
        """The level that the models must move to, if they must and can."""
        if len(set(baselines)) == 1:
            return None
        shared = set(levels[0]).intersection(*levels)
        level = next((level for level in (*reversed(baselines), *levels[0]) if level in shared), None)
        if level is None:
            self.disjoint.append(name)
        else:
            self.moved[name] = level
        return level


class _Fit:
    """A model's weights as a table for each term, with an axis for each of its bases and a last for the outputs.

    A classifier has an output for each class, so the first of two is all 0. `listed` marks the cells that have a
    coefficient. The intercept is the table of the empty term.
    """

    def __init__(self, model: Model) -> None:
        card, parameters, self._encoding = model.card, model.parameters, model.predictor.encoding
        self.target, self.classes = card.target, card.classes or []
        is_binary = card.family.has_classes and card.family.outputs == 1
        self.reference = self.classes[0] if is_binary else reference_class(card)
        weights = np.vstack([parameters.intercept, parameters.weights])
        weights = np.column_stack([np.zeros(len(weights)), weights]) if is_binary else weights
        labels = {c.term for c in card.coefficients}
        self._has_intercept = card.options.get("intercept") in (None, "fit")
        self._tables: dict[Term, Weights] = {CONSTANT: weights[0]}
        self._listed = {CONSTANT: np.array(INTERCEPT in labels)}
        self.levels: dict[str, tuple[str, ...]] = {}
        for term, span in zip(self._encoding.terms, self._encoding.spans, strict=True):
            categories = self._encoding.categories(term)
            shape = self._encoding.shape(term)
            self._tables[term] = weights[1:][span].reshape(*shape, -1)
            self._listed[term] = np.reshape([label in labels for label in self._encoding.labels(term)], shape)
            self.levels |= {c.name: (*c.levels, MISSING_LEVEL)[: c.slots] for c in categories}
        # The categories that have a baseline in each term, or could have: an imported model lists every level.
        self._relative = {
            term: {basis.input for basis in bases if type(basis) is Category}
            for term, bases in zip(self._encoding.terms, with_baseline(self._encoding.terms, True), strict=True)
        }
        self._by_parts = {frozenset(term.parts): term for term in self._tables}
        self.baselines = {name: self._baseline(name) for name in self.levels}

    def occurring(self, name: str) -> list[str]:
        """The levels that the fit saw. Any other is scored at the average effect."""
        terms = [term for term in self._tables if name in term.categories]
        seen = np.any([[cells.any() for cells in self._along(term, name)[0]] for term in terms], axis=0)
        return [level for index, level in enumerate(self.levels[name]) if seen[index] or level == self.baselines[name]]

    def relevel(self, baselines: Mapping[str, str]) -> None:
        """Give some categories new baselines. Weights pass from products to their parts, so products go first."""
        for term in sorted(self._relative, key=lambda term: -len(term.parts)):
            for name in sorted(self._relative[term]):
                if (level := baselines.get(name, self.baselines[name])) is not None:
                    self._move_baseline(term, name, level)

    def move_reference(self, label: Label) -> None:
        self.reference = label
        for table in self._tables.values():
            table[:] = _sum(table, -table[..., [self.classes.index(label)]])

    def estimates(self, by_class: bool) -> dict[Key, float]:
        found: dict[Key, float] = {}
        for output, label in enumerate(self.classes or [msgspec.UNSET]):
            for term, table in self._tables.items() if label != self.reference else ():
                names = self._encoding.labels(term) if term.parts else [INTERCEPT]
                cells = zip(names, table[..., output].ravel().tolist(), self._listed[term].flat, strict=True)
                found |= {Key(name, label if by_class else msgspec.UNSET): w for name, w, listed in cells if listed}
        return found

    def _baseline(self, name: str) -> str | None:
        """The category's first level that has no coefficient, because its weights are fixed at 0."""
        for term in (term for term, names in self._relative.items() if name in names):
            for level, listed, table in zip(self.levels[name], *self._along(term, name), strict=True):
                if not listed.any() and not table.any():
                    return level
        return None

    def _move_baseline(self, term: Term, name: str, level: str) -> None:
        """Move the term's weights at `level` to the same term without the category `name`."""
        (listed, table), new = self._along(term, name), self.levels[name].index(level)
        moving = table[new].copy()
        table[:] = _sum(table, -moving)
        if (old := self.baselines[name]) is not None:
            listed[self.levels[name].index(old)] = listed.any(axis=0)
        listed[new] = False
        lower = self._by_parts[frozenset(term.parts) - {Category(name)}]
        order = [other for other in term.bases if other != Category(name)]
        moving = moving.transpose(*map(order.index, lower.bases), len(order))
        lower = self._constant(name) if lower == CONSTANT else lower
        self._tables[lower][:] = _sum(self._tables[lower], moving)
        self._listed[CONSTANT] |= lower == CONSTANT

    def _along(self, term: Term, name: str) -> tuple[NDArray[np.bool_], Weights]:
        """Views of the term's `listed` and its table, with the category's axis first."""
        axis = term.bases.index(Category(name))
        return np.moveaxis(self._listed[term], axis, 0), np.moveaxis(self._tables[term], axis, 0)

    def _constant(self, name: str) -> Term:
        """The term that takes a constant from the category `name`. With no intercept, the first category does."""
        first = next(term for term in self._tables if len(term.parts) == 1 and term.categories)
        return CONSTANT if self._has_intercept or first.categories == (name,) else first


def _sum(a: Weights, b: Weights) -> Weights:
    """a + b, but 0 where they cancel to within their rounding error."""
    return np.where(np.abs(a + b) <= 1e-12 * np.abs(a), 0.0, a + b)
