"""Ridge, lasso and the elastic net, with alpha given or cross-validated on the folds' summaries."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.solvers.active_set import Quadratic
from linserve.solvers.elastic_net import STRETCH, alpha_grid, is_well_conditioned, path, solve
from linserve.solvers.folds import Fold
from linserve.solvers.objective import Penalty
from linserve.training.design.model_matrix import ModelMatrix
from linserve.training.methods.least_squares import least_squares
from linserve.training.problem import Fit, Problem
from linserve.training.validation.choose_alpha import AlphaPath, best_of, choose_alpha


def penalised(problem: Problem) -> Fit:
    alpha, l1_ratio = problem.plan.alpha, problem.plan.l1_ratio
    if alpha == 0:
        return replace(least_squares(problem), resolved={"alpha": 0.0})
    quadratic, scale = _quadratic(problem, problem.matrix)
    validation = near = None
    if not isinstance(alpha, float):
        alpha, near, validation = choose_alpha(_alpha_path(problem, quadratic, scale), problem.report)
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
    columns = scaled.nonzero()[0]
    if problem.matrix.encoding.compound:
        columns = np.array([j for j in columns.tolist() if not problem.is_indicator(j)], np.intp)
    return is_well_conditioned(quadratic, penalty.l2, columns, system.sizes / (scale * system.total**0.5))


def _quadratic(problem: Problem, matrix: ModelMatrix) -> tuple[Quadratic, Vector]:
    """The cost in the weights of the scaled terms, and their scale."""
    system, scale = matrix.system, problem.scaling(matrix).scale
    size = system.total**0.5
    factors = (1 / size) / scale
    if system.constant:
        factors[system.constant] = 0.0
    return Quadratic(system.A, system.b / size, factors, system.lengths), scale


def _alpha_path(problem: Problem, quadratic: Quadratic, scale: Vector) -> AlphaPath:
    l1_ratio, matrix = problem.plan.l1_ratio, problem.matrix
    alphas = alpha_grid(quadratic, l1_ratio)
    costs = map(np.array, zip(*(_fold_costs(problem, fold, alphas) for fold in problem.folds), strict=True))
    steps = zip(costs, path(quadratic, l1_ratio, alphas), strict=True)
    return AlphaPath(alphas, steps, _is_past_best, matrix.labels, scale, matrix.system.deviations)


def _is_past_best(costs: Matrix) -> bool:
    """Whether the search can stop. The smallest alphas are by far the slowest, and past the best they only overfit."""
    curve = costs.mean(axis=0)
    return bool(curve[-STRETCH // 2 :].min() > 1.02 * curve.min() and best_of(costs) < len(curve) - STRETCH)


def _fold_costs(problem: Problem, fold: Fold, alphas: Vector) -> Iterator[Vector]:
    """The cost on a fold's validation rows of the fits to its training rows, a stretch of alphas at a time."""
    others = ModelMatrix(problem.plan, problem.layout, problem.summary_of(fold.training))
    quadratic, scale = _quadratic(problem, others)
    unseen, learned = others.root_of(problem.summary_of(fold.validation)), others.system
    for stretch in path(quadratic, problem.plan.l1_ratio, alphas):
        weights: Matrix = stretch / scale[:, None]
        level = learned.y_centre - learned.centre @ weights
        residuals = unseen.residuals(level, others.all_weights(weights))
        yield np.vecdot(residuals, residuals) / (2 * unseen.ones @ unseen.ones)
