"""Cross-validation of a GLM's penalty, along a path of falling alphas."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.folds import Fold
from linserve.solvers.losses import batch_scores, constant_scores
from linserve.solvers.newton.hessian import Hessian
from linserve.solvers.newton.iterate import minimise
from linserve.solvers.newton.objective import Objective, Point, make_objective
from linserve.solvers.objective import Penalty, Scaling, scaled_gradient
from linserve.solvers.passes import MappedBatches, column_moments, only_rows, total, weights_of, with_intercept

ALPHAS = 30
# The decrement of each fit's last step. That step is taken, so held-out costs are good to about five places.
TOLERANCE = 3e-4
# The path ends once this many alphas in a row have failed to better the best held-out cost.
PATIENCE = 5
# It also ends once the held-out log likelihood, summed over all rows, changes by less than this.
FLAT = 0.02


class Folds(NamedTuple):
    """The folds, and what gives the segment of each row in a batch."""

    masks: Sequence[Fold]
    segment_of: Callable[[Batch], NDArray[np.integer]]


class _Models(NamedTuple):
    """The folds' fits side by side, so that one product scores them all."""

    indexes: list[int]
    intercept: Vector
    weights: Matrix
    family: Family
    folds: Folds

    def scores(self, batch: Batch) -> Iterator[tuple[int, Matrix]]:
        scores = batch_scores(batch, self.intercept, self.weights)
        return zip(self.indexes, np.hsplit(scores, len(self.indexes)), strict=True)


class GlmPath:
    """The fit to all rows and each fold's fit, carried from one alpha to the next.

    It yields each fold's mean loss on its validation rows, and the theta of all rows. `scalings` are those of the
    folds' training rows. A row whose class those lack is not scored: its loss is infinite at every alpha.
    """

    def __init__(
        self, batches: Batches, scaling: Scaling, family: Family, l1_ratio: float, folds: Folds, scalings: list[Scaling]
    ) -> None:
        whole, constant, _ = make_objective(batches, scaling, family, Penalty(1.0, l1_ratio))
        weights, observed = total(batches, partial(_segment_sums, family, folds))
        self._scored = np.array([_can_score(family, weights[rows], observed[rows]) for rows, _ in folds.masks])
        present = observed if family.outputs > 1 else weights[:, None]
        self._parts = {
            index: replace(whole, batches=_training_rows(batches, folds, index), scaling=scalings[index])
            for index, fold in enumerate(folds.masks)
            if self._scored[index] @ present[fold.validation].sum(axis=0)
        }
        self._whole, self._folds = whole, folds
        self._beta = beta = whole.null_beta(constant)
        self.alphas, self._null_cost = _alphas(whole, beta), whole.at(beta).cost
        self._betas = dict.fromkeys(self._parts, beta)
        self._hessian: Hessian | None = None
        self._moves = np.zeros_like(beta), np.zeros_like(beta)

    def __iter__(self) -> Iterator[tuple[Vector, Matrix]]:
        for alpha in self.alphas:
            self._advance(Penalty(alpha, self._whole.penalty.l1_ratio))
            yield self._validation_costs(), self._whole.theta(self._beta)

    def has_settled(self, costs: Matrix) -> bool:
        """Whether the mean of these costs, which are (folds, alphas), is clearly past its best or no longer changes."""
        curve = costs.mean(axis=0) / self._whole.unit**2
        is_flat = np.ptp(curve[-3:]) * self._whole.rows < FLAT
        return len(curve) > ALPHAS // 2 and bool(curve[-PATIENCE:].min() > 1.01 * curve.min() or is_flat)

    def _advance(self, penalty: Penalty) -> None:
        # The next move is taken to be like the last, and to grow or shrink as that did.
        before, last = (float(np.linalg.norm(self._whole.theta(move))) for move in self._moves)
        guess = _moved(self._beta, self._moves[1] * min(last / before if before else 1.0, 2.5), penalty)
        solution = minimise(replace(self._whole, penalty=penalty), guess, self._hessian, TOLERANCE)
        move = solution.beta - self._beta
        self._moves = self._moves[1], move
        # A fold's fit moves much as the whole does, and has much the same Hessian, so one step mostly settles it.
        self._betas = {fold: _moved(beta, move, penalty) for fold, beta in self._betas.items()}
        for fold, point in self._points().items():
            part = replace(self._parts[fold], penalty=penalty)
            self._betas[fold] = minimise(part, point, solution.hessian, TOLERANCE).beta
        self._beta, self._hessian = solution.beta, solution.hessian

    def _validation_costs(self) -> Vector:
        """Each fold's mean loss. A fold with no row to score is given the mean of all."""
        if not self._parts:
            return np.full(len(self._scored), self._null_cost)
        weight, loss = total(self._whole.batches, partial(_validation_sums, self._models(), self._scored))
        costs: Vector = np.divide(loss, weight, out=np.full(len(loss), loss.sum() / weight.sum()), where=weight > 0)
        return costs

    def _points(self) -> dict[int, Point]:
        """Every fold's cost and gradient, from one pass."""
        if not self._parts:
            return {}
        weights, losses, gradients = total(self._whole.batches, partial(_training_sums, self._models()))
        return {
            fold: Point(self._betas[fold], loss / weight, scaled_gradient(part.unscaled, gradient / weight), None)
            for (fold, part), weight, loss, gradient in zip(
                self._parts.items(), weights, losses, np.hsplit(gradients, len(weights)), strict=True
            )
        }

    def _models(self) -> _Models:
        intercepts, weights = zip(
            *(part.unscaled.unscale(self._betas[k]) for k, part in self._parts.items()), strict=True
        )
        return _Models(list(self._parts), np.hstack(intercepts), np.hstack(weights), self._whole.family, self._folds)


def _moved(beta: Matrix, move: Matrix, penalty: Penalty) -> Matrix:
    """Beta after a move. Under L1, a weight that would change sign stops at zero."""
    moved = beta + move
    if penalty.l1:
        moved[1:] *= moved[1:] * beta[1:] >= 0
    return moved


def _alphas(objective: Objective, null: Matrix) -> Vector:
    """From a penalty that leaves next to nothing of the weights, to one that changes next to nothing."""
    scale, l1_ratio = objective.scaling.scale, objective.penalty.l1_ratio
    variances = column_moments(objective.batches, objective.scaling)[1] / np.square(scale) * objective.unit**2
    variances = variances[variances > 0] if (variances > 0).any() else np.full(1, objective.unit**2)
    top, bottom = 10 * variances.sum(), 1e-3 * variances.min() / objective.rows
    if l1_ratio:
        violation = np.abs(objective.at(null).gradient[1:] / scale[:, None]).max(initial=0.0)
        top = min(top / l1_ratio, violation / l1_ratio) or top
        depth = 1e-2 if len(scale) > objective.rows else 1e-4
        bottom = depth * min(top, 10 * variances.sum()) * np.sqrt(variances.min() / variances.max())
    return np.geomspace(top, bottom, ALPHAS)


def _segment_sums(family: Family, folds: Folds, batch: Batch) -> tuple[Vector, Matrix]:
    """For each segment, its total weight and the weighted sum of what the family observes."""
    sums = partial(np.bincount, folds.segment_of(batch), minlength=len(folds.masks[0].training))
    weights = weights_of(batch)
    totals: Matrix = np.column_stack([sums(each) for each in (weights, *family.observed(batch.y).T * weights)])
    return totals[:, 0], totals[:, 1:]


def _can_score(family: Family, weights: Vector, observed: Matrix) -> Mask:
    """For each output, whether the fit to the segments with these sums gives its rows a finite loss."""
    if family.outputs == 1:
        return np.isfinite(constant_scores(family, weights.sum(), observed.sum(axis=0)))
    occurs: Mask = observed.sum(axis=0) > 0
    return occurs if occurs.sum() > 1 else np.zeros_like(occurs)


def _training_rows(batches: Batches, folds: Folds, index: int) -> Batches:
    rest = MappedBatches(batches, partial(_training_part, folds, index))
    return HeldBatches([rest[0]]) if len(batches) == 1 else rest


def _training_part(folds: Folds, index: int, batch: Batch) -> Batch:
    return only_rows(batch, folds.masks[index].training[folds.segment_of(batch)])


def _training_sums(models: _Models, batch: Batch) -> tuple[Vector, Vector, Matrix]:
    segment, sums, gradients = models.folds.segment_of(batch), [], []
    for fold, scores in models.scores(batch):
        weights = weights_of(batch) * models.folds.masks[fold].training[segment]
        loss, gradient = models.family.loss_and_gradient(scores, batch.y)
        sums.append((weights.sum(), weights @ loss))
        gradients.append(gradient.T * weights)
    totals = np.array(sums)
    return totals[:, 0], totals[:, 1], with_intercept(batch.X, np.concatenate(gradients).T)


def _validation_sums(models: _Models, scored: Mask, batch: Batch) -> tuple[Vector, Vector]:
    sums, segment = np.zeros((2, len(scored))), models.folds.segment_of(batch)
    for fold, scores in models.scores(batch):
        rows = np.flatnonzero(models.folds.masks[fold].validation[segment])
        weights = weights_of(batch)[rows] * scored[fold, batch.y[rows].astype(np.intp) if scored.shape[1] > 1 else 0]
        sums[:, fold] = weights.sum(), weights @ models.family.loss(scores[rows], batch.y[rows])
    return sums[0], sums[1]
