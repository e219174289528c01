"""Cross-validation of alpha, for every method that has a path of fits."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model.card import Validation
from linserve.training.progress import Progress, Reporter

PATH_TERMS = 20
TIED = 1e-11


class AlphaPath(NamedTuple):
    """Fits at falling `alphas`, which are made only as `steps` is read.

    A step covers the next few alphas, with a column for each in two matrices: the folds' costs on their validation
    rows, and the solution on all rows. That ends in a scaled weight for each of `labels`, which `scale` divides.
    `has_settled` says from the costs so far that smaller alphas are not worth their time.
    """

    alphas: Vector
    steps: Iterable[tuple[Matrix, Matrix]]
    has_settled: Callable[[Matrix], bool]
    labels: list[str]
    scale: Vector
    deviations: Vector


def choose_alpha(path: AlphaPath, report: Reporter) -> tuple[float, Vector, Validation]:
    """The alpha with the least mean cost over the folds, the solution there, and the record for the card."""
    steps = []
    for step in path.steps:
        steps.append(step)
        costs = np.hstack([costs for costs, _ in steps])
        report(Progress("choosing alpha", costs.shape[1] / len(path.alphas)))
        if path.has_settled(costs):
            break
    solutions, best = np.hstack([solutions for _, solutions in steps]), best_of(costs)
    return float(path.alphas[best]), solutions[:, best], _record(path, costs, solutions)


def best_of(costs: Matrix) -> int:
    """The first, so the largest, of the alphas whose mean cost over the folds is the least to within rounding."""
    curve = costs.mean(axis=0)
    return int((curve <= curve.min() * (1 + TIED)).argmax())


def _record(path: AlphaPath, costs: Matrix, solutions: Matrix) -> Validation:
    estimates = solutions[len(solutions) - len(path.scale) :] / path.scale[:, None]
    sizes = np.abs(estimates).mean(axis=1) * path.deviations
    largest = np.sort(np.argsort(-sizes, kind="stable")[:PATH_TERMS])
    unit, folds = costs.max() or 1.0, len(costs)
    return Validation(
        alphas=path.alphas[: costs.shape[1]].tolist(),
        cost=costs.mean(axis=0).tolist(),
        cost_std_error=((costs / unit).std(axis=0) * unit / max(folds - 1, 1) ** 0.5).tolist(),
        path={path.labels[term]: estimates[term].tolist() for term in largest},
    )
