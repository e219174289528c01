"""Seeded regression problems, in the forms that the solvers take."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from linserve.solvers.design import Batch, Design, HeldBatches
from linserve.solvers.objective import Scaling


def batches_of(X, y, weights=None, block=None, levels=0):
    """The first `levels` columns are held sparsely."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    X = X[:, None] if X.ndim == 1 else X
    design = Design(X)
    if levels:
        order = np.roll(np.arange(X.shape[1]), levels)
        design = Design(X[:, levels:], sparse.csr_array(X[:, :levels]), order)
    whole = Batch(design, y, weights, np.arange(len(y)))
    block = block or len(y)
    return HeldBatches([whole.take(slice(start, start + block)) for start in range(0, len(y), block)])


def standard(X, weights=None):
    centre = np.average(X, axis=0, weights=weights)
    scale = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weights))
    return Scaling(centre, np.where(scale > 0, scale, 1.0))


def unscaled(X, fixed_intercept=None):
    return Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1]), fixed_intercept)


def scaled(X, scaling):
    return (X - scaling.centre) / scaling.scale


def inputs(rng, rows, columns, correlation=0.3):
    shared = rng.normal(size=(rows, 1))
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=(rows, columns))


def dummies(rng, rows, levels):
    """One column for each level but the first."""
    return np.eye(levels)[rng.integers(levels, size=rows)][:, 1:]


def labels(rng, X, classes, strength=1.0):
    weights = rng.normal(size=(X.shape[1], classes)) * strength / np.sqrt(X.shape[1])
    chances = softmax(scaled(X, standard(X)) @ weights, axis=1)
    return (chances.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1).astype(float)
