"""The exact minimum of a quadratic plus the elastic-net penalty, by Newton steps on the non-zero weights."""

import math

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.cholesky import Cholesky, damped_cholesky
from linserve.solvers.lapack import lapack
from linserve.solvers.objective import Penalty
from linserve.solvers.qr import triangular
from linserve.solvers.system import Centred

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

    def __init__(self, unscaled: Centred, b: Vector, factors: Vector, lengths: Vector) -> None:
        self._unscaled, self._factors, self._lengths, self.b = unscaled, factors, lengths, b
        self.rows, self.terms = unscaled.X.shape
        self.is_wide = self.terms > self.rows
        self.norms: Vector = lengths * factors
        self._last_factor: dict[tuple[bytes, float], Cholesky] = {}
        self.Xty = self.products(b)
        self.tolerance = self.norms * (TOLERANCE * float(b.dot(b)) ** 0.5)

    @cached_property
    def A(self) -> Matrix:
        scaled: Matrix = self._unscaled.columns() * self._factors
        return scaled

    def columns(self, index: NDArray[np.intp]) -> Matrix:
        if not self.is_wide:
            return self.A.take(index, axis=1)
        columns: Matrix = self._unscaled.columns(index) * self._factors[index]
        return columns

    def narrowed(self, index: NDArray[np.intp]) -> "Quadratic":
        return Quadratic(Centred(self._unscaled.columns(index)), self.b, self._factors[index], self._lengths[index])

    def products(self, residuals: Matrix) -> Matrix:
        """residuals @ A, for one vector or a row each."""
        products: Matrix = self._unscaled.products(residuals) * self._factors
        return products

    @cached_property
    def gram(self) -> Matrix:
        return np.asarray(self.A.T.dot(self.A))

    def negative_gradient(self, w: Vector) -> Vector:
        if not self.is_wide:
            return self.Xty - self.gram @ w
        active = w.nonzero()[0]
        return self.products(self.b - self.columns(active) @ w[active]) if len(active) else self.Xty

    def newton_step(self, active: NDArray[np.intp], l2: float, descent: Vector) -> Vector:
        """Solve (A.T @ A + l2) @ step = descent on the `active` columns."""
        if self.is_wide and l2 and len(active) > self.rows:
            A = self.columns(active)
            return (descent - A.T @ damped_cholesky(A @ A.T, DAMPING, l2).solve(A @ descent)) / l2
        # The last step of a search and the refinements after it share one factor.
        if (key := (active.tobytes(), l2)) not in self._last_factor:
            self._last_factor = {key: damped_cholesky(self._gram_of(active), DAMPING, l2)}
        return self._last_factor[key].solve(descent)

    def _gram_of(self, active: NDArray[np.intp]) -> Matrix:
        if not self.is_wide:
            return self.gram.take(active, 0).take(active, 1)
        A = self.columns(active)
        return A.T @ A

    def on_step(self, active: NDArray[np.intp], move: Vector) -> None:
        """Called after each step, so that a subclass can update its residual."""


class QrQuadratic(Quadratic):
    """The same cost for one search from `start`, slower but right on columns that are nearly parallel.

    Steps come from QR. The residual follows them, since they can be too fine to change a weight's last digit.
    """

    def __init__(self, quadratic: Quadratic, start: Vector) -> None:
        super().__init__(Centred(quadratic._unscaled.columns()), quadratic.b, quadratic._factors, quadratic._lengths)
        self._residual = self.b
        self.on_step(np.flatnonzero(start), start[start != 0])

    def negative_gradient(self, w: Vector) -> Vector:
        return self.products(self._residual)

    def newton_step(self, active: NDArray[np.intp], l2: float, descent: Vector) -> Vector:
        prior = np.diag(np.hypot(l2**0.5, DAMPING * self.norms[active]))
        R = triangular(np.vstack([self.columns(active), prior]))
        return np.asarray(lapack.dpotrs(R, descent)[0])

    def on_step(self, active: NDArray[np.intp], move: Vector) -> None:
        self._residual = self._residual - self.columns(active) @ move
        self.tolerance = CAREFUL_TOLERANCE * self.norms * float(self._residual @ self._residual) ** 0.5


def minimise(quadratic: Quadratic, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The minimiser, and whether its optimality conditions hold. Every step lowers the objective."""
    w, l1, l2 = start.copy(), penalty.l1, penalty.l2
    blocked = False
    for _ in range(200 + 10 * min(quadratic.rows, quadratic.terms)):
        negative_gradient = quadratic.negative_gradient(w) - l2 * w if l2 else quadratic.negative_gradient(w)
        held, signs, violation = w.nonzero()[0], np.sign(negative_gradient), np.abs(negative_gradient) - l1
        signs[held] = np.sign(w[held])
        descent = negative_gradient - l1 * signs
        violation[held] = np.abs(descent[held])
        if len((is_met := violation <= quadratic.tolerance).nonzero()[0]) == len(w):
            return w, True
        is_violated = ~is_met
        is_violated[held], signs[held], active = False, 0.0, held
        # After a weight has hit zero the rest settle first, or the same few would enter and leave for ever.
        if not blocked or not len(held):
            is_active = _entering(is_violated, violation, len(held))
            is_active[held] = True
            active = is_active.nonzero()[0]
        blocked = _advance(quadratic, w, *_direction(quadratic, l2, active, descent, signs))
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
    active = minimiser.nonzero()[0]
    A, held = quadratic.columns(active), minimiser[active]
    signs = np.sign(held)
    for _ in range(REFINEMENTS if len(active) else 0):
        descent = (quadratic.b - A.dot(held)).dot(A) - penalty.l1 * signs - penalty.l2 * held
        step = quadratic.newton_step(active, penalty.l2, descent)
        if np.count_nonzero(np.sign(held + step) != signs):
            break
        held += step
        if math.hypot(*step.tolist()) <= TOLERANCE * math.hypot(*held.tolist()) / len(held) ** 0.5:
            break
    w = np.zeros(len(minimiser))
    w[active] = held
    return w


def _entering(is_violated: Mask, violation: Vector, held: int) -> Mask:
    """The worst violators, few enough that most will stay."""
    violators, room = is_violated.nonzero()[0], 8 + held // 4
    if len(violators) > room:
        is_violated[violators[np.argsort(-violation[violators])[room:]]] = False
    return is_violated


def _direction(
    quadratic: Quadratic, l2: float, active: NDArray[np.intp], descent: Vector, entry_signs: Vector
) -> tuple[NDArray[np.intp], Vector]:
    """The Newton step, without any entering weight that would leave zero on the wrong side."""
    while len(active):
        step = quadratic.newton_step(active, l2, descent[active])
        wrong = step * entry_signs[active] < 0
        if not len(wrong.nonzero()[0]):
            return active, step
        active = active[~wrong]
    return active, np.zeros(0)


def _advance(quadratic: Quadratic, w: Vector, active: NDArray[np.intp], step: Vector) -> bool:
    """Take the step in place, stopping where a weight first reaches zero. True if one did."""
    before = w[active]
    crossing = (before * (before + step) < 0).nonzero()[0]
    if blocked := len(crossing) > 0:
        reach = -before[crossing] / step[crossing]
        step, first = reach.min() * step, crossing[reach.argmin()]
        step[first] = -before[first]
    w[active] = before + step
    quadratic.on_step(active, step)
    return blocked
