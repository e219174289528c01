"""Categories with few rows a level, which are left out when they would make new rows' predictions worse.

The judge is a least-squares fit of the target, or of each class's indicator, whatever the algorithm. With an exposure
it is a fit of the target per unit of exposure.
"""

import math
from collections.abc import Collection
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.errors import quoted
from linserve.model.scoring.predictor import Predictor
from linserve.solvers.least_squares import factorise
from linserve.solvers.summary import summarise
from linserve.tables.table import Table
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.notes import Note
from linserve.training.blas_threads import one_blas_thread
from linserve.training.design.designer import Designer
from linserve.training.design.layout import make_layout
from linserve.training.design.model_matrix import ModelMatrix
from linserve.training.design.rows import Rows, level_slots
from linserve.training.design.summaries import check_finite
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import FEWEST_ROWS, Plan

FEW_ROWS_A_LEVEL = 10
FEW_LEVELS = 10
# A category stays unless it multiplies the estimated squared error by more than this.
TOLERATED = 1.05
# A new row's level counts as unseen as often as it would be if this share of the rows were held out.
HELD_OUT = 0.2


def harmful_categories(
    plan: Plan, table: Table, optional: Collection[str], max_terms: int, mapper: Mapper
) -> dict[str, Note]:
    """Those of the `optional` columns to leave out, each with its reason. One input always stays."""
    if not (sparse := _sparse(plan, optional)):
        return {}
    reasons: dict[str, str] = {}
    for name in sorted(sparse, key=sparse.__getitem__, reverse=True):
        if _without(plan, reasons).encoding.width > max_terms and _without(plan, [*reasons, name]).written:
            reasons[name] = f"would take the model past {max_terms:,} terms. Name it in features and raise max_terms"
    rest = _without(plan, reasons) if reasons else plan
    if (suspects := [name for name in sparse if name not in reasons]) and rest.encoding.width <= max_terms:
        rows = Rows.join(list(mapper.map(rest.reader(table), table.blocks)))
        with one_blas_thread():
            overfitting = _overfitting(table, suspects, *_as_rates(rest, rows))
        reasons |= dict.fromkeys(overfitting, "would make predictions for new rows worse. Name it in features")
    return {
        name: Note(
            "column_left_out",
            f"{quoted(name)} was left out: its {sparse[name]:,} levels in {plan.used:,} rows {reason} to use it.",
            name,
        )
        for name, reason in reasons.items()
    }


def _sparse(plan: Plan, optional: Collection[str]) -> dict[str, int]:
    """The count of levels in each category to judge. One with few levels can do harm only in a crowd of them."""
    if plan.used < FEWEST_ROWS:
        return {}
    levels = {c.name: len(c.levels) for c in plan.inputs if len(c.levels) * FEW_ROWS_A_LEVEL > plan.used}
    is_crowd = 2 * sum(levels.values()) > plan.used
    return {name: count for name, count in levels.items() if name in optional and (is_crowd or count > FEW_LEVELS)}


def _as_rates(plan: Plan, rows: Rows) -> tuple[Plan, Rows]:
    if plan.target.exposure is None:
        return plan, rows
    exposure = rows.cells[:, plan.encoding.position[plan.target.exposure]]
    rates = replace(rows, y=rows.y / exposure, weights=exposure if rows.weights is None else rows.weights * exposure)
    return replace(plan, target=replace(plan.target, exposure=None)), rates


def _overfitting(table: Table, suspects: list[str], plan: Plan, rows: Rows) -> frozenset[str]:
    """Backward elimination, which starts with the category that does worst without the other suspects."""
    error = cache(partial(_prediction_error, plan, table, rows, suspects))
    everything, left_out = frozenset(suspects), frozenset[str]()
    if _without(plan, everything).written and error(everything) == math.inf:
        return left_out
    for name in sorted(suspects, key=lambda name: -error(everything - {name})):
        fewer = left_out | {name}
        if _without(plan, fewer).written and (
            error(left_out) == math.inf or error(left_out) > TOLERATED * error(fewer)
        ):
            left_out = fewer
    return left_out


def _without(plan: Plan, names: Collection[str]) -> Plan:
    terms = tuple(term for term in plan.written if not any(name in names for name in term.categories))
    inputs = tuple(column for column in plan.inputs if column.name not in names)
    return replace(plan, inputs=inputs, written=terms, options=replace(plan.options, intercept="fit"))


@np.errstate(all="ignore")
def _prediction_error(whole: Plan, table: Table, rows: Rows, suspects: list[str], left_out: frozenset[str]) -> float:
    """The estimated squared error on new rows; infinite when the terms leave no degrees of freedom.

    For known levels it is the leave-one-out estimate at the mean leverage, plus one standard error. For unseen levels
    it is the error at the average effect, which is large when the levels all but determine another input.
    """
    plan = _without(whole, left_out)
    rows = replace(rows, cells=rows.cells[:, [whole.encoding.position[column.name] for column in plan.inputs]])
    layout = make_layout(plan, table, rows, {})
    summary = summarise(layout.designer.batch(rows, layout.y_shift), precise=False)
    check_finite(summary, layout)
    matrix = ModelMatrix(plan, layout, summary)
    if len(matrix.slots) > 2 * len(rows):
        return math.inf
    found = factorise(matrix.system, precise=False)
    if (freedom := len(rows) - len(found.kept) - 1) < 1:
        return math.inf

    shares = np.full(len(rows), 1 / len(rows)) if rows.weights is None else rows.weights / rows.weights.sum()
    Y = plan.family.observed(rows.y)
    Y = Y - shares @ Y
    X = Designer(matrix.encoding, matrix.slots[found.kept], matrix.shift).batch(rows).X
    weights = np.zeros((len(matrix.slots), Y.shape[1]))
    weights[found.kept] = found.inverse @ (found.inverse.T @ X.transpose_dot(matrix.system.total * shares[:, None] * Y))
    predictor = Predictor(matrix.encoding, matrix.parameters(np.zeros(Y.shape[1]), weights))

    def squares(cells: Matrix) -> float:
        return float(shares @ np.square(Y - (predictor.scores(cells) - predictor.baseline)).sum(axis=1))

    error = known = squares(rows.cells) * (len(rows) / freedom) ** 2 * (1 + math.sqrt(2 / freedom))
    for at, column in enumerate(plan.inputs):
        if column.name in suspects:
            cells = rows.cells.copy()
            cells[:, at] = UNSEEN
            error += _unseen_share(column, rows.cells[:, at]) * max(squares(cells) - known, 0)
    # Errors this small are rounding, which must not decide between two perfect fits.
    return error + 1e-12 * float(shares @ np.square(Y).sum(axis=1))


def _unseen_share(column: Input, cells: Vector) -> float:
    slots = level_slots(column, cells)
    return float(np.mean(HELD_OUT ** (np.bincount(slots)[slots] - 1)))
