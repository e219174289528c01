"""Ordinary least squares by QR, which drops redundant columns from left to right as R's lm does."""

import numpy as np
import scipy
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.lapack import lapack
from linserve.solvers.qr import norms, triangular
from linserve.solvers.system import System

# A column is redundant when the columns before it leave less than this share of its norm. The tenth
# power in NIST's Filip problem, which is real, leaves 5e-8. Cross-products resolve far less than QR does.
REDUNDANT = 1e-9
REDUNDANT_IN_CROSS_PRODUCTS = 1e-6
SUSPECT = 1e-3
# Cross-products lose about as many digits as the largest variance inflation factor has.
MAX_INFLATION = 1e6


class Factorisation(Struct, frozen=True, dict=True):
    """The QR factorisation of a system's `kept` columns.

    `R` is their triangular factor, `z` the target in that basis, and `squares` the residual sum of squares.

    `redundant` maps each dropped column to the kept ones that determine it: none, for a constant.
    """

    kept: NDArray[np.intp]
    redundant: dict[int, list[int]]
    R: Matrix
    z: Vector
    squares: float

    @cached_property
    def inverse(self) -> Matrix:
        inverse: Matrix = lapack.dtrtri(self.R)[0] if len(self.R) else self.R
        return inverse

    def solve(self) -> Vector:
        """The least-squares weights of the kept columns."""
        return _back_substitute(self.R, self.z)

    def is_well_conditioned(self, system: System) -> bool:
        """Whether cross-products were accurate enough for the weights and their errors."""
        sizes = np.maximum(system.sizes, system.lengths)[self.kept]
        return bool(np.all(np.square(norms(self.inverse.T) * sizes) <= MAX_INFLATION))


def resolves_residuals(system: System, squares: float) -> bool:
    """Whether cross-products leave enough digits in this sum of squared residuals."""
    return bool(squares * MAX_INFLATION * 10 >= max(system.y @ system.y, system.b @ system.b))


def factorise(system: System, precise: bool) -> Factorisation:
    lengths = system.lengths
    kept = lengths.nonzero()[0]
    redundant: dict[int, list[int]] = {column: [] for column in system.constant}
    # Rows of zeros make the factor square when there are fewer rows than columns.
    columns = np.zeros((max(len(system.b), len(kept) + 1), len(kept) + 1), order="F")
    columns[: len(system.b), :-1], columns[: len(system.b), -1] = system.A.columns(kept), system.b
    R = triangular(columns)
    tolerance = REDUNDANT if precise else REDUNDANT_IN_CROSS_PRODUCTS
    Q, j = None, 0
    while len(suspects := (np.abs(R.diagonal()[j:-1]) < SUSPECT * lengths[kept[j:]]).nonzero()[0]):
        j += int(suspects[0])
        column, earlier = kept[j], kept[:j]
        mix = np.abs(_back_substitute(R[:j, :j], R[:j, j]))
        if abs(R[j, j]) > max(tolerance * lengths[column], system.rounding[column] + mix @ system.rounding[earlier]):
            j += 1
            continue
        redundant[int(column)] = earlier[mix * lengths[earlier] > SUSPECT * lengths[column]].tolist()
        Q = np.eye(len(R), order="F") if Q is None else Q
        Q, R = scipy.linalg.qr_delete(Q, R, j, which="col", overwrite_qr=True, check_finite=False)
        kept = np.delete(kept, j)
    rank = len(kept)
    return Factorisation(kept, dict(sorted(redundant.items())), R[:rank, :rank], R[:rank, rank], R[rank, rank] ** 2)


def _back_substitute(R: Matrix, z: Vector) -> Vector:
    solution: Vector = lapack.dtrtrs(R, z)[0] if len(z) else z
    return solution
