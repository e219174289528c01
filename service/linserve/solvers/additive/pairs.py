"""Candidates for interactions. Every pair of axes is screened at once, by two matrix products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Matrix
from linserve.solvers.additive.axes import PRODUCT_LEVELS, Axis
from linserve.solvers.additive.components import Component, product_table
from linserve.solvers.additive.observations import Columns
from linserve.solvers.additive.posterior import Extension, Posterior, affordable
from linserve.solvers.additive.selection import evidence_gain
from linserve.terms.encoding import Term
from linserve.terms.transforms import Basis

# With more axes than this, only those with the largest main effects are paired.
MOST_AXES = 100
SCREENED_CURVE_SHAPES, SCREENED_LEVEL_SHAPES, MOST_SHAPES = 6, 24, 64
SCREENED_VARIANCES = (10.0 ** np.arange(-5, 0.6, 0.5)).tolist()
# The model can already mimic part of any pair. Screening assumes that this share of its curvature is left.
UNEXPLAINED = 0.15
CANDIDATES, CANDIDATE_SHAPES = 16, 600
# A pair keeps the shapes whose signal-to-noise ratio is above this, and a few in any case.
LEAST_SIGNAL, FEWEST_SHAPES = 0.06, 6


class Margin(NamedTuple):
    """One side of a pair. `values` are those of the table's shapes in each row, of which the first are `screened`."""

    basis: Basis
    table: Matrix
    values: Columns
    screened: int


class _Pair(NamedTuple):
    """Two margins, and the `kept` ones among the products of their shapes."""

    first: Margin
    second: Margin
    kept: Indices

    def component(self) -> Component:
        table = product_table([self.first.table, self.second.table], self.kept)
        return Component("pair", Term((self.first.basis, self.second.basis)), table)

    def values(self) -> Columns:
        first, second = np.divmod(self.kept, self.second.table.shape[1])
        products: Columns = self.first.values.T[first]
        products *= self.second.values.T[second]
        return products.T


def margins_of(posterior: Posterior, axes: Sequence[Axis]) -> list[Margin]:
    model, sample = posterior.model, posterior.sample
    weights = model.weights(model.coefficients)
    effects = [(axis, weights[Term((axis.basis,))]) for axis in axes if len(axis.shares) <= PRODUCT_LEVELS]
    variances = [axis.shares @ np.square(effect).sum(axis=1) for axis, effect in effects]
    margins = []
    for at in np.sort(np.argsort(variances)[-MOST_AXES:]):
        axis, effect = effects[at]
        basis, table = axis.margin(effect, sample)
        if (table := table[:, :MOST_SHAPES]).size:
            values = sample.values(Term((basis,)), table.astype(posterior.dtype))
            screened = SCREENED_CURVE_SHAPES if axis.is_ordered else SCREENED_LEVEL_SHAPES
            margins.append(Margin(basis, table, values, min(screened, table.shape[1])))
    return margins


def candidate_pairs(posterior: Posterior, margins: Sequence[Margin]) -> Extension | None:
    """The most promising pairs that the model lacks, each with only the shapes that the sample could determine."""
    present = {frozenset(component.term.parts) for component in posterior.components}
    open_pairs = [
        (first, second)
        for second, (b, *_) in enumerate(margins)
        for first, (a, *_) in enumerate(margins[:second])
        # A date's trend and season together could single out any one day.
        if frozenset((a, b)) not in present and not (a.input == b.input and a.knots and b.knots)
    ]
    if not open_pairs:
        return None
    gains, variances = _screen(posterior, margins)
    best = sorted(open_pairs, key=lambda pair: -gains[pair])[:CANDIDATES]
    curvature = posterior.derivatives.curvature.mean(axis=1, keepdims=True) / posterior.dispersion
    root = np.sqrt(curvature).astype(posterior.dtype)
    squares = {at: root * np.square(margins[at].values) for at in {at for pair in best for at in pair}}
    signals = [variances[a, b] * (squares[a].T @ squares[b]).ravel() for a, b in best]
    most_shapes = affordable(CANDIDATE_SHAPES, posterior.likelihood.family)
    least = max(LEAST_SIGNAL, np.sort(np.concatenate(signals))[:-most_shapes].max(initial=0))
    pairs = [
        _Pair(margins[a], margins[b], np.argsort(-signal, kind="stable")[: max((signal > least).sum(), FEWEST_SHAPES)])
        for (a, b), signal in zip(best, signals, strict=True)
    ]
    return posterior.extension([pair.component() for pair in pairs], (pair.values() for pair in pairs))


def _screen(posterior: Posterior, margins: Sequence[Margin]) -> tuple[Matrix, Matrix]:
    """For every two margins, a rough gain in evidence that takes their shapes as independent, and its variance."""
    values = np.hstack([margin.values[:, : margin.screened] for margin in margins])
    starts, squares = np.cumsum([0, *(margin.screened for margin in margins[:-1])]), np.square(values)
    gradients, curvatures = (each.T / posterior.dispersion for each in posterior.derivatives[1:])
    residuals = posterior.squared_gradients().T / posterior.dispersion**2
    gains = np.zeros((len(SCREENED_VARIANCES), len(margins), len(margins)))
    for gradient, curvature, residual in zip(gradients, curvatures, residuals, strict=True):
        # A row with a large residual counts as noisier, or it would draw every pair to itself.
        noise = UNEXPLAINED * np.maximum(curvature, (curvature + residual) / 2)
        weighted = squares * np.sqrt(noise[:, None]).astype(values.dtype)
        signal = np.square(values.T @ (values * gradient[:, None].astype(values.dtype)), dtype=np.float64)
        information = (weighted.T @ weighted).astype(np.float64)
        for total, variance in zip(gains, SCREENED_VARIANCES, strict=True):
            by_shape = evidence_gain(signal, information, variance)
            total += np.add.reduceat(np.add.reduceat(by_shape, starts), starts, axis=1)
    return gains.max(axis=0), np.take(SCREENED_VARIANCES, gains.argmax(axis=0))
