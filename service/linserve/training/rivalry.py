"""Score the live version on a new model's held-out rows, so that the store can tell if the new one is worse."""

import numpy as np

from linserve.errors import LinserveError
from linserve.features.names import fold
from linserve.model import Model
from linserve.model.parts import Rivalry
from linserve.model.predictor import Predictor
from linserve.solvers.losses import loss_and_slope
from linserve.tables.table import Source, Table
from linserve.training.evaluation import read_labelled, target_of
from linserve.training.measures import checked_scores
from linserve.training.rows import RowFault, RowReader, Rows, Target
from linserve.training.sampling import gather


def rivalry_of(
    live: Model | None, source: Source, table: Table, target: Target, rows: Rows, unseen: Predictor, final: Predictor
) -> Rivalry | None:
    """None when no version is live, or it predicts something else, or it cannot score these rows."""
    if live is None or live.card.version is None:
        return None
    theirs = target_of(live.card)
    if (fold(theirs.name), theirs.classes) != (fold(target.name), target.classes):
        return None
    try:
        their_rows = _as_read_by(live, source, table, rows)
        rows = rows.among(their_rows.row)
        if not len(rows):
            return None
        scores = checked_scores(unseen, rows), checked_scores(final, rows), checked_scores(live.predictor, their_rows)
    except (LinserveError, RowFault):
        return None
    weights = 1.0 if rows.weights is None else rows.weights / rows.weights.mean()
    with np.errstate(over="ignore"):
        return Rivalry(live.card.version, *(weights * loss_and_slope(s, rows.y, target.count)[0] for s in scores))


def _as_read_by(live: Model, source: Source, table: Table, rows: Rows) -> Rows:
    """The same rows in the live version's inputs, which the table at hand may not have been asked for."""
    inputs, target = live.card.inputs, target_of(live.card)
    at_hand = {(fold(column.name), column.type) for column in table.columns.values() if column.left_out is None}
    if all((fold(column.name), column.type) in at_hand for column in inputs):
        return gather(table, RowReader(table, inputs, target, None), rows.row)
    return gather(*read_labelled(source, inputs, target, None), rows.row)
