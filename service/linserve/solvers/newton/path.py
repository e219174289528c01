"""Cross-validation of a GLM's penalty, along a path of falling alphas."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.losses import batch_scores, constant_scores
from linserve.solvers.newton.hessian import Hessian
from linserve.solvers.newton.iterate import minimise
from linserve.solvers.newton.objective import Objective, Point, make_objective
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Changed, column_moments, scaled_gradient, total, weights_of, with_intercept

FoldOf = Callable[[Batch], NDArray[np.integer]]

ALPHAS = 30
# The decrement of each fit's last step. That step is taken, so held-out costs are good to about five places.
TOLERANCE = 3e-4
# The path ends once this many alphas in a row have failed to better the best held-out cost.
PATIENCE = 5
# It also ends once the held-out log likelihood, summed over all rows, changes by less than this.
FLAT = 0.02


class ValidationCurve(Struct, frozen=True):
    """`costs` is (folds, alphas), the held-out mean loss. `thetas` are the fits to all rows, one for each alpha."""

    alphas: Vector
    costs: Matrix
    thetas: Matrix


def cross_validate_glm(
    batches: Batches,
    scaling_of: Callable[[int], Scaling],
    scaling: Scaling,
    family: Family,
    l1_ratio: float,
    fold_of: FoldOf,
    folds: int,
    progress: Callable[[int], None] | None = None,
) -> ValidationCurve:
    """`scaling_of(k)` is the scaling of all folds but k. `progress` is given the count of alphas done, of ALPHAS.

    A held-out row whose class the other folds lack is not scored: its loss is infinite at every alpha.
    """
    whole, constant, _ = make_objective(batches, scaling, family, Penalty(1.0, l1_ratio))
    weights, observed = total(batches, partial(_fold_sums, family, fold_of, folds))
    scored = np.array([_can_score(family, np.delete(weights, k), np.delete(observed, k, 0)) for k in range(folds)])
    parts = {
        fold: replace(whole, batches=_without(batches, fold_of, fold), scaling=scaling_of(fold))
        for fold in range(folds)
        if scored[fold] @ (observed[fold] if family.outputs > 1 else weights[fold, None])
    }
    beta = whole.null_beta(constant)
    alphas = _alphas(whole, beta)
    path = _Path(whole, parts, fold_of, beta)
    costs: list[Vector] = []
    thetas = []
    for alpha in alphas:
        path.advance(Penalty(alpha, l1_ratio))
        thetas.append(whole.theta(path.beta))
        costs.append(path.held_out_costs(scored))
        if progress:
            progress(len(costs))
        if _has_settled(np.mean(costs, axis=1) / whole.unit**2, whole.rows):
            break
    return ValidationCurve(alphas[: len(costs)], np.transpose(costs), np.array(thetas))


def _has_settled(costs: Vector, rows: int) -> bool:
    """Whether the held-out cost is clearly past its best, or has stopped changing."""
    recent = costs[-PATIENCE:]
    return len(costs) > ALPHAS // 2 and bool(recent.min() > 1.01 * costs.min() or np.ptp(recent[-3:]) * rows < FLAT)


class _Models(NamedTuple):
    """The folds' fits side by side, so that one product scores them all."""

    folds: list[int]
    intercept: Vector
    weights: Matrix
    family: Family
    fold_of: FoldOf

    def scores(self, batch: Batch) -> Iterator[tuple[int, Matrix]]:
        scores = batch_scores(batch, self.intercept, self.weights)
        return zip(self.folds, np.hsplit(scores, len(self.folds)), strict=True)


class _Path:
    """The fit to all rows and each fold's fit, carried from one alpha to the next."""

    def __init__(self, whole: Objective, parts: dict[int, Objective], fold_of: FoldOf, beta: Matrix) -> None:
        self.beta, self._null_cost = beta, whole.at(beta).cost
        self._whole, self._parts, self._fold_of = whole, parts, fold_of
        self._betas = dict.fromkeys(parts, beta)
        self._hessian: Hessian | None = None
        self._moves = np.zeros_like(beta), np.zeros_like(beta)

    def advance(self, penalty: Penalty) -> None:
        # The next move is taken to be like the last, and to grow or shrink as that did.
        before, last = (float(np.linalg.norm(self._whole.theta(move))) for move in self._moves)
        guess = _moved(self.beta, self._moves[1] * min(last / before if before else 1.0, 2.5), penalty)
        solution = minimise(replace(self._whole, penalty=penalty), guess, self._hessian, TOLERANCE)
        move = solution.beta - self.beta
        self._moves = self._moves[1], move
        # A fold's fit moves much as the whole does, and has much the same Hessian, so one step mostly settles it.
        self._betas = {fold: _moved(beta, move, penalty) for fold, beta in self._betas.items()}
        for fold, point in self._points().items():
            part = replace(self._parts[fold], penalty=penalty)
            self._betas[fold] = minimise(part, point, solution.hessian, TOLERANCE).beta
        self.beta, self._hessian = solution.beta, solution.hessian

    def held_out_costs(self, scored: Mask) -> Vector:
        """Each fold's mean loss. A fold with no row to score is given the mean of all."""
        if not self._parts:
            return np.full(len(scored), self._null_cost)
        weight, loss = total(self._whole.batches, partial(_held_out_sums, self._models(), scored))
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
        return _Models(list(self._parts), np.hstack(intercepts), np.hstack(weights), self._whole.family, self._fold_of)


def _moved(beta: Matrix, move: Matrix, penalty: Penalty) -> Matrix:
    """Under L1, a weight that would change sign stops at zero."""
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


def _fold_sums(family: Family, fold_of: FoldOf, folds: int, batch: Batch) -> tuple[Vector, Matrix]:
    """For each fold, its total weight and the weighted sum of what the family observes."""
    weights = (fold_of(batch) == np.arange(folds)[:, None]) * weights_of(batch)
    return weights.sum(axis=1), weights @ family.observed(batch.y)


def _can_score(family: Family, weights: Vector, observed: Matrix) -> Mask:
    """For each output, whether the fit to the folds with these sums gives its rows a finite loss."""
    if family.outputs == 1:
        return np.isfinite(constant_scores(family, weights.sum(), observed.sum(axis=0)))
    occurs: Mask = observed.sum(axis=0) > 0
    return occurs if occurs.sum() > 1 else np.zeros_like(occurs)


def _without(batches: Batches, fold_of: FoldOf, fold: int) -> Batches:
    rest = Changed(batches, partial(_unweighted, fold_of, fold))
    return HeldBatches([rest[0]]) if len(batches) == 1 else rest


def _unweighted(fold_of: FoldOf, fold: int, batch: Batch) -> Batch:
    """A weight of zero leaves the fold's rows out without copying the others."""
    return replace(batch, weights=weights_of(batch) * (fold_of(batch) != fold))


def _training_sums(models: _Models, batch: Batch) -> tuple[Vector, Vector, Matrix]:
    fold_of_row, sums, gradients = models.fold_of(batch), [], []
    for fold, scores in models.scores(batch):
        weights = weights_of(batch) * (fold_of_row != fold)
        loss, gradient = models.family.loss_and_gradient(scores, batch.y)
        sums.append((weights.sum(), weights @ loss))
        gradients.append(gradient.T * weights)
    totals = np.array(sums)
    return totals[:, 0], totals[:, 1], with_intercept(batch.X, np.concatenate(gradients).T)


def _held_out_sums(models: _Models, scored: Mask, batch: Batch) -> tuple[Vector, Vector]:
    sums, fold_of_row = np.zeros((2, len(scored))), models.fold_of(batch)
    for fold, scores in models.scores(batch):
        rows = np.flatnonzero(fold_of_row == fold)
        weights = weights_of(batch)[rows] * scored[fold, batch.y[rows].astype(np.intp) if scored.shape[1] > 1 else 0]
        sums[:, fold] = weights.sum(), weights @ models.family.loss(scores[rows], batch.y[rows])
    return sums[0], sums[1]
