"""Cross-validation of a logistic fit's penalty, along a path of falling alphas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.logistic_curvature import Curvature, Mask
from linserve.solvers.logistic_newton import minimise
from linserve.solvers.logistic_problem import Problem
from linserve.solvers.losses import class_weights, loss_and_slope, scores_of
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Changed, column_moments, total, weights_of

FoldOf = Callable[[NDArray[np.int64]], NDArray[np.integer]]

ALPHAS = 30
# The decrement of each fit's last step. That step is taken, so held-out costs are good to about five places.
TOLERANCE = 3e-4
# The path ends once this many alphas in a row have failed to better the best held-out cost.
PATIENCE = 5


@dataclass(frozen=True)
class LogisticCurve:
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
    path = _Path(whole, parts, beta)
    costs: list[Vector] = []
    thetas = []
    for alpha in alphas:
        path.advance(Penalty(alpha, l1_ratio))
        thetas.append(whole.theta(path.beta))
        costs.append(_held_out_costs(batches, classes, fold_of, path.lines(), scored))
        if progress:
            progress(len(costs))
        if _past_best(np.mean(costs, axis=1)):
            break
    return LogisticCurve(alphas[: len(costs)], np.transpose(costs), np.array(thetas))


def _past_best(costs: Vector) -> bool:
    return len(costs) > ALPHAS // 2 and bool(costs[-PATIENCE:].min() > 1.01 * costs.min())


class _Path:
    """The fit to all rows and each fold's fit, carried from one alpha to the next."""

    def __init__(self, whole: Problem, parts: dict[int, Problem], beta: Matrix) -> None:
        self.beta = beta
        self._whole, self._parts = whole, parts
        self._betas = dict.fromkeys(parts, beta)
        self._curvature: Curvature | None = None

    def advance(self, penalty: Penalty) -> None:
        solution = minimise(replace(self._whole, penalty=penalty), self.beta, self._curvature, TOLERANCE)
        for fold, part in self._parts.items():
            # A fold's fit moves much as the whole does, and has much the same Hessian.
            start = self._betas[fold] + solution.beta - self.beta
            if penalty.l1:
                start[1:] *= (start[1:] * self._betas[fold][1:] > 0) | (self.beta[1:] == 0)
            self._betas[fold] = minimise(replace(part, penalty=penalty), start, solution.curvature, TOLERANCE).beta
        self.beta, self._curvature = solution.beta, solution.curvature

    def lines(self) -> dict[int, tuple[Vector, Matrix]]:
        return {fold: part.frame.unscale(self._betas[fold]) for fold, part in self._parts.items()}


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


def _held_out_costs(
    batches: Batches, classes: int, fold_of: FoldOf, lines: dict[int, tuple[Vector, Matrix]], scored: Mask
) -> Vector:
    """Each fold's mean loss. A fold with no row to score is given the mean of all."""
    weight, loss = total(batches, partial(_held_out_sums, classes, fold_of, lines, scored))
    overall = loss.sum() / weight.sum() if lines else np.log(classes)
    costs: Vector = np.divide(loss, weight, out=np.full(len(loss), overall), where=weight > 0)
    return costs


def _held_out_sums(
    classes: int, fold_of: FoldOf, lines: dict[int, tuple[Vector, Matrix]], scored: Mask, batch: Batch
) -> tuple[Vector, Vector]:
    sums, fold_of_row = np.zeros((2, len(scored))), fold_of(batch.row)
    for fold, line in lines.items():
        part = batch.take(np.flatnonzero(fold_of_row == fold))
        weights = weights_of(part) * scored[fold, part.y.astype(np.intp)]
        sums[:, fold] = weights.sum(), weights @ loss_and_slope(scores_of(part.X, *line), part.y, classes)[0]
    return sums[0], sums[1]
