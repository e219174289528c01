"""The triangular factor of a QR factorisation, and the norms of a matrix's columns."""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.solvers.lapack import lapack


def triangular(A: Matrix) -> Matrix:
    """The R of A's QR factorisation, with no more rows than columns."""
    if A.size == 0:
        return A[: A.shape[1]]
    factored: Matrix = lapack.dgeqrf(A, lwork=64 * A.shape[1])[0]
    size = A.shape[1]
    if len(A) < size:
        return np.triu(factored)
    # Packing and unpacking clears the lower triangle in a fraction of the time that np.triu takes.
    upper: Matrix = lapack.dtpttr(size, lapack.dtrttp(factored[:size])[0])[0]
    return upper


def column_squares(A: Matrix) -> Vector:
    # vecdot is the quicker to call, but walks down each column, which is slow across long rows.
    squares: Vector = np.vecdot(A.T, A.T) if A.size < 4096 or A.flags.f_contiguous else np.einsum("ij,ij->j", A, A)
    return squares


def norms(A: Matrix) -> Vector:
    return np.sqrt(column_squares(A))
