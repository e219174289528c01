"""Extreme levels: those whose own best score is infinite, as when every count is 0 or a class never occurs.

As such a level's coefficient goes to infinity, its rows stop mattering to the other coefficients. So those have a
limit, which R's glm reports, and it is the fit without these rows.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.errors import Invalid, listed, quoted
from linserve.families import Family
from linserve.solvers.design import Batch
from linserve.solvers.losses import batch_scores
from linserve.solvers.newton.fit import fit_null_model
from linserve.solvers.passes import only_rows, total, weights_of
from linserve.solvers.summary import Summary, merge, summarise
from linserve.terms.encoding import Encoding
from linserve.terms.notes import Note
from linserve.training.design.batches import TableBatches
from linserve.training.design.designer import Designer
from linserve.training.problem import Fit, Problem

# Jeffreys's prior adds half an event to a count.
PRIOR_EVENTS = 0.5
MOST_STEPS, TOLERANCE = 50, 1e-3


class ExtremeLevels(NamedTuple):
    """For each of `slots`, `sides` is the way that its score would go, -1 or 1, and `observed` its targets' sums."""

    slots: Indices
    sides: Vector
    observed: Matrix


def level_mask(encoding: Encoding) -> Mask:
    """For each slot, whether it is a level or a combination of levels."""
    return np.array([term.bases == term.parts for term in encoding.terms])[encoding.term_of]


def extreme_levels(problem: Problem) -> ExtremeLevels:
    family, slots = problem.plan.family, level_mask(problem.matrix.encoding).nonzero()[0]
    if not len(slots):
        return ExtremeLevels(slots, np.zeros(0), np.zeros((0, family.outputs)))
    rows, observed = total(level_batches(problem, slots), partial(_level_sums, family))
    scores = family.start(observed / rows)
    is_extreme = (rows[:, 0] > 0) & ~np.isfinite(scores).all(axis=1)
    return ExtremeLevels(slots[is_extreme], np.sign(scores[is_extreme, 0]), observed[is_extreme])


def fit_without(extreme: ExtremeLevels, problem: Problem, method: Callable[[Problem], Fit]) -> Fit:
    """The fit to the other rows. An extreme level gets no standard error, and a finite score beyond the average one."""
    numbers = np.sort(np.concatenate(list(level_batches(problem, extreme.slots).stream(_rows_in_any))))

    def make_batches(designer: Designer) -> TableBatches:
        return problem.make_batches(designer).changed(partial(_without_rows, numbers))

    summarised = partial(_summary, problem.layout.y_shift, problem.summary.precise)
    parts = filter(None, make_batches(problem.layout.designer).stream(summarised))
    if (first := next(parts, None)) is None:
        raise Invalid("Every row is in an extreme level.", "separation")
    summary = replace(reduce(lambda one, other: merge([one, other]), parts, first), rows=problem.summary.rows)
    rest = replace(problem, summary=summary, make_batches=make_batches)
    rest = replace(rest, spent=len(problem.factorisation.kept) - len(rest.factorisation.kept))
    fit = method(rest)
    family = fit.family or problem.plan.family
    shifts, slots = _shifts(extreme, problem, rest, fit), rest.matrix.slots
    # An extreme combination of levels keeps its place on the card, so its shift becomes its estimate.
    weights, shifts[slots] = fit.weights + shifts[slots], 0.0
    redundant = {at: by for at, by in rest.factorisation.redundant.items() if slots[at] not in extreme.slots}
    notes = [*rest.redundancy_notes(redundant), *(note for note in fit.notes if note.code != "redundant_term")]
    return replace(
        fit,
        problem=rest,
        weights=weights,
        # The null model has no levels, so every row counts in it.
        constant=fit_null_model(
            level_batches(problem, extreme.slots), family, problem.plan.target.exposure is not None
        ),
        level_shifts=shifts,
        notes=[_note(extreme, problem, len(numbers)), *notes],
    )


def level_batches(problem: Problem, slots: Indices) -> TableBatches:
    plan, encoding = problem.plan, problem.matrix.encoding
    return problem.make_batches(
        Designer(encoding, slots, np.zeros(encoding.width), plan.stand_ins, plan.target.exposure)
    )


def _level_sums(family: Family, batch: Batch) -> tuple[Matrix, Matrix]:
    return batch.X.transpose_dot(np.ones((len(batch.y), 1))), batch.X.transpose_dot(family.observed(batch.y))


def _rows_in_any(batch: Batch) -> NDArray[np.int64]:
    return batch.row[batch.X.dot(np.ones(batch.X.width)) > 0]


def _without_rows(numbers: NDArray[np.int64], batch: Batch) -> Batch:
    return only_rows(batch, numbers.take(numbers.searchsorted(batch.row), mode="clip") != batch.row)


def _summary(y_shift: float, precise: bool, batch: Batch) -> Summary | None:
    kept = batch.take(np.flatnonzero(weights_of(batch)))
    return summarise(replace(kept, y=kept.y - y_shift), precise) if len(kept.y) else None


def _shifts(extreme: ExtremeLevels, problem: Problem, rest: Problem, fit: Fit) -> Matrix:
    """How far each slot's score moves from the average effect, at which its rows would have had E events.

    An event is what the level lacks: a count, or a row of the other class. The rows' total error is multiplied by
    0.5 / (0.5 + E), which leaves them just under half an event in all.
    """
    encoding, family = problem.matrix.encoding, fit.family or problem.plan.family
    batches, weights = level_batches(problem, np.arange(encoding.width)), rest.matrix.all_weights(fit.weights)
    shifts, terms = np.zeros(weights.shape), encoding.term_of[extreme.slots]
    dispersion = fit.dispersion if fit.dispersion > 0 else 1.0

    def totals(slots: Indices) -> Matrix:
        return np.array(total(batches, partial(_events_and_errors, fit.intercept, weights + shifts, family)))[:, slots]

    # Term by term, since a level that has been moved leaves little to do for its combinations with others.
    for term in np.unique(terms):
        slots, sides = extreme.slots[terms == term], extreme.sides[terms == term]
        events, errors = totals(slots)
        step = np.log1p(events / dispersion / PRIOR_EVENTS)
        goal = errors * np.exp(-step)
        # Under a log link the first step is exact. Under a logit each falls short, so none overshoots.
        for _ in range(MOST_STEPS):
            shifts[slots, 0] += sides * step
            step = np.log(np.divide(totals(slots)[1], goal, out=np.ones(len(slots)), where=goal > 0).clip(1))
            if step.max() < TOLERANCE:
                break
    return shifts


def _events_and_errors(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[Vector, Vector]:
    """Each slot's absolute gradient, which at an extreme level is its expected events, and its absolute error."""
    scores, row_weights = batch_scores(batch, intercept, weights), weights_of(batch)
    events, errors = family.loss_and_gradient(scores, batch.y)[1][:, 0], family.mean(scores)[:, 0] - batch.y
    return batch.X.transpose_dot(row_weights * np.abs(events)), batch.X.transpose_dot(row_weights * np.abs(errors))


def _note(extreme: ExtremeLevels, problem: Problem, rows: int) -> Note:
    encoding, names = (
        problem.matrix.encoding,
        [quoted(label) for label in problem.plan.target.classes or ()] or ["0", "1"],
    )
    values = " or ".join(names[side] for side in np.unique(extreme.sides > 0).astype(int).tolist())
    labels = listed([encoding.slot_labels[slot] for slot in extreme.slots])
    message = (
        f"{quoted(problem.plan.target.name)} is {values} in every row of {labels}, so no finite coefficient exists "
        f"there. The other coefficients are those of the fit without these {rows:,} rows. Such a level is scored so "
        "that its rows expect under half an exception. Merge it with another, or set alpha to auto to shrink it."
    )
    return Note("separation", message, encoding.terms[encoding.term_of[extreme.slots[0]]].inputs[0])
