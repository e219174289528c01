"""Which columns to blame when the rows are separated."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Indices, Matrix
from linserve.families import Binomial
from linserve.solvers.design import Batch
from linserve.solvers.newton.hessian import DenseHessian
from linserve.solvers.newton.iterate import minimise
from linserve.solvers.newton.objective import Objective
from linserve.solvers.newton.separation import Unbounded, dividing_columns
from linserve.solvers.passes import MappedBatches, column_moments, only_columns

MAX_CULPRITS_TRIED = 8


def culprits(objective: Objective, direction: Matrix) -> list[int]:
    """The columns that each separate the classes; or else the strongest few, if they need no help from the others."""
    if (alone := dividing_columns(objective)).any():
        return [int(column) for column in np.flatnonzero(alone)]
    columns = _strongest_columns(objective, direction)
    for count in range(2, min(len(columns), MAX_CULPRITS_TRIED + 1)):
        kept, unscaled = np.sort(columns[:count]), objective.unscaled
        scaling = replace(unscaled, centre=unscaled.centre[kept], scale=unscaled.scale[kept])
        fewer = replace(objective, batches=MappedBatches(objective.batches, partial(_narrowed, kept)), scaling=scaling)
        try:
            minimise(fewer, np.zeros(fewer.shape), tolerance=1e-3)
        except Unbounded:
            return columns[:count]
    return columns


def _strongest_columns(objective: Objective, direction: Matrix) -> list[int]:
    """The columns that the direction uses, in falling order of the effect that no other column could take over."""
    sizes = np.ptp(direction[1:], axis=1) if direction.shape[1] > 1 else np.abs(direction[1:, 0])
    effects = sizes * np.sqrt(column_moments(objective.batches, objective.unscaled)[1])
    used = effects > 1e-5 * effects.max()
    # With one output and the same curvature in every row, the Hessian is the columns' cross-products.
    even = replace(objective, family=Binomial())
    products = even.hessian(_unit_curvature, np.arange(len(sizes)))
    if isinstance(products, DenseHessian):
        effects = sizes / np.linalg.norm(products.inverse_root(even.free.ravel())[-len(sizes) :], axis=1)
    return [int(column) for column in np.argsort(-effects, kind="stable") if used[column]]


def _unit_curvature(batch: Batch) -> Matrix:
    return np.ones((len(batch.y), 1))


def _narrowed(columns: Indices, batch: Batch) -> Batch:
    return replace(batch, X=only_columns(batch.X, columns))
