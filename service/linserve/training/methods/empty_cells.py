"""Empty cells: with three or more classes, a level and a class that no row has together.

The class's score in that level goes to minus infinity, while the other coefficients tend to the limit that R's multinom
reports. That limit is found by putting a pseudo-observation of negligible weight in each empty cell.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Indices, Matrix, Vector
from linserve.errors import quoted
from linserve.families import Family
from linserve.solvers.design import Batch
from linserve.solvers.losses import batch_scores
from linserve.solvers.newton.separation import Separated
from linserve.solvers.passes import joined, total, weights_of
from linserve.terms.notes import Note
from linserve.training.design.batches import TableBatches
from linserve.training.design.designer import Designer
from linserve.training.methods.extreme_levels import MOST_STEPS, PRIOR_EVENTS, TOLERANCE, ExtremeLevels, level_batches
from linserve.training.problem import Fit, Problem

# A pseudo-observation's share of the total weight.
NEGLIGIBLE = 1e-9
# A change in the scores that is only rounding, and the most that a heavier pseudo-observation may move other cells.
ROUNDING, UNMOVED = 1e-6, 1e-2


def fit_with_empty_cells(extreme: ExtremeLevels, problem: Problem, method: Callable[[Problem], Fit]) -> Fit:
    """The fit at its limit. A coefficient that has no limit gets a finite value, and no standard error.

    Raises Separated if something besides the empty cells separates the classes.
    """
    levels, classes = (extreme.observed == 0).nonzero()
    shares = (extreme.observed == 0) / extreme.observed.sum(axis=1, keepdims=True)
    parts = level_batches(problem, extreme.slots).stream(partial(_pseudo_observations, shares))
    row, y, weights = map(np.concatenate, zip(*parts, strict=True))
    weights *= NEGLIGIBLE * problem.matrix.system.total
    limit = method(_augmented(problem, row, y, weights))
    if not limit.converged:
        raise Separated([])
    heavier = method(_augmented(problem, row, y, 3 * weights))

    contrasts = np.eye(shares.shape[1])[classes] - (classes == 0)[:, None]
    # For each cell, the change in the intercepts and weights that raises its score alone by 1.
    moves = _indicators(problem, extreme.slots).T[levels, :, None] * contrasts[:, None, :]
    change = _stacked(heavier) - _stacked(limit)
    if _beyond(moves, change, problem) > UNMOVED:
        raise Separated([])
    moved = _stacked(limit) + np.tensordot(_rises(extreme, problem, limit, levels, classes), moves, 1)
    note = _note(problem, extreme.slots[levels], classes)
    return replace(
        limit, intercept=moved[0], weights=moved[1:], limit=limit, warm_start=None, notes=[note, *limit.notes]
    )


def _stacked(fit: Fit) -> Matrix:
    return np.vstack([fit.intercept, fit.weights])


def _pseudo_observations(shares: Matrix, batch: Batch) -> tuple[NDArray[np.int64], Indices, Vector]:
    """The pseudo-observations' row numbers, classes and weights. A cell's is spread over the rows of its level."""
    weights = batch.X.dot(shares)
    rows, classes = weights.nonzero()
    return batch.row[rows], classes, weights[rows, classes]


def _augmented(problem: Problem, row: NDArray[np.int64], y: Indices, weights: Vector) -> Problem:
    def make_batches(designer: Designer) -> TableBatches:
        return problem.make_batches(designer).changed(partial(_with_copies, row, y, weights))

    return replace(problem, make_batches=make_batches, stored_fit=None)


def _with_copies(row: NDArray[np.int64], y: Indices, weights: Vector, batch: Batch) -> Batch:
    own = slice(row.searchsorted(batch.row[0]), row.searchsorted(batch.row[-1], "right"))
    copies = replace(batch.take(batch.row.searchsorted(row[own])), y=y[own].astype(np.float64), weights=weights[own])
    return joined([replace(batch, weights=weights_of(batch)), copies])


def _indicators(problem: Problem, slots: Indices) -> Matrix:
    """A column for each slot, with the intercept and weights whose scores are 1 in that slot's rows and else 0."""
    system, kept = problem.matrix.system, problem.factorisation.kept
    wanted = problem.matrix.root_of(problem.summary).X[:, slots]
    means = system.ones @ wanted / system.total * (system.fixed_intercept is None)
    lengths = system.lengths[kept]
    scaled = np.linalg.lstsq(system.A.columns(kept) / lengths, wanted - np.outer(system.ones, means))[0]
    found = np.zeros((1 + len(system.shift), len(slots)))
    found[1 + kept] = np.where(np.abs(scaled) > ROUNDING * np.linalg.norm(wanted, axis=0), scaled, 0) / lengths[:, None]
    intercept = means - (system.centre + system.shift) @ found[1:]
    found[0] = np.where(np.abs(intercept) > ROUNDING, intercept, 0.0)
    return found


def _beyond(moves: NDArray[np.float64], change: Matrix, problem: Problem) -> float:
    """The largest part of a change in the coefficients that `moves` do not explain, as a change in the scores."""
    system = problem.matrix.system
    standardise = np.diag(np.append(1.0, system.lengths / system.total**0.5))
    standardise[0, 1:] = system.centre + system.shift
    known, wanted = (standardise @ moves).reshape(len(moves), -1).T, (standardise @ change).ravel()
    return float(np.abs(wanted - known @ np.linalg.lstsq(known, wanted)[0]).max())


def _rises(extreme: ExtremeLevels, problem: Problem, limit: Fit, levels: Indices, classes: Indices) -> Vector:
    """How far each cell's score must rise for it to expect just under half a row, by iterative proportional fitting."""
    assert limit.constant is not None
    family, encoding, slots = problem.plan.family, problem.matrix.encoding, extreme.slots[levels]
    usual = extreme.observed.sum(axis=1)[levels] * family.mean(limit.constant[None])[0, classes]
    goal = usual * PRIOR_EVENTS / (PRIOR_EVENTS + usual)
    batches, rises = level_batches(problem, np.arange(encoding.width)), np.zeros(len(slots))
    weights, terms = problem.matrix.all_weights(limit.weights).copy(), encoding.term_of[slots]
    for _ in range(MOST_STEPS):
        before = rises.copy()
        for term in np.unique(terms):
            (expected,) = total(batches, partial(_expected_rows, limit.intercept, weights, family))
            step = np.log(goal / expected[slots, classes].clip(1e-300)) * (terms == term)
            weights[slots, classes] += step
            rises += step
        if np.abs(rises - before).max() < TOLERANCE:
            break
    return rises


def _expected_rows(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[Matrix]:
    return (batch.X.transpose_dot(family.mean(batch_scores(batch, intercept, weights))),)


def _note(problem: Problem, slots: Indices, classes: Indices) -> Note:
    encoding, target = problem.matrix.encoding, problem.plan.target
    assert target.classes is not None
    cells = [
        f"{quoted(target.classes[absent])} in {quoted(encoding.slot_labels[slot])}"
        for slot, absent in zip(slots[:5].tolist(), classes[:5].tolist(), strict=True)
    ]
    rest = f", or {len(slots) - len(cells):,} more such pairs" * (len(slots) > len(cells))
    message = (
        f"{quoted(target.name)} is never {', or '.join(cells)}{rest}, so no finite coefficient exists there. "
        "Such a level is scored so that it expects under half a row of that class, and the coefficients that this "
        "decides have no standard errors. Merge it with another, or set alpha to auto to shrink it."
    )
    return Note("separation", message, encoding.terms[encoding.term_of[slots[0]]].inputs[0])
