"""Monotonic constraints: an input's effect, with all its interactions, may move only one way.

Between two knots of the input's curve, the least slope that any row can have is the curve's own plus the least of each
interaction's. The coefficients are projected, in the posterior's metric, onto those for which that is never negative.
The constraints are too many to list, so the violated ones are added in rounds (the cutting-plane method).
"""

from collections.abc import Iterator, Mapping

import numpy as np
import scipy
from msgspec.structs import replace

from linserve.arrays import Matrix
from linserve.solvers.additive.model import AdditiveModel
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Curve

MOST_ROUNDS = 100
# A violation of less than this many standard errors is left for `repaired`.
TOLERANCE = 0.01


def constrained(model: AdditiveModel, directions: Mapping[str, int], encoding: Encoding) -> AdditiveModel:
    """The nearest model that all but keeps to the directions."""
    (factor,), sparse = model.precision.factors, model.precision.sparse
    free, coefficients = model.coefficients[sparse:, 0], model.coefficients.copy()
    active = np.zeros((0, len(free)))
    whitened_free = np.linalg.solve(factor.T, free)
    for _ in range(MOST_ROUNDS):
        rows = np.vstack(
            [_least_slopes(model, coefficients, name, sign, encoding) for name, sign in directions.items()]
        )
        normals = rows @ factor.T
        lengths = np.linalg.norm(normals, axis=1)
        is_violated = rows @ coefficients[sparse:, 0] < -TOLERANCE * lengths
        if not is_violated.any():
            break
        active = np.vstack([active, normals[is_violated] / lengths[is_violated, None]])
        multipliers = scipy.optimize.nnls(active.T, -whitened_free, maxiter=50 * len(active) + 100)[0]
        coefficients[sparse:, 0] = free + factor.T @ (multipliers @ active)
        active = active[multipliers > 0]
    return replace(model, coefficients=coefficients)


def repaired(weights: Mapping[Term, Matrix], directions: Mapping[str, int], encoding: Encoding) -> dict[Term, Matrix]:
    """The weights with each curve's slope raised wherever it still falls short, so that the constraint is exact."""
    weights = dict(weights)
    for name, sign in directions.items():
        main = _main_term(weights, name)
        changes = (sign * each[..., 0] for _, each in _changes(weights, name, encoding))
        shortfall = -np.sum([each.min(axis=1) for each in changes], axis=0).clip(max=0)
        rise = np.concatenate([[0], shortfall.cumsum()])
        weights[main] = weights[main] + sign * (rise - rise[len(rise) // 2])[:, None]
    return weights


def _least_slopes(model: AdditiveModel, coefficients: Matrix, name: str, sign: int, encoding: Encoding) -> Matrix:
    """For each interval between knots, the least signed change over it, as a linear function of the coefficients."""
    weights = model.weights(coefficients)
    intervals = np.arange(len(_main_term(weights, name).bases[0].knots) - 1)
    rows = np.zeros((len(intervals), len(coefficients) - model.precision.sparse))
    tables = {term: model.dense_table(term)[0] for term in weights if _axis_of(term, name) is not None}
    both = zip(_changes(weights, name, encoding), _changes(tables, name, encoding), strict=True)
    for (term, changes), (_, shapes) in both:
        rows[:, model.dense_table(term)[1]] = sign * shapes[intervals, (sign * changes[..., 0]).argmin(axis=1)]
    return rows


def _changes(tables: Mapping[Term, Matrix], name: str, encoding: Encoding) -> Iterator[tuple[Term, Matrix]]:
    """For each term with a curve of the input, its change over each interval: (intervals, other slots, columns)."""
    knots = np.array(_main_term(tables, name).bases[0].knots)
    for term, table in tables.items():
        if (axis := _axis_of(term, name)) is not None:
            shape, own = encoding.shape(term), term.bases[axis].knots
            along = np.moveaxis(table.reshape(*shape, table.shape[1]), axis, 0)
            along = along.reshape(len(own), len(table) // len(own), table.shape[1])
            hats = np.column_stack([np.interp(knots, own, unit) for unit in np.eye(len(own))])
            yield term, np.tensordot(np.diff(hats, axis=0), along, 1)


def _axis_of(term: Term, name: str) -> int | None:
    return next((at for at, basis in enumerate(term.bases) if isinstance(basis, Curve) and basis.input == name), None)


def _main_term(terms: Mapping[Term, Matrix], name: str) -> Term:
    return next(term for term in terms if len(term.parts) == 1 and _axis_of(term, name) == 0)
