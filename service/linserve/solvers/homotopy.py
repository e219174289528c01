"""The lasso by homotopy (Osborne, Presnell and Turlach), which follows the weights as the L1 part falls.

Between the points where a term enters or leaves, the weights are linear in the L1 part. The count of those points
does not grow as the fit nears interpolation, where coordinate descent needs thousands of sweeps.
"""

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector
from linserve.solvers.active_set import Quadratic
from linserve.solvers.objective import Penalty

# A term may enter only if the active ones leave this share of its sum of squares unexplained.
INDEPENDENT = 1e-9
STEPS_PER_ROW = 10


@np.errstate(divide="ignore", invalid="ignore")
def homotopy(quadratic: Quadratic, penalty: Penalty) -> Vector:
    """A start for `minimise`: the minimum but for rounding, unless it has over twice as many terms as rows."""
    w, gradient = np.zeros(quadratic.terms), quadratic.Xty.copy()
    l1 = float(np.abs(gradient).max())
    active = _ActiveTerms(quadratic, penalty.l2)
    is_candidate = quadratic.norms > 0
    for _ in range(STEPS_PER_ROW * quadratic.rows):
        held = active.terms
        # How the weights and the negative gradient move as the L1 part falls by 1.
        direction = active.solve(np.sign(gradient[held]))
        slope = quadratic.products(direction @ active.columns)
        rising = np.where(slope < 1, (l1 - gradient) / (1 - slope), np.inf)
        falling = np.where(slope > -1, (l1 + gradient) / (1 + slope), np.inf)
        until = np.where(is_candidate, np.minimum(rising, falling).clip(0), np.inf)
        until[held] = np.where(w[held] * direction < 0, -w[held] / direction, np.inf)
        term = int(until.argmin())
        fall = min(until[term], l1 - penalty.l1)
        w[held] += fall * direction
        slope[held] = np.sign(gradient[held])
        gradient -= fall * slope
        l1 -= fall
        if fall < until[term] or active.is_full:
            break
        if is_candidate[term]:
            active.add(term)
            is_candidate[term] = False
        else:
            active.remove(term)
            w[term], is_candidate[term] = 0.0, True
    return w


class _ActiveTerms:
    """Some terms' columns, one to a row, and the inverse of their cross-products plus `l2`, by rank-one updates."""

    def __init__(self, quadratic: Quadratic, l2: float) -> None:
        self._quadratic, self._l2 = quadratic, l2
        self._rows = np.empty((2 * quadratic.rows, quadratic.rows))
        self._inverse: Matrix = np.zeros((0, 0), order="F")
        self.terms = np.zeros(0, np.intp)

    @property
    def columns(self) -> Matrix:
        return self._rows[: len(self.terms)]

    @property
    def is_full(self) -> bool:
        return len(self.terms) == len(self._rows)

    def solve(self, right: Vector) -> Vector:
        return self._inverse @ right

    def add(self, term: int) -> None:
        """A term that the others already span is left out."""
        column, size = self._quadratic.columns(np.array([term]))[:, 0], len(self.terms)
        along = self.solve(self.columns @ column)
        residual = column - along @ self.columns
        unexplained = residual @ residual + self._l2 * (1 + along @ along)
        if unexplained <= INDEPENDENT * (column @ column):
            return
        bordered = np.zeros((size + 1, size + 1), order="F")
        bordered[:size, :size] = self._inverse
        self._inverse = _plus_outer(bordered, float(1 / unexplained), np.append(along, -1.0))
        self._rows[size], self.terms = column, np.append(self.terms, term)

    def remove(self, term: int) -> None:
        """The last term takes its place."""
        at, last = int((self.terms == term).argmax()), len(self.terms) - 1
        own = self._inverse[:, at].copy()
        inverse = _plus_outer(self._inverse, -1 / float(own[at]), own)
        inverse[at], self._rows[at], self.terms[at] = inverse[last], self._rows[last], self.terms[last]
        inverse[:, at] = inverse[:, last]
        self._inverse, self.terms = np.asfortranarray(inverse[:last, :last]), self.terms[:last]


def _plus_outer(matrix: Matrix, factor: float, vector: Vector) -> Matrix:
    """matrix + factor * vector * vector', in place."""
    return np.asarray(scipy.linalg.blas.dger(factor, vector, vector, a=matrix, overwrite_a=True))
