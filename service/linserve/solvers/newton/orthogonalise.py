"""Replacing nearly dependent numeric columns, such as powers of one input, by orthogonal ones.

A Hessian squares the condition number of its columns. An unpenalised fit is the same in any basis, so it can be made in
one where that does no harm.
"""

from functools import partial

import numpy as np
import scipy
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Indices, Matrix, Vector
from linserve.families import Family
from linserve.solvers.cholesky import damped_cholesky
from linserve.solvers.design import Batch, Design
from linserve.solvers.newton.objective import Objective, curvature_at
from linserve.solvers.passes import MappedBatches, weights_of
from linserve.solvers.qr import triangular

# Columns are left as they are while each keeps this share of its length outside the span of those before it.
INDEPENDENT = 1e-3
PROBE_ROWS = 2_000


class Reparametrisation(Struct, frozen=True):
    """An `objective` in new columns. `back` turns its beta into the original's, and is None if they are the same."""

    objective: Objective
    back: Matrix | None = None

    def original(self, beta: Matrix) -> Matrix:
        return beta if self.back is None else self.back @ beta

    def own(self, beta: Matrix) -> Matrix:
        return beta if self.back is None else np.linalg.solve(self.back, beta).astype(float)


def are_nearly_dependent(objective: Objective, probe: Batch) -> bool:
    """Whether the numeric columns are nearly dependent, judged on some of the probe's rows."""
    if skipped := len(probe.y) // max(PROBE_ROWS, 4 * probe.X.dense.shape[1]):
        probe = probe.take(slice(None, None, 1 + skipped))
    rows = _weighted_rows(objective.unscaled.centre[probe.X.places()[0]], int(objective.has_intercept), probe)
    rows = rows[:, rows.any(axis=0)]
    gram = rows.T @ rows
    return bool((damped_cholesky(gram).lower.diagonal() < INDEPENDENT * np.sqrt(gram.diagonal())).any())


def orthogonal_basis(objective: Objective, beta: Matrix | None = None) -> Reparametrisation:
    """Columns that are orthogonal over all rows or, given a fit, over the rows weighted by their curvature."""
    places, lead = objective.batches[0].X.places()[0], int(objective.has_intercept)
    centre, batches = objective.unscaled.centre[places], objective.batches
    if beta is not None:
        batches = MappedBatches(
            batches, partial(_weighted_by_curvature, *objective.unscaled.unscale(beta), objective.family)
        )
    factor = np.zeros((lead + len(places),) * 2)
    for part in batches.map(partial(_triangle, centre, lead)):
        factor = triangular(np.concatenate([factor, part]))
    if not len(places) or not factor.diagonal().all():
        return Reparametrisation(objective)
    rotation = scipy.linalg.solve_triangular(factor[lead:, lead:], np.eye(len(places)))
    return _basis(objective, places, factor[0, 1:] / factor[0, 0] if lead else centre, rotation)


def _basis(objective: Objective, places: Indices, centre: Vector, rotation: Matrix) -> Reparametrisation:
    back = np.eye(objective.shape[0])
    back[np.ix_(places + 1, places + 1)] = rotation
    if objective.has_intercept:
        back[0, places + 1] = -centre @ rotation
    rest = objective.unscaled.centre.copy()
    rest[places] = 0.0
    batches = MappedBatches(objective.batches, partial(_turned, centre, rotation))
    return Reparametrisation(
        replace(objective, batches=batches, scaling=replace(objective.unscaled, centre=rest)), back
    )


def _weighted_by_curvature(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> Batch:
    curvature = curvature_at(intercept, weights, family, batch)
    size = curvature[:, 0] if family.outputs == 1 else 1 - curvature.max(axis=1)
    return replace(batch, weights=weights_of(batch) * (size + 1e-16))


def _weighted_rows(centre: Vector, lead: int, batch: Batch) -> Matrix:
    rows = np.concatenate([np.ones((len(batch.y), lead)), batch.X.dense - centre], axis=1)
    return rows if batch.weights is None else rows * np.sqrt(batch.weights)[:, None]


def _triangle(centre: Vector, lead: int, batch: Batch) -> Matrix:
    return triangular(_weighted_rows(centre, lead, batch))


def _turned(centre: Vector, rotation: Matrix, batch: Batch) -> Batch:
    return replace(batch, X=Design((batch.X.dense - centre) @ rotation, batch.X.sparse, batch.X.order))
