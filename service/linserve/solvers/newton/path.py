"""Cross-validation of a logistic fit's penalty, along a path of falling alphas."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.losses import class_weights, scores_of
from linserve.solvers.newton.hessian import Curvature, Mask
from linserve.solvers.newton.iterate import minimise
from linserve.solvers.newton.objective import Point, Problem
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Changed, column_moments, scaled_gradient, total, weights_of, with_intercept
from linserve.terms.inputs import Matrix, Vector
from linserve.terms.losses import loss_and_slope

FoldOf = Callable[[NDArray[np.int64]], NDArray[np.integer]]

ALPHAS = 30
# The decrement of each fit's last step. That step is taken, so held-out costs are good to about five places.
TOLERANCE = 3e-4
# The path ends once this many alphas in a row have failed to better the best held-out cost.
PATIENCE = 5
# It also ends once the held-out log likelihood, summed over all rows, changes by less than this.
FLAT = 0.02


class LogisticCurve(Struct, frozen=True):
    """`costs` is (folds, alphas), the held-out mean log loss. `thetas` are the fits to all rows, one for each alpha."""

    alphas: Vector
    costs: Matrix
    thetas: Matrix


def cross_validate_logistic(
    batches: Batches,
    scaling_of: Callable[[int], Scaling],
    scaling: Scaling,
    classes: int,
    l1_ratio: float,
    fold_of: FoldOf,
    folds: int,
    progress: Callable[[int], None] | None = None,
) -> LogisticCurve:
    """`scaling_of(k)` is the scaling of all folds but k. `progress` is given the count of alphas done, of ALPHAS.

    A held-out row whose class the other folds lack is not scored: its loss is infinite at every alpha.
    """
    rows, weights = total(batches, partial(_fold_weights, classes, fold_of, folds))
    others = np.array([np.delete(weights, fold, axis=0).sum(axis=0) for fold in range(folds)])
    scored = (others > 0) & ((others > 0).sum(axis=1, keepdims=True) > 1)
    whole = Problem(batches, scaling, classes, Penalty(1.0, l1_ratio), rows)
    parts = {
        fold: replace(whole, batches=_without(batches, fold_of, fold), scaling=scaling_of(fold))
        for fold in range(folds)
        if weights[fold] @ scored[fold]
    }
    beta = whole.null_beta(weights.sum(axis=0))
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
        if _has_settled(np.mean(costs, axis=1), rows):
            break
    return LogisticCurve(alphas[: len(costs)], np.transpose(costs), np.array(thetas))


def _has_settled(costs: Vector, rows: int) -> bool:
    """Whether the held-out cost is clearly past its best, or has stopped changing."""
    recent = costs[-PATIENCE:]
    return len(costs) > ALPHAS // 2 and bool(recent.min() > 1.01 * costs.min() or np.ptp(recent[-3:]) * rows < FLAT)


class _Models(NamedTuple):
    """The folds' fits side by side, so that one product scores them all."""

    folds: list[int]
    intercept: Vector
    weights: Matrix
    classes: int
    fold_of: FoldOf

    def scores(self, batch: Batch) -> Iterator[tuple[int, Matrix]]:
        scores = scores_of(batch.X, self.intercept, self.weights)
        return zip(self.folds, np.hsplit(scores, len(self.folds)), strict=True)


class _Path:
    """The fit to all rows and each fold's fit, carried from one alpha to the next."""

    def __init__(self, whole: Problem, parts: dict[int, Problem], fold_of: FoldOf, beta: Matrix) -> None:
        self.beta = beta
        self._whole, self._parts, self._fold_of = whole, parts, fold_of
        self._betas = dict.fromkeys(parts, beta)
        self._curvature: Curvature | None = None
        self._moves = np.zeros_like(beta), np.zeros_like(beta)

    def advance(self, penalty: Penalty) -> None:
        # The next move is taken to be like the last, and to grow or shrink as that did.
        before, last = (float(np.linalg.norm(self._whole.theta(move))) for move in self._moves)
        guess = _moved(self.beta, self._moves[1] * min(last / before if before else 1.0, 2.5), penalty)
        solution = minimise(replace(self._whole, penalty=penalty), guess, self._curvature, TOLERANCE)
        move = solution.beta - self.beta
        self._moves = self._moves[1], move
        # A fold's fit moves much as the whole does, and has much the same Hessian, so one step mostly settles it.
        self._betas = {fold: _moved(beta, move, penalty) for fold, beta in self._betas.items()}
        for fold, point in self._points().items():
            part = replace(self._parts[fold], penalty=penalty)
            self._betas[fold] = minimise(part, point, solution.curvature, TOLERANCE).beta
        self.beta, self._curvature = solution.beta, solution.curvature

    def held_out_costs(self, scored: Mask) -> Vector:
        """Each fold's mean loss. A fold with no row to score is given the mean of all."""
        if not self._parts:
            return np.full(len(scored), np.log(self._whole.classes))
        weight, loss = total(self._whole.batches, partial(_held_out_sums, self._models(), scored))
        costs: Vector = np.divide(loss, weight, out=np.full(len(loss), loss.sum() / weight.sum()), where=weight > 0)
        return costs

    def _points(self) -> dict[int, Point]:
        """Every fold's cost and gradient, from one pass."""
        if not self._parts:
            return {}
        weights, losses, gradients = total(self._whole.batches, partial(_training_sums, self._models()))
        return {
            fold: Point(self._betas[fold], loss / weight, scaled_gradient(part.frame, gradient / weight), None)
            for (fold, part), weight, loss, gradient in zip(
                self._parts.items(), weights, losses, np.hsplit(gradients, len(weights)), strict=True
            )
        }

    def _models(self) -> _Models:
        intercepts, weights = zip(*(part.frame.unscale(self._betas[k]) for k, part in self._parts.items()), strict=True)
        return _Models(list(self._parts), np.hstack(intercepts), np.hstack(weights), self._whole.classes, self._fold_of)


def _moved(beta: Matrix, move: Matrix, penalty: Penalty) -> Matrix:
    """Under L1, a weight that would change sign stops at zero."""
    moved = beta + move
    if penalty.l1:
        moved[1:] *= moved[1:] * beta[1:] >= 0
    return moved


def _alphas(problem: Problem, null: Matrix) -> Vector:
    """From a penalty that leaves next to nothing of the weights, to one that changes next to nothing."""
    scale, l1_ratio = problem.scaling.scale, problem.penalty.l1_ratio
    variances = column_moments(problem.batches, problem.scaling)[1] / np.square(scale)
    variances = variances[variances > 0] if (variances > 0).any() else np.ones(1)
    top, bottom = 10 * variances.sum(), 1e-3 * variances.min() / problem.rows
    if l1_ratio:
        pull = np.abs(problem.at(null).gradient[1:] / scale[:, None]).max(initial=0.0)
        top = min(top / l1_ratio, pull / l1_ratio) or top
        depth = 1e-2 if len(scale) > problem.rows else 1e-4
        bottom = depth * min(top, 10 * variances.sum()) * np.sqrt(variances.min() / variances.max())
    return np.geomspace(top, bottom, ALPHAS)


def _fold_weights(classes: int, fold_of: FoldOf, folds: int, batch: Batch) -> tuple[int, Matrix]:
    paired = replace(batch, y=fold_of(batch.row).astype(np.intp) * classes + batch.y)
    rows, weights = class_weights(folds * classes, paired)
    return rows, weights.reshape(folds, classes)


def _without(batches: Batches, fold_of: FoldOf, fold: int) -> Batches:
    rest = Changed(batches, partial(_unweighted, fold_of, fold))
    return HeldBatches([rest[0]]) if len(batches) == 1 else rest


def _unweighted(fold_of: FoldOf, fold: int, batch: Batch) -> Batch:
    """A weight of zero leaves the fold's rows out without copying the others."""
    return replace(batch, weights=weights_of(batch) * (fold_of(batch.row) != fold))


def _training_sums(models: _Models, batch: Batch) -> tuple[Vector, Vector, Matrix]:
    fold_of_row, sums, slopes = models.fold_of(batch.row), [], []
    for fold, scores in models.scores(batch):
        weights = weights_of(batch) * (fold_of_row != fold)
        loss, slope = loss_and_slope(scores, batch.y, models.classes)
        sums.append((weights.sum(), weights @ loss))
        slopes.append(slope.T * weights)
    totals = np.array(sums)
    return totals[:, 0], totals[:, 1], with_intercept(batch.X, np.concatenate(slopes).T)


def _held_out_sums(models: _Models, scored: Mask, batch: Batch) -> tuple[Vector, Vector]:
    sums, fold_of_row = np.zeros((2, len(scored))), models.fold_of(batch.row)
    for fold, scores in models.scores(batch):
        rows = np.flatnonzero(fold_of_row == fold)
        weights = weights_of(batch)[rows] * scored[fold, batch.y[rows].astype(np.intp)]
        sums[:, fold] = weights.sum(), weights @ loss_and_slope(scores[rows], batch.y[rows], models.classes)[0]
    return sums[0], sums[1]
