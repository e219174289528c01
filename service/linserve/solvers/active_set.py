"""The exact minimum of a quadratic plus the elastic-net penalty, by Newton steps on the non-zero weights."""

from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.solvers.objective import Penalty
from linserve.solvers.summary import triangular

# The optimality conditions must hold to this share of |column| * |target|.
TOLERANCE = 1e-10
# Keeps a step finite on duplicated columns. It damps the step and leaves the minimum where it is.
DAMPING = 1e-13
REFINEMENTS = 8
# In a `QrQuadratic` search they must hold to this share of |column| * |residual|.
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
        self.Xty = self.products(b)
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

    def negative_gradient(self, w: Vector) -> Vector:
        if not self.is_wide:
            return self.Xty - self.gram @ w
        active = w.nonzero()[0]
        return self.products(self.b - self.columns(active) @ w[active]) if len(active) else self.Xty

    def newton_step(self, active: NDArray[np.intp], l2: float, descent: Vector) -> Vector:
        """Solve (A.T @ A + l2) @ step = descent on the `active` columns."""
        if not self.is_wide:
            return _solve(self.gram.take(active, 0).take(active, 1), l2, descent)
        A = self.columns(active)
        if l2 and len(active) > len(A):
            return (descent - A.T @ _solve(A @ A.T, l2, A @ descent)) / l2
        return _solve(A.T @ A, l2, descent)

    def on_step(self, active: NDArray[np.intp], move: Vector) -> None:
        """Called after each step, so that a subclass can update its residual."""


class QrQuadratic(Quadratic):
    """The same cost for one search from `start`, slower but right on columns that are nearly parallel.

    Steps come from QR. The residual follows them, since they can be too fine to change a weight's last digit.
    """

    def __init__(self, quadratic: Quadratic, start: Vector) -> None:
        super().__init__(quadratic._unscaled, quadratic.b, quadratic._factors, quadratic._lengths)
        self._residual = self.b
        self.on_step(np.flatnonzero(start), start[start != 0])

    def negative_gradient(self, w: Vector) -> Vector:
        return self.products(self._residual)

    def newton_step(self, active: NDArray[np.intp], l2: float, descent: Vector) -> Vector:
        prior = np.diag(np.hypot(l2**0.5, DAMPING * self.norms[active]))
        R = triangular(np.vstack([self.columns(active), prior]))
        return np.asarray(scipy.linalg.lapack.dpotrs(R, descent)[0])

    def on_step(self, active: NDArray[np.intp], move: Vector) -> None:
        self._residual = self._residual - self.columns(active) @ move
        self.tolerance = CAREFUL_TOLERANCE * self.norms * float(self._residual @ self._residual) ** 0.5


def minimise(quadratic: Quadratic, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The minimiser, and whether its optimality conditions hold. Every step lowers the objective."""
    w, l1, l2 = start.copy(), penalty.l1, penalty.l2
    blocked = False
    for _ in range(200 + 10 * min(quadratic.rows, quadratic.terms)):
        negative_gradient = quadratic.negative_gradient(w) - l2 * w
        at_zero = w == 0
        signs = np.sign(np.where(at_zero, negative_gradient, w))
        descent = negative_gradient - l1 * signs
        excess = np.where(at_zero, descent * signs, np.abs(descent)) - quadratic.tolerance
        if excess.max(initial=0.0) <= 0:
            return w, True
        held = np.flatnonzero(w)
        # After a weight has hit zero the rest settle first, or the same few would enter and leave for ever.
        active = held if blocked and len(held) else np.concatenate([held, _entering(excess * at_zero, len(held))])
        blocked = _advance(quadratic, w, *_direction(quadratic, l2, active, descent, signs * at_zero))
    return w, False


def path_segment(quadratic: Quadratic, l1_ratio: float, alphas: Vector, minimiser: Vector) -> Matrix:
    """The minimisers at the first few `alphas`, all at once, for as long as they keep this one's non-zero weights."""
    active, signs = np.flatnonzero(minimiser), np.sign(minimiser)[:, None]
    l1, l2 = alphas * l1_ratio, alphas * (1 - l1_ratio)
    columns = quadratic.gram[:, active]
    values, vectors = np.linalg.eigh(columns[active])
    W = np.zeros((len(minimiser), len(alphas)))
    with np.errstate(all="ignore"):
        W[active] = vectors @ (vectors.T @ (quadratic.Xty[active, None] - l1 * signs[active]) / (values[:, None] + l2))
        negative_gradient = quadratic.Xty[:, None] - columns @ W[active] - l2 * W
        excess = np.where(signs == 0, np.abs(negative_gradient) - l1, np.abs(negative_gradient - l1 * signs))
        optimal = ((excess <= quadratic.tolerance[:, None]) & (np.sign(W) == signs)).all(axis=0)
    return W[:, : np.argmin(np.append(optimal, False))]


def refine(quadratic: Quadratic, penalty: Penalty, minimiser: Vector) -> Vector:
    """Win back the digits that `gram` loses on collinear terms, by taking the gradient from the residuals instead."""
    w, active = minimiser.copy(), np.flatnonzero(minimiser)
    A, signs = quadratic.columns(active), np.sign(w[active])
    for _ in range(REFINEMENTS if len(active) else 0):
        descent = (quadratic.b - A @ w[active]) @ A - penalty.l2 * w[active] - penalty.l1 * signs
        step = quadratic.newton_step(active, penalty.l2, descent)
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
    quadratic: Quadratic, l2: float, active: NDArray[np.intp], descent: Vector, entry_signs: Vector
) -> tuple[NDArray[np.intp], Vector]:
    """The Newton step, without any entering weight that would leave zero on the wrong side."""
    while len(active):
        step = quadratic.newton_step(active, l2, descent[active])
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
    quadratic.on_step(active, step)
    return blocked


def _solve(gram: Matrix, l2: float, target: Vector) -> Vector:
    diagonal, damping = gram.diagonal() + l2, DAMPING
    while True:
        gram.flat[:: len(gram) + 1] = diagonal * (1 + damping)
        _, solution, failed = scipy.linalg.lapack.dposv(gram.T, target)
        if not failed or damping > 1:
            return np.asarray(solution)
        damping *= 1000
