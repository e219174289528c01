"""The maximum-likelihood shape of a family, such as the negative binomial's theta, at given coefficients."""

import math
from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Batches, Design, HeldBatches
from linserve.solvers.losses import batch_scores
from linserve.solvers.passes import total, weights_of

# A shape that is this many times the target's mean changes no variance by more than a millionth, so counts as infinite.
LARGEST = 1e6
SMALLEST = 1e-10
# In the logarithm of the shape.
TOLERANCE, LONGEST_STEP = 1e-7, 3.0
MAX_STEPS = 60


def largest_shape(mean: float) -> float:
    return LARGEST * max(mean, 1.0)


def with_shape_for(family: Family, scores: Matrix, y: Vector, weights: Vector) -> Family:
    """The family with the best shape for rows whose scores are at hand."""
    rows = HeldBatches([Batch(Design(scores), y, weights, np.arange(len(y)))])
    return with_best_shape(family, rows, (np.zeros(1), np.ones((1, 1))), float(y.mean()))


def with_best_shape(family: Family, batches: Batches, line: tuple[Vector, Matrix], mean: float) -> Family:
    """Newton's method in the logarithm of the shape, within a bracket that each step narrows.

    `line` is the intercept and weights on the batches' columns, and `mean` is the target's.
    """
    assert family.shape is not None
    shape, low, high = min(family.shape, largest_shape(mean)), 0.0, math.inf
    for _ in range(MAX_STEPS):
        slope, curvature = total(batches, partial(_derivative_sums, *line, family.with_shape(shape)))
        low, high = (shape, high) if slope > 0 else (low, shape)
        step = -slope / curvature if curvature < 0 else math.copysign(LONGEST_STEP, slope)
        moved = min(max(shape * math.exp(np.clip(step, -LONGEST_STEP, LONGEST_STEP)), SMALLEST), largest_shape(mean))
        if not abs(math.log(moved / shape)) > math.sqrt(TOLERANCE):
            # The error that this step leaves is about its square.
            return family.with_shape(moved)
        shape = moved if low < moved < high else math.sqrt(low * high)
    return family.with_shape(shape)


def _derivative_sums(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[float, ...]:
    return tuple(family.shape_derivatives(batch_scores(batch, intercept, weights), batch.y) @ weights_of(batch))
