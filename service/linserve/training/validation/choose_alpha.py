"""The outcome of a cross-validation: its choice, and its record for the card."""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model.card import Validation

PATH_TERMS = 20
TIED = 1e-11


def best_of(costs: Matrix) -> int:
    """The first, so the largest, of the alphas whose mean cost over the folds is the least to within rounding."""
    curve = costs.mean(axis=0)
    return int((curve <= curve.min() * (1 + TIED)).argmax())


def validation_of(alphas: Vector, costs: Matrix, labels: list[str], path: Matrix, deviations: Vector) -> Validation:
    """`costs` is (folds, alphas), and `path` is (terms, alphas) in the data's units."""
    sizes = np.abs(path).mean(axis=1) * deviations
    largest = np.sort(np.argsort(-sizes, kind="stable")[:PATH_TERMS])
    unit = costs.max() or 1.0
    return Validation(
        alphas=alphas.tolist(),
        cost=costs.mean(axis=0).tolist(),
        cost_std_error=((costs / unit).std(axis=0, ddof=1) * unit / len(costs) ** 0.5).tolist(),
        path={labels[term]: path[term].tolist() for term in largest},
    )
