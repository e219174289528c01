"""The Cholesky factorisation of a matrix that may be singular, with a share of its diagonal added as damping."""

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.solvers.lapack import lapack

LEAST_DAMPING = 1e-15


class Cholesky(Struct, frozen=True):
    """The `lower` triangular factor."""

    lower: Matrix

    def solve(self, right: Matrix) -> Matrix:
        """Solve the factored system, for a vector or a matrix on the right-hand side."""
        solution: Matrix = lapack.dpotrs(self.lower, right, lower=True)[0] if len(right) else right
        return solution

    def inverse(self) -> Matrix:
        """The factor's inverse W, so that W.T @ W is the matrix's."""
        inverse: Matrix = lapack.dtrtri(self.lower, lower=True)[0] if len(self.lower) else self.lower
        return inverse


def damped_cholesky(matrix: Matrix, damping: float = LEAST_DAMPING, ridge: Vector | float = 0.0) -> Cholesky:
    """The factor of `matrix` with `ridge` added to its diagonal. The damping grows until one exists.

    It leaves alone any direction that the matrix does not determine, and does not depend on the columns' units.
    """
    diagonal = matrix.diagonal() + ridge
    diagonal[diagonal <= 0.0] = 1.0
    while damping < 2:
        damped = matrix.copy()
        damped.ravel()[:: len(damped) + 1] = diagonal * (1 + damping)
        lower, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            return Cholesky(lower)
        damping *= 1000
    return Cholesky(np.diag(np.sqrt(diagonal)))
