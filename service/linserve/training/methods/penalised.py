"""Ridge, lasso and the elastic net, with alpha given or cross-validated on the folds' summaries."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.model.card import Validation
from linserve.solvers.active_set import Quadratic
from linserve.solvers.elastic_net import STRETCH, alpha_grid, is_well_conditioned, path, solve
from linserve.solvers.objective import Penalty
from linserve.solvers.summary import Summary
from linserve.training.design.model_matrix import ModelMatrix
from linserve.training.methods.least_squares import least_squares
from linserve.training.problem import Fit, Problem
from linserve.training.progress import Progress
from linserve.training.validation.choose_alpha import best_of, validation_of


def penalised(problem: Problem) -> Fit:
    alpha, l1_ratio = problem.plan.alpha, problem.plan.l1_ratio
    if alpha == 0:
        return replace(least_squares(problem), resolved={"alpha": 0.0})
    quadratic, scale = _quadratic(problem, problem.matrix)
    validation = near = None
    if not isinstance(alpha, float):
        alpha, near, validation = _cross_validate(problem, quadratic, scale)
    penalty = Penalty(alpha, l1_ratio)
    scaled, converged = solve(quadratic, penalty, near)
    problem.require_accuracy(lambda: _is_accurate(problem, quadratic, penalty, scale, scaled))
    weights = (scaled / scale)[:, None]
    return Fit(
        problem.matrix.system.intercept(weights),
        weights,
        converged,
        validation=validation,
        notes=problem.constant_notes(),
        resolved={"alpha": alpha},
    )


def _is_accurate(problem: Problem, quadratic: Quadratic, penalty: Penalty, scale: Vector, scaled: Vector) -> bool:
    system = problem.matrix.system
    columns = np.array([j for j in np.flatnonzero(scaled).tolist() if not problem.is_indicator(j)], np.intp)
    return is_well_conditioned(quadratic, penalty.l2, columns, system.sizes / (scale * system.total**0.5))


def _quadratic(problem: Problem, matrix: ModelMatrix) -> tuple[Quadratic, Vector]:
    """The cost in the weights of the scaled terms, and their scale."""
    system, scale = matrix.system, problem.scaling(matrix).scale
    size = system.total**0.5
    return Quadratic(system.A, system.b / size, 1 / (scale * size), system.lengths), scale


def _cross_validate(problem: Problem, quadratic: Quadratic, scale: Vector) -> tuple[float, Vector, Validation]:
    """The alpha with the least mean cost on unseen folds, and the scaled weights near its fit."""
    l1_ratio, matrix = problem.plan.l1_ratio, problem.matrix
    alphas = alpha_grid(quadratic, l1_ratio)
    folds = [_fold_costs(problem, fold, rest, alphas) for fold, rest in problem.without_each_fold()]
    costs, scaled = np.zeros((len(folds), 0)), np.zeros((len(scale), 0))
    for stretch, *fold_costs in zip(path(quadratic, l1_ratio, alphas), *folds, strict=True):
        costs, scaled = np.hstack([costs, fold_costs]), np.hstack([scaled, stretch])
        problem.report(Progress("choosing alpha", costs.shape[1] / len(alphas)))
        if _is_past_best(costs):
            break
    best = best_of(costs)
    record = validation_of(
        alphas[: costs.shape[1]], costs, matrix.labels, scaled / scale[:, None], matrix.system.deviations
    )
    return float(alphas[best]), scaled[:, best], record


def _is_past_best(costs: Matrix) -> bool:
    """The smallest alphas are by far the slowest, and by now they only overfit."""
    curve = costs.mean(axis=0)
    return bool(curve[-STRETCH // 2 :].min() > 1.02 * curve.min() and best_of(costs) < len(curve) - STRETCH)


def _fold_costs(problem: Problem, fold: int, rest: Summary, alphas: Vector) -> Iterator[Vector]:
    """The cost on one fold of the fits to the other folds, a stretch of alphas at a time."""
    others = ModelMatrix(problem.plan, problem.layout, rest)
    quadratic, scale = _quadratic(problem, others)
    unseen, learned = others.root_of(problem.folds[fold]), others.system
    for stretch in path(quadratic, problem.plan.l1_ratio, alphas):
        weights: Matrix = stretch / scale[:, None]
        level = learned.y_centre - learned.centre @ weights
        yield unseen.squares(level, others.all_weights(weights)) / (2 * unseen.ones @ unseen.ones)
