"""A regression with its intercept taken out, which is what the exact solvers work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linserve.features.inputs import Matrix, Vector

# Centring a constant column leaves rounding noise of up to this share of its norm, after cross-products.
CONSTANT = 1e-7


def norms(A: Matrix) -> Vector:
    lengths: Vector = np.sqrt(np.einsum("ij,ij->j", A, A))
    return lengths


@dataclass(frozen=True)
class System:
    """A summary's root split into `ones`, `X` and `y`, where X and y are less `shift` and `y_shift`.

    `A` and `b` are X and y measured from `centre` and `y_centre`: the means when the intercept is fitted,
    and otherwise zero and the fixed intercept. The weighted residuals of w are then `b - A @ w`.
    """

    ones: Vector
    X: Matrix
    y: Vector
    shift: Vector
    y_shift: float
    fixed_intercept: float | None

    @cached_property
    def total(self) -> float:
        """The sum of the rows' weights."""
        return float(self.ones @ self.ones)

    @cached_property
    def means(self) -> Vector:
        return self.ones @ self.X / self.total

    @cached_property
    def centre(self) -> Vector:
        return self.means if self.fixed_intercept is None else -self.shift

    @cached_property
    def y_centre(self) -> float:
        fixed = self.fixed_intercept
        return float(self.ones @ self.y) / self.total if fixed is None else fixed - self.y_shift

    @cached_property
    def _centred(self) -> tuple[Matrix, Vector, list[int]]:
        A = np.multiply.outer(self.ones, self.centre)
        np.subtract(self.X, A, out=A)
        lengths = norms(A)
        if constant := (lengths <= CONSTANT * self.sizes).nonzero()[0].tolist():
            A[:, constant] = lengths[constant] = 0.0
        return A, lengths, constant

    @property
    def A(self) -> Matrix:
        return self._centred[0]

    @property
    def lengths(self) -> Vector:
        """The norms of A's columns."""
        return self._centred[1]

    @property
    def constant(self) -> list[int]:
        """The columns that centring leaves nothing of. They are exactly 0 in A."""
        return self._centred[2]

    @cached_property
    def b(self) -> Vector:
        return self.y - self.ones * self.y_centre

    @cached_property
    def sizes(self) -> Vector:
        """The norms of X's columns, to which their rounding errors are proportional."""
        return norms(self.X)

    @cached_property
    def deviations(self) -> Vector:
        """Each column's standard deviation, with n; exactly 0 for a constant one."""
        spread = self.lengths if self.fixed_intercept is None else norms(self.X - np.outer(self.ones, self.means))
        return np.where(spread > CONSTANT * self.sizes, spread / self.total**0.5, 0.0)

    @cached_property
    def total_squares(self) -> float:
        """The sum of squares that r2 is measured against: about the mean, or about 0 when the intercept is 0."""
        about = -self.y_shift if self.fixed_intercept == 0 else self.ones @ self.y / self.total
        deviations = self.y - self.ones * about
        return float(deviations @ deviations)

    def intercept(self, w: Matrix) -> Vector:
        """The intercept in the data's units that goes with each column of w."""
        if self.fixed_intercept is not None:
            return np.full(w.shape[1], self.fixed_intercept)
        return (self.y_shift - self.shift @ w) + (self.y_centre - self.centre @ w)

    def squares(self, intercept: float, w: Vector) -> float:
        """The weighted sum of squared residuals of any line, given in the data's units."""
        level = intercept + self.shift @ w - self.y_shift
        residuals = self.y - self.X @ w - self.ones * level
        return float(residuals @ residuals)
