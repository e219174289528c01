"""Heteroskedasticity-consistent covariances (MacKinnon and White 1985), as vcovHC in R's sandwich gives them."""

from functools import partial

import numpy as np

from linserve.arrays import Matrix
from linserve.solvers.design import Batch
from linserve.solvers.passes import weights_of
from linserve.solvers.summary import Summary
from linserve.training.covariance.estimator import Meat
from linserve.training.covariance.scores import ScoreFunction, merged, over_rows, rows_and_freedom, scores_from
from linserve.training.problem import Fit, Problem

# A leverage this near to 1 is 1.
FULL_LEVERAGE = 1e-8


def hc1(problem: Problem, fit: Fit) -> Meat:
    """White's estimator, times n / (n - k)."""
    scorer, (rows, freedom) = ScoreFunction.of(problem, fit), rows_and_freedom(problem, fit)
    return Meat(scorer.meat_root(over_rows(problem, fit, partial(_plain, scorer)), rows / freedom))


def hc3(problem: Problem, fit: Fit) -> Meat:
    """Each row's score is divided by 1 - leverage, which gives the Newton step for leaving that row out.

    A row with a leverage of 1 has no such step. The coefficients that it moves get no error, and the others are as they
    would be without it.
    """
    scorer, unknown = ScoreFunction.of(problem, fit), []

    def summary_of(found: tuple[Summary, Matrix]) -> Summary:
        unknown.append(found[1])
        return found[0]

    root = scorer.meat_root(map(summary_of, over_rows(problem, fit, partial(_left_out, scorer))), 1.0)
    return Meat(root, unknown=np.vstack(unknown))


def _plain(scorer: ScoreFunction, batch: Batch) -> Summary:
    return merged(scorer.summary(scores_from(piece.X, scorer.gradient(piece))) for piece in scorer.pieces(batch))


def _left_out(scorer: ScoreFunction, batch: Batch) -> tuple[Summary, Matrix]:
    summary, unknown = None, []
    for piece in scorer.pieces(batch):
        gradient, directions = _inflated_gradient(scorer, piece)
        own = scorer.summary(scores_from(piece.X, gradient))
        summary = own if summary is None else merged([summary, own])
        unknown.append(directions)
    assert summary is not None
    return summary, np.vstack(unknown)


def _inflated_gradient(scorer: ScoreFunction, batch: Batch) -> tuple[Matrix, Matrix]:
    """The gradients over 1 - leverage, and the unit directions of the rows whose leverage is 1.

    With several outputs a row's leverage is a square matrix (Lesaffre and Albert 1989), and dividing is solving.
    """
    terms, outputs, free = scorer.bread.shape
    whitened = batch.X.dot(scorer.bread[1:].reshape(terms - 1, outputs * free)).reshape(-1, outputs, free)
    whitened += scorer.bread[0]
    gradient, weights = scorer.gradient(batch), weights_of(batch)[:, None]
    information = scorer.family.information(scorer.linear_predictor(batch), batch.y)
    if outputs > 1:
        hessians = (weights * information)[:, :, None] * (np.eye(outputs) - information[:, None])
        slack = np.eye(outputs) - hessians @ (whitened @ whitened.transpose(0, 2, 1))
        # A row that alone decides a coefficient separates its class, so a fit that exists has no leverage of 1.
        return np.asarray(np.linalg.solve(slack, gradient[:, :, None])[:, :, 0], np.float64), np.zeros((0, free))
    squares = np.vecdot(whitened, whitened)
    slack = 1 - weights * information * squares
    is_full = slack[:, 0] < FULL_LEVERAGE
    slack[is_full] = np.inf
    return gradient / slack, whitened[is_full, 0] / np.sqrt(squares[is_full])
