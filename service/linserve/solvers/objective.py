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


def scaled_gradient(scaling: Scaling, gradient: Matrix) -> Matrix:
    """A gradient in the intercept and weights that `Scaling.unscale` gives, as a gradient in theta."""
    scaled = np.empty_like(gradient)
    scaled[0] = gradient[0] if scaling.fixed_intercept is None else 0.0
    scaled[1:] = (gradient[1:] - scaling.centre[:, None] * gradient[0]) / scaling.scale[:, None]
    return scaled


def rescaled(theta: Matrix, old: Scaling, new: Scaling) -> Matrix:
    """The same scores under another scaling. With a fixed intercept, the two have the same centres."""
    weights = theta[1:] / old.scale[:, None]
    intercept = theta[:1] + (new.centre - old.centre) @ weights if new.fixed_intercept is None else theta[:1]
    return np.concatenate([intercept, weights * new.scale[:, None]])


def soft_threshold(values: Matrix, by: Matrix) -> Matrix:
    """Each value moved toward zero, but not past it: the proximal step of an L1 term."""
    return values - np.minimum(np.maximum(values, -by), by)


def least_subgradient(weights: Matrix, gradient: Matrix, l1: Matrix) -> Matrix:
    """The smallest subgradient of a function with this gradient plus an L1 term. It is zero at the minimum."""
    return np.where(weights == 0, soft_threshold(gradient, l1), gradient + l1 * np.sign(weights))
