"""The record of a cross-validation, for the card."""

import numpy as np

from linserve.features.inputs import Matrix, Vector
from linserve.model.card import Validation

PATH_TERMS = 20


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
