"""The fit on a sample: coefficients at the posterior's mode, and prior variances that maximise the evidence.

The evidence is the marginal likelihood. Its updates are MacKay's (1992), known for splines as Fellner-Schall.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from linserve.arrays import Indices, Matrix, Vector
from linserve.caching import cached_property
from linserve.families import Family
from linserve.solvers.additive.components import INTERCEPT, STEPS, UNPENALISED, Component, spans_of
from linserve.solvers.additive.lbfgs import minimise
from linserve.solvers.additive.likelihood import Derivatives, Likelihood
from linserve.solvers.additive.model import AdditiveModel, Precision, with_prior
from linserve.solvers.additive.observations import Columns, Observations, summing_matrix

# Variances are on the likelihood's standard scale, where that of the target is 1.
FIXED_VARIANCE, LEAST_VARIANCE, SILENT_VARIANCE = 1e6, 1e-12, 1e-30
SEPARATED_VARIANCE = 1e3
LEAST_DISPERSION = 1e-12
# Each variance is pulled toward the geometric mean of its kind, as by this many degrees of freedom.
POOLING = 0.5
# A curve's steps have a t prior with these degrees of freedom, so that one may be sharp while the rest are small.
STEP_TAILS = 3
# The Hessian is computed again when the rows' curvatures have moved by this share.
STALE_CURVATURE = 0.2
FEW_CLASSES = 3
TOLERANCE, MOST_STEPS = 0.05, 12
# From near the mode, so many of Newton's steps bring every standard score within this of it.
NEWTON_STEPS, SETTLED_SCORE = 6, 0.01
# The leverages are solved for by Newton's method, until their sum is this near.
LEVERAGE_STEPS, LEVERAGE_TOLERANCE = 50, 0.01
COMPARED_ROWS = 4000
# Cross-products are summed over chunks of so many cells, or rows if more, so that the weighted copy stays in cache.
CHUNK_CELLS, CHUNK_ROWS = 1 << 19, 2048


def affordable(columns: int, family: Family) -> int:
    """A limit on columns, lowered for many classes, since each class's Hessian costs their square."""
    return round(columns * math.sqrt(min(FEW_CLASSES / family.outputs, 1)))


def _residual_curvature(curvature: Vector, freedom: float) -> np.floating:
    """The sum of `curvature * (1 - leverage)` over the rows, where the leverages add up to `freedom`.

    The odds of a row's leverage are taken to be proportional to its curvature, so that rows which a log link has put
    near 0 do not pass for residual degrees of freedom.
    """
    ratio, remaining = 0.0, np.ones(len(curvature))
    for _ in range(LEVERAGE_STEPS):
        if (shortfall := freedom - (1 - remaining).sum()) < LEVERAGE_TOLERANCE:
            break
        ratio += shortfall / (curvature @ np.square(remaining))
        remaining = 1 / (1 + ratio * curvature)
    return np.float64(curvature @ remaining)


class Extension(NamedTuple):
    """Dense components that a posterior may add, and their centred `columns`.

    `cross` is the Hessians' block between the present columns and these, (outputs, present, new).
    """

    components: Sequence[Component]
    columns: Columns
    centres: Vector
    cross: Matrix

    def subset(self, chosen: Sequence[int]) -> "Extension":
        spans = spans_of(self.components)
        kept = np.r_[tuple(spans[at] for at in chosen)]
        components = [self.components[at] for at in chosen]
        return Extension(components, self.columns.T[kept].T, self.centres[kept], self.cross[:, :, kept])


class Posterior:
    """A model that is being fitted to a sample.

    `columns` holds the dense components' values in each row, centred, in the given floating-point type.
    """

    def __init__(
        self, family: Family, sample: Observations, components: Sequence[Component], dtype: type[np.floating]
    ) -> None:
        self.sample, self.likelihood, self.dtype = sample, Likelihood.of(family, sample), dtype
        self.rounding = 30 * float(np.finfo(dtype).eps)
        self.dispersion = 1.0
        sparse = [component for component in components if component.is_sparse]
        blocks = [sample.design(component.term) @ component.table for component in sparse]
        self.levels = hstack([csr_array((len(sample), 0)), *blocks], format="csr")
        self.components = [*sparse, INTERCEPT]
        self.columns: Columns = np.ones((len(sample), 1), dtype)
        self._centres = np.zeros(self.levels.shape[1] + 1)
        self._coefficients = np.zeros((len(self._centres), family.outputs))
        self._scales = np.ones(len(self._centres))
        self._variances = np.array([0.1] * len(sparse) + [FIXED_VARIANCE])
        self._evaluated: tuple[Matrix, Derivatives, Matrix] | None = None
        self._compute_hessian()
        dense = [component for component in components if not component.is_sparse]
        typical = 0.1 / len(sample.encoding.inputs) ** 0.5
        starts = dict.fromkeys(UNPENALISED, FIXED_VARIANCE) | {"smooth": typical / 10}
        self.add(self.extension(dense), [starts.get(each.kind, typical) for each in dense])

    @property
    def derivatives(self) -> Derivatives:
        return self._evaluate(self._coefficients)[0]

    def extension(self, components: Sequence[Component], values: Iterable[Columns] | None = None) -> Extension:
        """These components as candidates to add.

        `values` are each component's in each row, if the caller has a quicker way to them than its table.
        """
        columns = np.empty((len(self.sample), sum(each.size for each in components)), self.dtype, "F")
        centres = np.empty(columns.shape[1])
        for span, own in zip(spans_of(components), values or map(self._values, components), strict=True):
            centres[span] = centre = self.sample.shares.astype(own.dtype, copy=False) @ own
            np.subtract(own, centre, out=columns[:, span], casting="same_kind")
        return Extension(components, columns, centres, self.hessian_block(self.columns, columns))

    def hessian_block(self, left: Columns, right: Columns) -> Matrix:
        """The loss's Hessian between two sets of columns, (outputs, left, right). `left` should be the narrower."""
        block = np.zeros((self.curvature.shape[1], left.shape[1], right.shape[1]))
        step = max(CHUNK_ROWS, CHUNK_CELLS // (left.shape[1] + 1))
        for total, curvature in zip(block, self.curvature.T.astype(self.dtype, "C"), strict=True):
            for rows in (slice(at, at + step) for at in range(0, len(left), step)):
                if left is right:
                    # numpy halves the work for a matrix times its own transpose.
                    weighted = np.sqrt(curvature[rows, None]) * left[rows]
                    total += weighted.T @ weighted
                else:
                    total += (curvature[rows, None] * left[rows]).T @ right[rows]
        return block

    def add(self, extension: Extension, variances: Sequence[float]) -> None:
        components, columns, centres, cross = extension
        self.hessians: Matrix = np.block([[self.hessians, cross], [cross.mT, self.hessian_block(columns, columns)]])
        self.columns = np.vstack([self.columns.T, columns.T]).T
        self.components = [*self.components, *components]
        self._variances = np.concatenate([self._variances, variances])
        self._centres = np.concatenate([self._centres, centres])
        self._scales = np.concatenate([self._scales, np.ones(len(centres))])
        self._coefficients = np.pad(self._coefficients, ((0, len(centres)), (0, 0)))

    def fit(self, updates: int) -> None:
        """Update the variances so many times, and leave the result in `model`."""
        self._find_mode()
        for _ in range(updates):
            self._update_variances()
            self._find_mode()

    def converge(self) -> bool:
        """Go on to the exact mode. False if rows are separated, so that the scores move until the prior stops them."""
        for _ in range(NEWTON_STEPS):
            before = self._coefficients
            if (self.derivatives.curvature != self.curvature).any():
                self._compute_hessian()
            self._find_mode(0.0, 1)
            if np.abs(self._scores(self._coefficients - before)).max() < SETTLED_SCORE:
                return self.likelihood.family.is_quadratic or self.model.precision.variances.max() < SEPARATED_VARIANCE
        return False

    def silence(self, components: Sequence[int]) -> None:
        """Fit the model again with these components held at 0."""
        if components:
            self._variances[list(components)] = SILENT_VARIANCE
            self._coefficients = np.where(np.isin(self._owners, components)[:, None], 0.0, self._coefficients)
            self._find_mode()

    def leave_one_out_scores(self, most_rows: int = COMPARED_ROWS) -> tuple[slice, Matrix]:
        """Some rows, and roughly the scores that each would have had if it had been left out (Rad and Maleki 2020)."""
        rows, precision = slice(None, None, -(-len(self.sample) // most_rows)), self.model.precision
        columns, levels = self.columns[rows], self.levels[rows]
        dense = [np.square(columns @ factor.T.astype(self.dtype)).sum(axis=1) for factor in precision.factors]
        variance = (np.column_stack(dense) + (levels * levels) @ (1 / precision.diagonal)) / self.dispersion
        standard, (gradient, curvature) = self._scores(self._coefficients), map(self._pooled, self.derivatives[1:])
        standard[rows] += gradient[rows] * variance / np.maximum(1 - variance * curvature[rows], 0.02)
        return rows, self.likelihood.scores(standard, self.sample)[rows]

    def squared_gradients(self) -> Matrix:
        """Each row's squared gradient, which estimates its noise.

        Rows with the same inputs pool theirs, since their errors cancel if weights are counts.
        """
        gradient = self.derivatives.gradient
        squares: Matrix = np.square(self._pooled(gradient)) / self._pooled(np.ones((len(gradient), 1)))
        return squares

    def objective(self, prior: Vector, dispersion: float, coefficients: Matrix) -> tuple[float, Matrix]:
        """The negative log posterior and its gradient."""
        derivatives, gradient = self._evaluate(coefficients)
        return with_prior(derivatives.loss / dispersion, gradient / dispersion, coefficients, prior)

    def precision_at(self, prior: Vector, dispersion: float, coefficients: Matrix) -> Precision:
        """The Hessian of `objective`, at coefficients that may be far from the mode."""
        moved = copy(self)
        moved._coefficients = coefficients
        moved._compute_hessian()
        return Precision(moved.hessians / dispersion, moved._level_curvature / dispersion, prior, self.rounding)

    def remaining_gradient(self) -> Matrix:
        """The negative log posterior's gradient in the dense coefficients. It is not 0, as the mode is not exact."""
        _, gradient = self.objective(self.model.prior_variances, self.dispersion, self._coefficients)
        return gradient[self.levels.shape[1] :]

    def group_covariance(self, dispersion: float) -> Matrix | None:
        """What rows of one group add to the covariance of the dense gradient by erring together, for each output.

        Each row's product with itself is left out, so that a weighted sample estimates the table's figure.
        """
        groups = self.sample.groups
        if groups is None or not groups.any():
            return None
        summing, count, blocks = summing_matrix(groups, np.ones(len(groups), self.dtype)), groups.max() + 1, []
        for gradient in (self.derivatives.gradient.T / dispersion).astype(self.dtype):
            by_row = gradient[:, None] * self.columns
            by_group = summing @ by_row
            blocks.append(count / (count - 1) * (by_group.T @ by_group) - by_row.T @ by_row)
        return np.array(blocks, np.float64)

    def table_dispersion(self) -> float:
        """The dispersion of the table from which the sample was drawn."""
        squares = np.square(self.derivatives.gradient).sum(axis=1) / self.sample.stands_for
        return self._dispersion(float(squares.sum()), self.derivatives.curvature.sum(axis=1))

    def _values(self, component: Component) -> Columns:
        # A numeric factor may lie far from 0, and must be centred before it is rounded.
        dtype = np.float64 if component.term.factors else self.dtype
        return self.sample.values(component.term, component.table.astype(dtype))

    def _find_mode(self, tolerance: float = TOLERANCE, most_steps: int = MOST_STEPS) -> None:
        prior = self._variances[self._owners] * self._scales
        objective = partial(self.objective, prior, self.dispersion)
        for is_last in (False, False, True):
            diagonal = self._level_curvature / self.dispersion
            precision = Precision(self.hessians / self.dispersion, diagonal, prior, self.rounding)
            self._coefficients = minimise(objective, self._coefficients, precision.solve, tolerance, most_steps).point
            curvature = self.derivatives.curvature
            if is_last or np.abs(curvature - self.curvature).sum() <= STALE_CURVATURE * curvature.sum():
                break
            self._compute_hessian()
        self.model = AdditiveModel(
            self.likelihood, self.components, self._centres, self._coefficients, prior, precision
        )

    def _update_variances(self) -> None:
        owners, kinds = self._owners, np.array([component.kind for component in self.components])
        freedom, squares = self.model.degrees_of_freedom, np.square(self._coefficients).sum(axis=1)
        totals = np.bincount(owners, squares / self._scales, len(kinds)) * [each.discount for each in self.components]
        counts = np.bincount(owners, freedom, len(kinds))
        for kind in set(kinds[counts > 0]) - set(UNPENALISED):
            alike = (kinds == kind) & (counts > 0)
            pooled, pseudo_count = (
                np.exp(np.log(self._variances[alike]).mean()),
                POOLING * counts[alike] / (counts[alike] + 1),
            )
            self._variances[alike] = np.maximum(
                (totals[alike] + pseudo_count * pooled) / (counts[alike] + pseudo_count), LEAST_VARIANCE
            )
        scales = (STEP_TAILS + squares / self._variances[owners]) / (STEP_TAILS + freedom)
        self._scales = np.where(kinds[owners] == STEPS, scales, 1.0)
        self._update_dispersion()

    def _update_dispersion(self) -> None:
        """Estimate the dispersion again. That of classes is 1, unless weights may overstate what rows are worth."""
        if self.likelihood.family.has_classes and self._replicates is None:
            self.dispersion = 1 / self.likelihood.null_dispersion
        else:
            curvature = self.derivatives.curvature.sum(axis=1)
            if self._replicates is not None:
                curvature = np.bincount(self._replicates, curvature)
            self.dispersion = self._dispersion(float(self.squared_gradients().sum()), curvature)

    def _dispersion(self, squared_gradients: float, curvature: Vector) -> float:
        """The gradients' variance over that which their curvature implies. It holds for any meaning of the weights."""
        outputs, least = self.likelihood.family.outputs, LEAST_DISPERSION
        if self.likelihood.family.has_classes:
            least = min(1.0, float(self.sample.weights.min())) / self.likelihood.null_dispersion
        freedom = min(float(self.model.degrees_of_freedom.sum()) / outputs, len(curvature) - 1)
        return max(float(squared_gradients / _residual_curvature(curvature, freedom)), least)

    def _pooled(self, values: Matrix) -> Matrix:
        """For each row, the sum of its own values and its replicates'."""
        if self._replicates is None:
            return values
        sums: Matrix = summing_matrix(self._replicates, np.ones(len(values))) @ values
        return sums[self._replicates]

    @cached_property
    def _replicates(self) -> Indices | None:
        """For weighted classes, a number that rows with the same inputs share."""
        if not self.likelihood.family.has_classes or (self.sample.weights == 1).all():
            return None
        return np.unique(np.nan_to_num(self.sample.cells, nan=np.inf), axis=0, return_inverse=True)[1].ravel()

    @property
    def _owners(self) -> Indices:
        """For each coefficient, the index of its component."""
        return np.repeat(np.arange(len(self.components)), [component.size for component in self.components])

    def _compute_hessian(self) -> None:
        self.curvature = self.derivatives.curvature
        self.hessians = self.hessian_block(self.columns, self.columns)
        self._level_curvature = (self.levels * self.levels).T @ self.curvature

    def _scores(self, coefficients: Matrix) -> Matrix:
        sparse = self.levels.shape[1]
        scores: Matrix = self.levels @ coefficients[:sparse] + self.columns @ coefficients[sparse:].astype(self.dtype)
        return scores

    def _evaluate(self, coefficients: Matrix) -> tuple[Derivatives, Matrix]:
        """The rows' derivatives, and the loss's gradient in the coefficients. The last answer is kept."""
        if self._evaluated is None or self._evaluated[0] is not coefficients:
            derivatives = self.likelihood.derivatives(self._scores(coefficients), self.sample)
            parts = self.levels.T @ derivatives.gradient, self.columns.T @ derivatives.gradient.astype(self.dtype)
            self._evaluated = coefficients, derivatives, np.vstack(parts)
        return self._evaluated[1:]
