"""The minimum of a Newton step's quadratic model plus an L1 term, by a search over the weights' signs.

`solvers.active_set` does this for least squares, where it has the columns themselves and must be exact. Here the
Hessian may be known only by its products, each weight has its own penalty, and the next Newton step mends a rough one.
"""

from typing import NamedTuple

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.solvers.newton.hessian import DenseHessian, Hessian

MAX_SIGN_CHANGES = 200


class L1Step(NamedTuple):
    """A quadratic about `beta` plus an L1 term. With the signs fixed it is a linear system, so search over signs."""

    hessian: Hessian
    beta: Vector
    gradient: Vector
    l1: Vector
    l2: Vector
    free: Mask
    accuracy: float

    def minimum(self) -> Vector:
        x, gradient, settled = self.beta, self.gradient, False
        # A streamed Hessian costs passes, which are better spent at the next point.
        for _ in range(MAX_SIGN_CHANGES if isinstance(self.hessian, DenseHessian) else 3):
            entering = self.free & (x == 0) & (self.l1 > 0) & (np.abs(gradient) > self.l1 * (1 + 1e-10))
            if settled and not entering.any():
                break
            move = self._toward_face_minimum(x, gradient, entering)
            if settled and not move[entering].any():
                break
            move, product, settled = self._shortened(x, gradient, move)
            x, gradient = x + move, gradient + product
        return x

    def _toward_face_minimum(self, x: Vector, gradient: Vector, entering: Mask) -> Vector:
        sign = np.where(entering, -np.sign(gradient), np.sign(x))
        staying = self.free & ((x != 0) | (self.l1 == 0))
        while True:
            move = self.hessian.solve(self.l2, staying | entering, -gradient - self.l1 * sign, self.accuracy)
            backward = entering & (move * sign < 0)
            if not backward.any():
                return move
            entering = entering & ~backward

    def _shortened(self, x: Vector, gradient: Vector, move: Vector) -> tuple[Vector, Vector, bool]:
        """A part of the move that lowers the model, with weights stopped at zero; its product; and if it is whole."""
        crossing = (x * (x + move) < 0) & (self.l1 > 0)
        stops = np.divide(-x, move, out=np.full(len(x), np.inf), where=crossing)
        first = min(stops.min(), 1.0)
        for length in [length for length in (1.0, 0.3, 0.1, 0.01) if length > first] + [first]:
            part = np.where(stops <= length, -x, length * move)
            product = self.hessian.times(part) + self.l2 * part
            if first_order_change(x, part, gradient, self.l1) + part @ product / 2 < 0:
                break
        return part, product, not crossing.any()


def first_order_change(x: Vector, move: Vector, gradient: Vector, l1: Vector) -> float:
    """gradient . move plus the change in the L1 term, summed so that the two cancel exactly near the optimum."""
    sign = np.sign(x)
    return float((gradient + l1 * sign) @ move + l1 @ (np.abs(x + move) - sign * (x + move)))
