"""What every estimator of the coefficients' covariance gives."""

from collections.abc import Callable

from msgspec import Struct

from linserve.arrays import Matrix
from linserve.terms.notes import Note
from linserve.training.problem import Fit, Problem


class Meat(Struct, frozen=True):
    """The middle of the sandwich: with B the root of the inverse Hessian, the covariance is `B @ root.T @ root @ B.T`.

    A number stands for that multiple of the identity. The rows of `unknown` are unit directions, in the same
    coordinates, along which the rows say nothing of the variance.
    """

    root: Matrix | float
    clusters: int | None = None
    unknown: Matrix | None = None
    notes: list[Note] = []


# It takes a problem and its unpenalised fit.
Estimator = Callable[[Problem, Fit], Meat]
