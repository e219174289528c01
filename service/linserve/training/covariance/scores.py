"""Each row's score, the gradient of its weighted loss in the coefficients, of which a sandwich's meat is made."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np
import scipy
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Design
from linserve.solvers.losses import batch_scores
from linserve.solvers.passes import weights_of
from linserve.solvers.summary import Summary, merge, summarise
from linserve.training.problem import Fit, Problem

Result = TypeVar("Result")

PIECE_CELLS = 1 << 20


class ScoreFunction(Struct, frozen=True):
    """A fit on the columns as batches hold them. `bread` is the root of its inverse Hessian.

    Scores are summarised by QR if the fit's own rows were, which is what `precise` says.
    """

    family: Family
    intercept: Vector
    weights: Matrix
    bread: NDArray[np.float64]
    precise: bool

    @staticmethod
    def of(problem: Problem, fit: Fit) -> "ScoreFunction":
        assert fit.inverse_hessian is not None
        intercept = fit.intercept + problem.matrix.system.shift @ fit.weights
        columns, root = fit.inverse_hessian.columns, fit.inverse_hessian.root
        return ScoreFunction(problem.plan.family, intercept, fit.weights[columns], root, problem.summary.precise)

    @property
    def width(self) -> int:
        """The count of entries in a score: the intercept's and each column's, for every output."""
        return int(self.bread.shape[0] * self.bread.shape[1])

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """Few enough rows at a time for their scores to be held in full."""
        step = max(PIECE_CELLS // (self.width * self.family.outputs), self.width)
        return (batch.take(slice(start, start + step)) for start in range(0, len(batch.y), step))

    def linear_predictor(self, batch: Batch) -> Matrix:
        return batch_scores(batch, self.intercept, self.weights)

    def gradient(self, batch: Batch) -> Matrix:
        """The derivative of each row's weighted loss in its linear predictor."""
        return self.family.loss_and_gradient(self.linear_predictor(batch), batch.y)[1] * weights_of(batch)[:, None]

    def summary(self, scores: Design) -> Summary:
        """A summary that stands for the sum of the rows' outer products."""
        return summarise(Batch(scores, np.zeros(len(scores)), None, np.arange(len(scores))), self.precise)

    def meat_root(self, summaries: Iterable[Summary], correction: float) -> Matrix:
        root: Matrix = merged(summaries).root[:, 1:-1] @ self.bread.reshape(self.width, -1) * correction**0.5
        return root


def scores_from(X: Design, gradient: Matrix) -> Design:
    """Row by row, the Kronecker product of [1, X] and `gradient`."""
    rows, outputs = gradient.shape
    dense = np.empty((rows, 1 + X.dense.shape[1], outputs))
    dense[:, 0] = gradient
    np.multiply(X.dense[:, :, None], gradient[:, None], out=dense[:, 1:])
    if X.order is None:
        return Design(dense.reshape(rows, -1))
    levels = scipy.sparse.hstack([scipy.sparse.diags_array(each) @ X.sparse for each in gradient.T], format="csr")
    numeric = dense.shape[1] * outputs
    stored = np.vstack(
        [np.arange(numeric).reshape(-1, outputs), numeric + np.arange(levels.shape[1]).reshape(outputs, -1).T]
    )
    return Design(dense.reshape(rows, -1), levels, stored[np.append(0, 1 + X.order)].ravel())


def merged(summaries: Iterable[Summary]) -> Summary:
    return reduce(lambda one, other: merge([one, other]), summaries)


def over_rows(problem: Problem, fit: Fit, function: Callable[[Batch], Result]) -> Iterator[Result]:
    assert fit.inverse_hessian is not None
    return problem.batches(fit.inverse_hessian.columns).stream(function, "standard errors")


def rows_and_freedom(problem: Problem, fit: Fit) -> tuple[int, int]:
    """R's n and n - k. A singleton that was set aside would have added a row and a coefficient there."""
    assert fit.free is not None
    rows = problem.summary.rows
    return rows + len(problem.plan.set_aside or ()), rows - fit.free
