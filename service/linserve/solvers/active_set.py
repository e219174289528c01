"""The exact minimum of a quadratic plus the elastic-net penalty, by Newton steps on the non-zero weights."""

from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from linserve.solvers.objective import Penalty
from linserve.solvers.summary import triangular
from linserve.terms.inputs import Matrix, Vector

# The optimality conditions must hold to this share of |column| * |target|.
TOLERANCE = 1e-10
# Keeps a step finite on duplicated columns. It damps the step and leaves the minimum where it is.
DAMPING = 1e-13
REFINEMENTS = 8
# In a `Careful` search they must hold to this share of |column| * |residual|.
CAREFUL_TOLERANCE = 1e-13


class Quadratic:
    """The cost |b - A @ w|^2 / 2, for A = `unscaled` * `factors`. `lengths` are the norms of the unscaled columns.

    A sparse fit to wide data uses few of the columns, so only those are ever scaled.
    """

    def __init__(self, unscaled: Matrix, b: Vector, factors: Vector, lengths: Vector) -> None:
        self._unscaled, self._factors, self._lengths, self.b = unscaled, factors, lengths, b
        self.rows, self.terms = unscaled.shape
        self.is_wide = self.terms > self.rows
        self.norms: Vector = lengths * factors
        self.pull = self.products(b)
        self.tolerance = TOLERANCE * self.norms * float(b @ b) ** 0.5

    @cached_property
    def A(self) -> Matrix:
        scaled: Matrix = self._unscaled * self._factors
        return scaled

    def columns(self, index: NDArray[np.intp]) -> Matrix:
        columns: Matrix = self._unscaled[:, index] * self._factors[index]
        return columns

    def narrowed(self, index: NDArray[np.intp]) -> "Quadratic":
        return Quadratic(self._unscaled[:, index], self.b, self._factors[index], self._lengths[index])

    def products(self, residuals: Matrix) -> Matrix:
        """residuals @ A, for one vector or a row each."""
        return residuals @ self._unscaled * self._factors

    @cached_property
    def gram(self) -> Matrix:
        return self.A.T @ self.A

    def downhill(self, w: Vector) -> Vector:
        """Minus the gradient."""
        if not self.is_wide:
            return self.pull - self.gram @ w
        active = w.nonzero()[0]
        return self.products(self.b - self.columns(active) @ w[active]) if len(active) else self.pull

    def newton_step(self, active: NDArray[np.intp], l2: float, slope: Vector) -> Vector:
        """Solve (A.T @ A + l2) @ step = slope on the `active` columns."""
        if not self.is_wide:
            return _solve(self.gram.take(active, 0).take(active, 1), l2, slope)
        A = self.columns(active)
        if l2 and len(active) > len(A):
            return (slope - A.T @ _solve(A @ A.T, l2, A @ slope)) / l2
        return _solve(A.T @ A, l2, slope)

    def follow(self, active: NDArray[np.intp], move: Vector) -> None:
        """Hear that a search has moved these weights."""


class Careful(Quadratic):
    """The same cost for one search from `start`, slower but right on columns that are nearly parallel.

    Steps come from QR. The residual follows them, since they can be too fine to change a weight's last digit.
    """

    def __init__(self, quadratic: Quadratic, start: Vector) -> None:
        super().__init__(quadratic._unscaled, quadratic.b, quadratic._factors, quadratic._lengths)
        self._residual = self.b
        self.follow(np.flatnonzero(start), start[start != 0])

    def downhill(self, w: Vector) -> Vector:
        return self.products(self._residual)

    def newton_step(self, active: NDArray[np.intp], l2: float, slope: Vector) -> Vector:
        prior = np.diag(np.hypot(l2**0.5, DAMPING * self.norms[active]))
        R = triangular(np.vstack([self.columns(active), prior]))
        return np.asarray(scipy.linalg.lapack.dpotrs(R, slope)[0])

    def follow(self, active: NDArray[np.intp], move: Vector) -> None:
        self._residual = self._residual - self.columns(active) @ move
        self.tolerance = CAREFUL_TOLERANCE * self.norms * float(self._residual @ self._residual) ** 0.5


def minimise(quadratic: Quadratic, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The minimiser, and whether its optimality conditions hold. Every step lowers the objective."""
    w, l1, l2 = start.copy(), penalty.l1, penalty.l2
    blocked = False
    for _ in range(200 + 10 * min(quadratic.rows, quadratic.terms)):
        downhill = quadratic.downhill(w) - l2 * w
        at_zero = w == 0
        signs = np.sign(np.where(at_zero, downhill, w))
        slope = downhill - l1 * signs
        excess = np.where(at_zero, slope * signs, np.abs(slope)) - quadratic.tolerance
        if excess.max(initial=0.0) <= 0:
            return w, True
        held = np.flatnonzero(w)
        # After a weight has hit zero the rest settle first, or the same few would enter and leave for ever.
        active = held if blocked and len(held) else np.concatenate([held, _entering(excess * at_zero, len(held))])
        blocked = _advance(quadratic, w, *_direction(quadratic, l2, active, slope, signs * at_zero))
    return w, False


def coast(quadratic: Quadratic, l1_ratio: float, alphas: Vector, minimiser: Vector) -> Matrix:
    """The minimisers at the first few `alphas`, all at once, for as long as they keep this one's non-zero weights."""
    active, signs = np.flatnonzero(minimiser), np.sign(minimiser)[:, None]
    l1, l2 = alphas * l1_ratio, alphas * (1 - l1_ratio)
    columns = quadratic.gram[:, active]
    values, vectors = np.linalg.eigh(columns[active])
    W = np.zeros((len(minimiser), len(alphas)))
    with np.errstate(all="ignore"):
        W[active] = vectors @ (vectors.T @ (quadratic.pull[active, None] - l1 * signs[active]) / (values[:, None] + l2))
        downhill = quadratic.pull[:, None] - columns @ W[active] - l2 * W
        excess = np.where(signs == 0, np.abs(downhill) - l1, np.abs(downhill - l1 * signs))
        optimal = ((excess <= quadratic.tolerance[:, None]) & (np.sign(W) == signs)).all(axis=0)
    return W[:, : np.argmin(np.append(optimal, False))]


def refine(quadratic: Quadratic, penalty: Penalty, minimiser: Vector) -> Vector:
    """Win back the digits that `gram` loses on collinear terms, by taking the slope from the residuals instead."""
    w, active = minimiser.copy(), np.flatnonzero(minimiser)
    A, signs = quadratic.columns(active), np.sign(w[active])
    for _ in range(REFINEMENTS if len(active) else 0):
        slope = (quadratic.b - A @ w[active]) @ A - penalty.l2 * w[active] - penalty.l1 * signs
        step = quadratic.newton_step(active, penalty.l2, slope)
        if (np.sign(w[active] + step) != signs).any():
            break
        w[active] += step
        if np.abs(step).max() <= TOLERANCE * np.abs(w).max():
            break
    return w


def _entering(excess: Vector, held: int) -> NDArray[np.intp]:
    """The worst violators, few enough that most will stay."""
    violators, room = np.flatnonzero(excess > 0), 8 + held // 4
    return violators if len(violators) <= room else violators[np.argsort(-excess[violators])[:room]]


def _direction(
    quadratic: Quadratic, l2: float, active: NDArray[np.intp], slope: Vector, entry_signs: Vector
) -> tuple[NDArray[np.intp], Vector]:
    """The Newton step, without any entering weight that would leave zero on the wrong side."""
    while len(active):
        step = quadratic.newton_step(active, l2, slope[active])
        wrong = step * entry_signs[active] < 0
        if not wrong.any():
            return active, step
        active = active[~wrong]
    return active, np.zeros(0)


def _advance(quadratic: Quadratic, w: Vector, active: NDArray[np.intp], step: Vector) -> bool:
    """Take the step in place, stopping where a weight first reaches zero. True if one did."""
    before = w[active]
    crossing = np.flatnonzero(before * (before + step) < 0)
    if blocked := len(crossing) > 0:
        reach = -before[crossing] / step[crossing]
        step, first = reach.min() * step, crossing[reach.argmin()]
        step[first] = -before[first]
    w[active] = before + step
    quadratic.follow(active, step)
    return blocked


def _solve(gram: Matrix, l2: float, target: Vector) -> Vector:
    diagonal, damping = gram.diagonal() + l2, DAMPING
    while True:
        gram.flat[:: len(gram) + 1] = diagonal * (1 + damping)
        _, solution, failed = scipy.linalg.lapack.dposv(gram.T, target)
        if not failed or damping > 1:
            return np.asarray(solution)
        damping *= 1000
