"""What every solver minimises: cost + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|_2^2).

`w` is on scaled terms. A solver's answer `theta` is (1 + terms, outputs): the intercept's row, then `w`.
With a fixed intercept that first row is zero and stays zero.
"""

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector


class Penalty(Struct, frozen=True):
    alpha: float = 0.0
    l1_ratio: float = 0.0

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)

    def of(self, w: Matrix) -> float:
        return float(self.l1 * np.abs(w).sum() + self.l2 / 2 * np.vdot(w, w))


class Scaling(Struct, frozen=True):
    """Scaled terms are (X - centre) / scale, for X as a batch holds it.

    Solvers apply this to coefficients and never to rows, which keeps level columns sparse.
    `fixed_intercept` is the intercept's value when it is not fitted.
    """

    centre: Vector
    scale: Vector
    fixed_intercept: float | None = None

    def unscale(self, theta: Matrix) -> tuple[Vector, Matrix]:
        """The intercept and weights for which a batch's scores are `intercept + X @ weights`."""
        weights = theta[1:] / self.scale[:, None]
        return theta[0] + (self.fixed_intercept or 0.0) - self.centre @ weights, weights
