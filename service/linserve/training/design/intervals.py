"""Prediction intervals for the levels and gaps that a model accepts but has no coefficient for."""

from dataclasses import replace

import numpy as np

from linserve.arrays import Matrix
from linserve.caching import with_fields
from linserve.model.parts import IntervalModel, Parameters
from linserve.solvers.qr import triangular
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import Category, IsMissing
from linserve.training.design.model_matrix import ModelMatrix


def with_intervals(parameters: Parameters, interval_model: IntervalModel, matrix: ModelMatrix) -> Parameters:
    """The intervals cover the estimated slots. A level scored at the average effect gets the average's leverage."""
    if np.count_nonzero(matrix.unseen):
        factor, centres = np.zeros((matrix.encoding.width, len(interval_model.slots))), np.zeros(matrix.encoding.width)
        factor[interval_model.slots], centres[interval_model.slots] = (
            interval_model.inverse_factor,
            interval_model.centres,
        )
        slots = np.union1d(interval_model.slots, matrix.unseen.nonzero()[0])
        interval_model = replace(
            interval_model, slots=slots, centres=centres[slots], inverse_factor=matrix.averaged(factor)[slots]
        )
    if not matrix.unfitted_gaps or not interval_model.residual_std:
        return with_fields(parameters, interval_model=interval_model)
    return _widened_at_gaps(parameters, interval_model, matrix)


def _widened_at_gaps(parameters: Parameters, interval_model: IntervalModel, matrix: ModelMatrix) -> Parameters:
    """A missing input may have had any of its values, so the variance of its effect joins the interval's.

    That variance rides on the gap's indicator, as further columns of the spread's factor. An indicator that the model
    lacks is added with a weight of 0, so no prediction moves.
    """
    indicators = [
        Term((Category(c.name) if c.type == "category" else IsMissing(c.name),)) for c in matrix.unfitted_gaps
    ]
    terms = tuple(dict.fromkeys([*parameters.terms, *indicators]))
    encoding = Encoding(matrix.encoding.inputs, terms, parameters.fills)
    span = dict(zip(terms, encoding.spans, strict=True))
    gap_slots = [span[term].stop - 1 for term in indicators]
    root = triangular(_effects(parameters, matrix, matrix.unfitted_gaps)) / interval_model.residual_std

    slots, fitted = np.union1d(interval_model.slots, gap_slots), interval_model.inverse_factor.shape[1]
    factor, centres = np.zeros((len(slots), fitted + len(root))), np.zeros(len(slots))
    own = slots.searchsorted(interval_model.slots)
    factor[own, :fitted], centres[own] = interval_model.inverse_factor, interval_model.centres
    factor[slots.searchsorted(gap_slots), fitted:] = root.T
    added = encoding.width - matrix.encoding.width
    return replace(
        parameters,
        terms=terms,
        weights=np.pad(parameters.weights, ((0, added), (0, 0))),
        means=np.pad(parameters.means, (0, added)),
        shares=np.concatenate([parameters.shares, ~encoding.has_basis[matrix.encoding.width :]]),
        interval_model=replace(interval_model, slots=slots, centres=centres, inverse_factor=factor),
    )


def _effects(parameters: Parameters, matrix: ModelMatrix, inputs: list[Input]) -> Matrix:
    """A column per input, whose cross-products are the covariances of the inputs' effects over the fitted rows."""
    system, weights = matrix.system, parameters.weights[matrix.slots, 0]
    position = {column.name: at for at, column in enumerate(inputs)}
    loadings = np.zeros((len(weights), len(inputs)))
    for column, weight in enumerate(weights.tolist()):
        loadings[column, [position[name] for name in matrix.term(column).inputs if name in position]] = weight
    effects: Matrix = (system.X @ loadings - np.outer(system.ones, system.means @ loadings)) / system.total**0.5
    return effects
