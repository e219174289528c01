"""Each row's probabilities, loss and the loss's derivative in the scores, which are (rows, outputs).

`classes` is None for half the squared error. Otherwise the loss is -log p(y), where y is a class's index:
two classes have one output, the log-odds of the second, and more have one output each (softmax).
"""

import numpy as np

from linserve.terms.inputs import Matrix, Vector

SIGNS = np.array([[1.0], [-1.0]])


@np.errstate(over="ignore")
def probabilities(scores: Matrix) -> Matrix:
    """(rows, classes), each accurate however small it is."""
    if scores.shape[1] == 1:
        # Each class has its own formula, because 1 - p loses a small probability's digits.
        both: Matrix = 1 / (1 + np.exp(SIGNS * scores.T))
        return both.T
    odds: Matrix = np.exp(scores - np.maximum.reduce(scores, axis=1, keepdims=True))
    odds /= np.add.reduce(odds, axis=1, keepdims=True)
    return odds


def loss_and_slope(scores: Matrix, y: Vector, classes: int | None) -> tuple[Vector, Matrix]:
    if classes is None:
        residual = scores - y[:, None]
        return np.square(residual[:, 0]) / 2, residual
    return _binary(scores[:, 0], y) if classes == 2 else _softmax(scores, y)


def _binary(score: Vector, y: Vector) -> tuple[Vector, Matrix]:
    sign = 1 - 2 * y
    against = sign * score
    excess = np.maximum(against, 0)
    loss = np.log1p(np.exp(-np.abs(against)))
    loss += excess
    against -= loss
    return loss, (sign * np.exp(against))[:, None]


def _softmax(scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
    own = np.arange(len(y)), y.astype(np.intp)
    shifted = scores - scores.max(axis=1, keepdims=True)
    slope = np.exp(shifted)
    sums = slope.sum(axis=1)
    slope /= sums[:, None]
    # Summing the other classes keeps 1 - p(y) accurate when it is tiny.
    slope[own] = 0.0
    slope[own] = -slope.sum(axis=1)
    return np.log(sums) - shifted[own], slope
