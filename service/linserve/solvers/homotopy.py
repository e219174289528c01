"""The lasso by homotopy (Osborne, Presnell and Turlach), which follows the weights as the L1 part falls.

Between the points where a term enters or leaves, the weights are linear in the L1 part. The count of those points
does not grow as the fit nears interpolation, where coordinate descent needs thousands of sweeps.
"""

from copy import copy

import numpy as np
import scipy

from linserve.arrays import Indices, Matrix, Vector
from linserve.solvers.active_set import Quadratic
from linserve.solvers.objective import Penalty

# A term may enter only if the active ones leave this share of its sum of squares unexplained.
INDEPENDENT = 1e-9
STEPS_PER_ROW = 10
# The path is followed for this many steps among the likeliest terms, and then checked against the rest.
STRETCH = 25
# The inverse gains room for this many terms at a time.
GROWTH = 32


@np.errstate(divide="ignore", invalid="ignore")
def homotopy(quadratic: Quadratic, penalty: Penalty) -> Vector:
    """A start for `minimise`: the minimum but for rounding, unless it has over twice as many terms as rows."""
    columns = np.ascontiguousarray(quadratic.A.T)
    path = _Path(quadratic, penalty)
    for _ in range(1 + STEPS_PER_ROW * quadratic.rows // STRETCH):
        likeliest = np.argsort(-np.abs(path.gradient) * path.is_candidate)[: quadratic.rows]
        watched = np.union1d(path.active.terms, likeliest)
        while True:
            ahead = path.followed(watched, columns[watched])
            gradient = path.gradient - columns @ ahead.moved
            gradient[watched] = ahead.gradient[watched]
            missed = np.setdiff1d(np.flatnonzero(ahead.is_candidate & (np.abs(gradient) > ahead.l1)), watched)
            if not len(missed):
                break
            watched = np.union1d(watched, missed)
        ahead.gradient, path = gradient, ahead
        if path.has_ended:
            break
    return path.w


class _Path:
    """A point on the path: the weights `w` for an L1 part of `l1`, and the negative `gradient` there.

    `moved` is the change in the fitted values over the last stretch.
    """

    def __init__(self, quadratic: Quadratic, penalty: Penalty) -> None:
        self.w, self.gradient, self.moved = np.zeros(quadratic.terms), quadratic.Xty, np.zeros(quadratic.rows)
        self.l1, self._last_l1, self.has_ended = float(np.abs(self.gradient).max()), penalty.l1, False
        self.active = _ActiveTerms(quadratic.rows, penalty.l2)
        self.is_candidate = quadratic.norms > 0

    def followed(self, watched: Indices, columns: Matrix) -> "_Path":
        """The point a stretch further on, if no terms enter but the `watched` ones, which have these `columns`."""
        ahead = copy(self)
        ahead.w, ahead.gradient, ahead.is_candidate = self.w.copy(), self.gradient.copy(), self.is_candidate.copy()
        ahead.active, ahead.moved = self.active.copy(), np.zeros(len(self.moved))
        for _ in range(STRETCH):
            if not ahead.has_ended:
                ahead._step(watched, columns)
        return ahead

    def _step(self, watched: Indices, columns: Matrix) -> None:
        """Move to the next point where a term enters or leaves."""
        active, held, l1, w = self.active, self.active.terms, self.l1, self.w
        gradient, places = self.gradient[watched], watched.searchsorted(held)
        # How the weights, the fitted values and the negative gradient move as the L1 part falls by 1.
        direction = active.solve(np.sign(gradient[places]))
        movement = direction @ active.columns
        slope = columns @ movement
        rising = np.where(slope < 1, (l1 - gradient) / (1 - slope), np.inf)
        falling = np.where(slope > -1, (l1 + gradient) / (1 + slope), np.inf)
        until = np.where(self.is_candidate[watched], np.minimum(rising, falling).clip(0), np.inf)
        until[places] = np.where(w[held] * direction < 0, -w[held] / direction, np.inf)
        place = int(until.argmin())
        term, fall = int(watched[place]), min(until[place], l1 - self._last_l1)
        w[held] += fall * direction
        slope[places] = np.sign(gradient[places])
        self.gradient[watched] -= fall * slope
        self.moved += fall * movement
        self.l1 -= fall
        self.has_ended = fall < until[place] or active.is_full
        if self.has_ended:
            return
        if self.is_candidate[term]:
            active.add(term, columns[place])
            self.is_candidate[term] = False
        else:
            active.remove(term)
            w[term], self.is_candidate[term] = 0.0, True


class _ActiveTerms:
    """Some terms' columns, one to a row, and the inverse of their cross-products plus `l2`, by rank-one updates.

    Both matrices are padded with zeros, so that a term can be added in place.
    """

    def __init__(self, rows: int, l2: float) -> None:
        self._l2 = l2
        self._columns: Matrix = np.zeros((0, rows))
        self._inverse: Matrix = np.zeros((0, 0), order="F")
        self.terms = np.zeros(0, np.intp)

    def copy(self) -> "_ActiveTerms":
        other = copy(self)
        other._columns, other._inverse, other.terms = self._columns.copy(), self._inverse.copy("F"), self.terms.copy()
        return other

    @property
    def columns(self) -> Matrix:
        return self._columns[: len(self.terms)]

    @property
    def is_full(self) -> bool:
        return len(self.terms) == 2 * len(self._columns.T)

    def solve(self, right: Vector) -> Vector:
        return self._inverse[: len(right), : len(right)] @ right

    def add(self, term: int, column: Vector) -> None:
        """Add a term, unless the others already span it."""
        along, size = self.solve(self.columns @ column), len(self.terms)
        residual = column - along @ self.columns
        unexplained = residual @ residual + self._l2 * (1 + along @ along)
        if unexplained <= INDEPENDENT * (column @ column):
            return
        if size == len(self._inverse):
            self._columns = np.pad(self._columns, ((0, GROWTH), (0, 0)))
            self._inverse = np.asfortranarray(np.pad(self._inverse, (0, GROWTH)))
        border = np.zeros(len(self._inverse))
        border[:size], border[size] = along, -1.0
        self._inverse = _plus_outer(self._inverse, float(1 / unexplained), border)
        self._columns[size], self.terms = column, np.append(self.terms, term)

    def remove(self, term: int) -> None:
        """Remove a term. The last one takes its place."""
        at, last = int((self.terms == term).argmax()), len(self.terms) - 1
        own = self._inverse[:, at].copy()
        inverse = self._inverse = _plus_outer(self._inverse, -1 / float(own[at]), own)
        inverse[at], self._columns[at], self.terms[at] = inverse[last], self._columns[last], self.terms[last]
        inverse[:, at] = inverse[:, last]
        inverse[last] = inverse[:, last] = 0.0
        self.terms = self.terms[:last]


def _plus_outer(matrix: Matrix, factor: float, vector: Vector) -> Matrix:
    """matrix + factor * vector * vector', in place."""
    return np.asarray(scipy.linalg.blas.dger(factor, vector, vector, a=matrix, overwrite_a=True))
