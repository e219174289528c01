"""Replacing nearly dependent numeric columns, such as powers of one input, by orthogonal ones.

A Hessian squares the condition number of its columns. An unpenalised fit is the same in any basis, so it can be made in
one where that does no harm.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch, Design
from linserve.solvers.logistic_curvature import unit_factor
from linserve.solvers.logistic_problem import Problem
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import Changed, Indices, weights_of
from linserve.solvers.summary import triangular

# Columns are left as they are while each keeps this share of its length outside the span of those before it.
INDEPENDENT = 1e-3
PROBE_ROWS = 2_000


@dataclass(frozen=True)
class Basis:
    """`problem` has the new columns, and its beta is the original problem's `inverse(back) @ beta`."""

    problem: Problem
    back: Matrix


def better_basis(problem: Problem, probe: Batch) -> Basis | None:
    """None when the probe's rows show that the columns will do as they are."""
    X = probe.X
    split = X.dense.shape[1]
    places = np.arange(split) if X.order is None else np.argsort(X.order)[:split]
    centre, lead = problem.frame.centre[places], int(problem.has_intercept)
    rows = _weighted_rows(centre, lead, probe.take(slice(None, None, 1 + len(X) // max(PROBE_ROWS, 4 * split))))
    rows = rows[:, rows.any(axis=0)]
    if not split or unit_factor(rows.T @ rows)[1].diagonal().min(initial=1.0) > INDEPENDENT:
        return None
    factor = np.zeros((lead + split, lead + split))
    for part in problem.batches.map(partial(_triangle, centre, lead)):
        factor = triangular(np.concatenate([factor, part]))
    if not factor.diagonal().all():
        return None
    turn = solve_triangular(factor[lead:, lead:], np.eye(split))
    return _basis(problem, places, factor[0, 1:] / factor[0, 0] if lead else centre, turn)


def _basis(problem: Problem, places: Indices, centre: Vector, turn: Matrix) -> Basis:
    back = np.eye(problem.shape[0])
    back[np.ix_(places + 1, places + 1)] = turn
    if problem.has_intercept:
        back[0, places + 1] = -centre @ turn
    rest = problem.frame.centre.copy()
    rest[places] = 0.0
    scaling = Scaling(rest, problem.frame.scale, problem.frame.fixed_intercept)
    return Basis(
        replace(problem, batches=Changed(problem.batches, partial(_turned, centre, turn)), scaling=scaling), back
    )


def _weighted_rows(centre: Vector, lead: int, batch: Batch) -> Matrix:
    rows: Matrix = np.hstack([np.ones((len(batch.y), lead)), batch.X.dense - centre])
    rows *= np.sqrt(weights_of(batch))[:, None]
    return rows


def _triangle(centre: Vector, lead: int, batch: Batch) -> Matrix:
    return triangular(_weighted_rows(centre, lead, batch))


def _turned(centre: Vector, turn: Matrix, batch: Batch) -> Batch:
    return replace(batch, X=Design((batch.X.dense - centre) @ turn, batch.X.sparse, batch.X.order))
