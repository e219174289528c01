"""A regression with its intercept taken out, which is what the exact solvers work on."""

import numpy as np
from msgspec import Struct

from linserve.arrays import Indices, Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.qr import column_squares, norms

# Centring a constant column leaves rounding noise of up to this share of its norm, after cross-products.
CONSTANT = 1e-7
# While centring leaves this share of each column's sum of squares, it can as well be done after a product as before.
SLIGHTLY_OFF_CENTRE = 0.1


class Root(Struct, frozen=True):
    """A summary's root, split into its parts. X and y are less their shifts."""

    ones: Vector
    X: Matrix
    y: Vector

    def residuals(self, level: Vector | float, w: Matrix) -> Matrix:
        """The weighted residuals of the line `level + X @ w`, with a row for each line if `w` has columns."""
        X = self.X
        # A lasso on wide data uses a few columns of thousands, but gathering one costs as much as many products.
        if len(w) > len(X) and 20 * len(used := np.flatnonzero(w.reshape(len(w), -1).any(axis=1))) < len(w):
            X, w = X[:, used], w[used]
        residuals: Matrix = self.y - (X @ w).T - np.multiply.outer(level, self.ones)
        return residuals


class Centred(Struct, frozen=True):
    """The matrix `X - outer(ones, centre)`, or just X without a centre. It spares a copy of wide data."""

    X: Matrix
    ones: Vector = np.zeros(0)
    centre: Vector | None = None

    def columns(self, index: Indices | slice = slice(None)) -> Matrix:
        return self.X[:, index] if self.centre is None else _less(self.X[:, index], self.ones, self.centre[index])

    def products(self, rows: Matrix) -> Matrix:
        """`rows` times the matrix, for one row or several."""
        products = rows @ self.X
        return products if self.centre is None else products - np.multiply.outer(rows @ self.ones, self.centre)


class System:
    """A centred regression. `A` and `b` are X and y less `centre` and `y_centre`, so residuals are `b - A @ w`.

    Those centres are the means when the intercept is fitted, and otherwise zero and the fixed intercept. `total` is
    the sum of the rows' weights. `lengths` are the norms of A's columns, and `sizes` those of X's, to which their
    rounding errors are proportional. The `constant` columns, of which centring leaves nothing, have a length of 0.
    """

    def __init__(self, root: Root, shift: Vector, y_shift: float, fixed_intercept: float | None) -> None:
        self.root, self.shift, self.y_shift, self.fixed_intercept = root, shift, y_shift, fixed_intercept
        self.ones, self.X, self.y = ones, X, y = root.ones, root.X, root.y
        self.total = float(ones.dot(ones))
        self.means: Vector = ones @ X / self.total
        is_fitted = fixed_intercept is None
        self.centre = self.means if is_fitted else -shift
        self.y_centre = float(ones.dot(y)) / self.total if fixed_intercept is None else fixed_intercept - y_shift
        self.b = y - ones * self.y_centre
        self.A, self.lengths = self._centred()
        self.sizes = np.hypot(self.lengths, self.means * self.total**0.5) if is_fitted else norms(X)
        self.constant: list[int] = (self.lengths <= CONSTANT * self.sizes).nonzero()[0].tolist()
        if self.constant:
            self.lengths[self.constant] = 0.0

    def _centred(self) -> tuple[Centred, Vector]:
        X = self.X
        if self.fixed_intercept is None and X.shape[1] > len(X):
            squares = column_squares(X)
            left = squares - self.total * np.square(self.means)
            if (left >= SLIGHTLY_OFF_CENTRE * squares).all():
                return Centred(X, self.ones, self.means), np.sqrt(left)
        A = _less(X, self.ones, self.centre)
        return Centred(A), norms(A)

    @cached_property
    def rounding(self) -> Vector:
        """Each column's error: a value is known only to the last bit of its full size, offset included."""
        errors: Vector = 4 * np.finfo(float).eps * (self.sizes + np.abs(self.shift) * self.total**0.5)
        return errors

    @cached_property
    def deviations(self) -> Vector:
        """Each column's standard deviation, with n; exactly 0 for a constant one."""
        spread = self.lengths if self.fixed_intercept is None else norms(_less(self.X, self.ones, self.means))
        return np.where(spread > CONSTANT * self.sizes, spread / self.total**0.5, 0.0)

    @property
    def y_mean(self) -> float:
        return self.y_shift + float(self.ones.dot(self.y)) / self.total

    @cached_property
    def total_squares(self) -> float:
        """The sum of squares that r2 is measured against: about the mean, or about 0 when the intercept is 0."""
        if self.fixed_intercept is None:
            return float(self.b.dot(self.b))
        about = -self.y_shift if self.fixed_intercept == 0 else self.ones @ self.y / self.total
        deviations = self.y - self.ones * about
        return float(deviations @ deviations)

    def intercept(self, w: Matrix) -> Vector:
        """The intercept in the data's units that goes with each column of w."""
        if self.fixed_intercept is not None:
            return np.full(w.shape[1], self.fixed_intercept)
        intercept: Vector = (self.y_shift - self.shift.dot(w)) + (self.y_centre - self.centre.dot(w))
        return intercept

    def squares(self, intercept: float, w: Vector) -> float:
        """The weighted sum of squared residuals of any line, given in the data's units."""
        residuals = self.root.residuals(intercept + self.shift.dot(w) - self.y_shift, w)
        return float(residuals.dot(residuals))


def _less(X: Matrix, ones: Vector, centre: Vector) -> Matrix:
    # The root of wide data is its rows, whose ones are all 1 without weights.
    return X - (np.multiply.outer(ones, centre) if ones[0] != 1 or np.count_nonzero(ones - 1) else centre)
