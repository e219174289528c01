"""Monotonic constraints: an input's effect, with all its interactions, may move only one way.

Between two knots of the input's curve, the least slope that any row can have is the curve's own plus the least of each
interaction's. The coefficients are projected, in the posterior's metric, onto those for which that is never negative.
The constraints are too many to list, so the violated ones are added in rounds (the cutting-plane method).
That metric holds only near the mode, so projected Newton steps go on from there (sequential quadratic programming).
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import scipy
from msgspec.structs import replace

from linserve.arrays import Matrix
from linserve.solvers.additive.model import AdditiveModel, Precision
from linserve.solvers.additive.posterior import Posterior
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Curve

MOST_ROUNDS = 150
# A violation of less than this many standard errors is left for `repaired`.
TOLERANCE = 0.01
# Newton's method ends when a step raises the log posterior by less than LEAST_GAIN.
MOST_STEPS, LEAST_GAIN = 20, 0.05
STEP_LENGTHS = (0.5 ** np.arange(10)).tolist()


def constrained(
    model: AdditiveModel, posterior: Posterior, dispersion: float, directions: Mapping[str, int]
) -> AdditiveModel:
    """The most probable model that all but keeps to the directions. `posterior` is the one that chose `model`."""
    project = _Projection(model, directions, posterior.sample.encoding)
    point = project(model.coefficients, model.precision)
    if np.array_equal(point, model.coefficients):
        return model
    on_sample = partial(posterior.objective, model.prior_variances, dispersion)
    # The model may be fitted to more rows than the sample. This tilt makes it the sample's mode too.
    tilt = on_sample(model.coefficients)[1]

    def objective(coefficients: Matrix) -> float:
        return on_sample(coefficients)[0] - float(np.vdot(tilt, coefficients))

    for _ in range(MOST_STEPS):
        value, gradient = objective(point), on_sample(point)[1] - tilt
        precision = posterior.precision_at(model.prior_variances, dispersion, point)
        step = project(point - precision.solve(gradient), precision) - point
        tries = (point + length * step for length in STEP_LENGTHS)
        better = next((each for each in tries if objective(each) < value - LEAST_GAIN), None)
        # A projection that was cut short may look better only because it breaks the constraints.
        if better is None or not project.rounds_left:
            break
        point = better
    return replace(model, coefficients=point)


def repaired(weights: Mapping[Term, Matrix], directions: Mapping[str, int], encoding: Encoding) -> dict[Term, Matrix]:
    """The weights with each curve's slope raised wherever it still falls short, so that the constraint is exact."""
    weights = dict(weights)
    for name, sign in directions.items():
        main = main_term(weights, name)
        changes = (sign * each[..., 0] for _, each in _changes(weights, name, encoding))
        shortfall = -np.sum([each.min(axis=1) for each in changes], axis=0).clip(max=0)
        rise = np.concatenate([[0], shortfall.cumsum()])
        weights[main] = weights[main] + sign * (rise - rise[len(rise) // 2])[:, None]
    return weights


class _Projection:
    """Projects onto the coefficients that all but keep to the directions.

    Each call starts from the constraints that were active in the last, and all of them share MOST_ROUNDS.
    """

    def __init__(self, model: AdditiveModel, directions: Mapping[str, int], encoding: Encoding) -> None:
        self._model, self._directions, self._encoding = model, directions, encoding
        self._active = np.zeros((0, len(model.coefficients) - model.precision.sparse))
        self.rounds_left = MOST_ROUNDS

    def __call__(self, point: Matrix, precision: Precision) -> Matrix:
        """The nearest such coefficients to `point`, in the metric of `precision`."""
        (factor,), sparse = precision.factors, precision.sparse
        free, coefficients = point[sparse:, 0], point.copy()
        whitened_free, active = np.linalg.solve(factor.T, free), self._active
        normals = active @ factor.T
        while True:
            if len(active):
                units = normals / np.linalg.norm(normals, axis=1, keepdims=True)
                multipliers = scipy.optimize.nnls(units.T, -whitened_free, maxiter=50 * len(active) + 100)[0]
                coefficients[sparse:, 0] = free + factor.T @ (multipliers @ units)
                self._active, normals = active[multipliers > 0], normals[multipliers > 0]
            slopes = partial(_least_slopes, self._model, coefficients, encoding=self._encoding)
            rows = np.vstack([slopes(name, sign) for name, sign in self._directions.items()])
            whitened = rows @ factor.T
            is_violated = rows @ coefficients[sparse:, 0] < -TOLERANCE * np.linalg.norm(whitened, axis=1)
            if not (is_violated.any() and self.rounds_left):
                return coefficients
            self.rounds_left -= 1
            active, normals = np.vstack([self._active, rows[is_violated]]), np.vstack([normals, whitened[is_violated]])


def _least_slopes(model: AdditiveModel, coefficients: Matrix, name: str, sign: int, encoding: Encoding) -> Matrix:
    """For each interval between knots, the least signed change over it, as a linear function of the coefficients."""
    weights = model.weights(coefficients)
    intervals = np.arange(len(main_term(weights, name).bases[0].knots) - 1)
    rows = np.zeros((len(intervals), len(coefficients) - model.precision.sparse))
    tables = {term: model.dense_table(term)[0] for term in weights if _axis_of(term, name) is not None}
    both = zip(_changes(weights, name, encoding), _changes(tables, name, encoding), strict=True)
    for (term, changes), (_, shapes) in both:
        rows[:, model.dense_table(term)[1]] = sign * shapes[intervals, (sign * changes[..., 0]).argmin(axis=1)]
    return rows


def _changes(tables: Mapping[Term, Matrix], name: str, encoding: Encoding) -> Iterator[tuple[Term, Matrix]]:
    """For each term with a curve of the input, its change over each interval: (intervals, other slots, columns)."""
    knots = np.array(main_term(tables, name).bases[0].knots)
    for term, table in tables.items():
        if (axis := _axis_of(term, name)) is not None:
            shape, own = encoding.shape(term), term.bases[axis].knots
            along = np.moveaxis(table.reshape(*shape, table.shape[1]), axis, 0)
            along = along.reshape(len(own), len(table) // len(own), table.shape[1])
            hats = np.column_stack([np.interp(knots, own, unit) for unit in np.eye(len(own))])
            yield term, np.tensordot(np.diff(hats, axis=0), along, 1)


def _axis_of(term: Term, name: str) -> int | None:
    return next((at for at, basis in enumerate(term.bases) if isinstance(basis, Curve) and basis.input == name), None)


def main_term(terms: Mapping[Term, Matrix], name: str) -> Term:
    """The input's own curve."""
    return next(term for term in terms if len(term.parts) == 1 and _axis_of(term, name) == 0)
