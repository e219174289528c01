"""Gradient descent on the objective that the exact solver would minimise."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.errors import Invalid, listed
from linserve.model.card import INTERCEPT, Epoch
from linserve.solvers.descent.descend import MAX_LOGGED_TERMS, EpochCost, Schedule, descend
from linserve.solvers.descent.surface import CentralMoments
from linserve.solvers.objective import Penalty, Scaling
from linserve.training.methods.glm import checked_batches
from linserve.training.problem import Columns, Fit, Problem
from linserve.training.progress import Progress


def descent(problem: Problem, exact: Callable[[Problem], Fit]) -> Fit:
    """The fit by gradient descent.

    Unless a penalty is given, the exact fit comes first: it chooses alpha, and finds redundancy and separation.
    """
    plan, options = problem.plan, problem.plan.options
    if isinstance(plan.alpha, float) and plan.alpha:
        base = Fit(np.zeros(0), np.zeros((0, 0)), notes=problem.constant_notes(), resolved={"alpha": plan.alpha})
    else:
        base = exact(problem)
        problem = base.problem or problem
    penalty = Penalty(base.resolved.get("alpha", 0.0), plan.l1_ratio)
    columns = problem.varying if penalty.alpha else problem.factorisation.kept
    batches, constant = (
        (problem.batches(columns), None) if plan.family.is_quadratic else checked_batches(problem, columns)
    )
    scaling = problem.scaling(problem.matrix, columns)
    shuffle = options.shuffle is not False
    initial = _initial(problem, columns, plan.family.outputs)
    found = descend(
        batches,
        scaling,
        plan.family,
        penalty,
        Schedule(
            options.learning_rate, options.epochs, options.batch_size, shuffle, initial, options.log_every, options.seed
        ),
        moments=_moments(problem, columns),
        progress=partial(_report, problem),
    )
    intercept, weights = problem.in_data_units(scaling, columns, found.theta)
    if base.problem:
        # Extreme levels keep the exact fit's scores, and their rows count in its null model.
        others = np.setdiff1d(np.arange(len(weights)), columns)
        weights[others], constant = base.weights[others], base.constant
    return replace(
        base,
        intercept=intercept,
        weights=weights,
        converged=found.converged,
        inverse_hessian=base.inverse_hessian if found.converged else None,
        constant=constant,
        interval_model=base.interval_model if found.converged else None,
        history=[_entry(problem, scaling, columns, logged) for logged in found.history],
        resolved=base.resolved | {"learning_rate": found.learning_rate, "epochs": found.epochs, "shuffle": shuffle},
    )


def _initial(problem: Problem, columns: Columns, outputs: int) -> tuple[float, ...]:
    """The starting values, which follow the stored model's coefficients, for the columns of this fit."""
    given, fitted = problem.plan.options.initial, problem.plan.fixed_intercept is None
    if not given:
        return ()
    stored = problem.stored or problem.matrix
    names = [INTERCEPT] * fitted + stored.labels
    if len(given) != len(names) * outputs:
        each = f", for each of {outputs} classes in turn" if outputs > 1 else ""
        message = f"initial has {len(given)} values, but needs {len(names) * outputs}: {listed(names)}{each}."
        raise Invalid(message, "invalid_option", option="initial")
    values = np.reshape(given, (outputs, -1)).T
    by_slot = np.zeros((stored.encoding.width, outputs))
    by_slot[stored.slots] = values[fitted:]
    return tuple(np.vstack([values[:fitted], by_slot[problem.matrix.slots[columns]]]).T.ravel().tolist())


def _moments(problem: Problem, columns: Columns) -> CentralMoments | None:
    """The second moments of the columns and the target, or None for wide data, where they outgrow the rows."""
    system = problem.matrix.system
    if len(columns) > problem.summary.rows:
        return None
    Z = np.column_stack([system.ones, system.A.columns(columns), system.b])
    return CentralMoments(system.centre[columns], Z.T @ Z / system.total)


def _entry(problem: Problem, scaling: Scaling, columns: Columns, logged: EpochCost) -> Epoch:
    if logged.theta is None or len(problem.matrix.slots) > MAX_LOGGED_TERMS:
        return Epoch(logged.epoch, logged.cost)
    table = np.vstack(problem.in_data_units(scaling, columns, logged.theta))
    return Epoch(logged.epoch, logged.cost, table[0 if problem.plan.lists_intercept else 1 :].T.ravel().tolist())


def _report(problem: Problem, logged: EpochCost) -> None:
    epochs = problem.plan.options.epochs
    detail = f"epoch {logged.epoch}: cost {logged.cost:.9g}" if problem.stored is None else ""
    problem.report(Progress("descending", logged.epoch / epochs if epochs else None, detail))
