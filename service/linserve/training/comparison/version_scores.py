"""Two versions' scores for every row of one table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.errors import Invalid
from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.options.comparing import CompareOptions
from linserve.tables import CellReader, bound_to, inherited_reading, open_source
from linserve.tables.table import Source, Table
from linserve.terms.inputs import Input
from linserve.terms.names import Names, fold
from linserve.training.comparison.row_hashes import RowHasher
from linserve.training.design.reader import TargetReader
from linserve.training.design.target import Target
from linserve.training.evaluation import read_labelled

KEY_COLUMNS = ("weights", "group_by", "order_by")


class VersionScores(NamedTuple):
    """A version's view of every row. `y` is NaN where it has no usable target, and `keys` are further columns."""

    scores: Matrix
    y: Vector
    hashes: Hashes
    has_inputs: Mask
    keys: dict[str, Vector]


def score_both(a: Model, b: Model, data: Any, options: CompareOptions) -> list[VersionScores]:
    models = a, b
    markers = [marker for model in models for marker in model.card.options.get("missing_values") or ()]
    reading = inherited_reading(a.card.options | {"missing_values": markers}, options)
    with open_source(bound_to(data, a.card.inputs, a.card.target), reading) as source:
        if (inputs := _shared_inputs(a.card, b.card)) is None:
            sides = [_score(model, _read(source, model.card, model.card.inputs)) for model in models]
        else:
            table = _read(source, a.card, inputs)
            sides = [_score(model, table) for model in models]
    if len(sides[0].y) != len(sides[1].y):
        raise Invalid("The two versions find different rows in the table. Remove its blank rows.", "unreadable_file")
    return sides


def _shared_inputs(a: Card, b: Card) -> list[Input] | None:
    """The inputs of both versions, if they read every column alike, so that the table need be read only once."""
    inputs = {fold(column.name): column for column in (*a.inputs, *b.inputs)}
    roles = [(Target.of(card).input, *map(card.options.get, KEY_COLUMNS)) for card in (a, b)]
    is_alike = roles[0] == roles[1] and all(inputs[fold(column.name)] == column for column in a.inputs)
    return list(inputs.values()) if is_alike else None


def _read(source: Source, card: Card, inputs: Sequence[Input]) -> Table:
    table, _ = read_labelled(source, inputs, Target.of(card), *map(card.options.get, ("weights", "group_by")))
    if not table.rows:
        raise Invalid("The table has no rows to compare on.", "no_rows")
    return table


@np.errstate(all="ignore")
def _score(model: Model, table: Table) -> VersionScores:
    card, target = model.card, Target.of(model.card)
    inputs, targets = CellReader(table, card.inputs), TargetReader(table, target)
    hasher, names = RowHasher.of(model), Names(table.columns)
    hashed = [card.inputs.index(column) for column in hasher.inputs]
    needed = [not column.imputed for column in card.inputs]
    keys = {key: names.get(card.options.get(key) or "") for key in KEY_COLUMNS}
    parts = []
    for block in table.blocks:
        cells, y = inputs.cells(block), targets(block)
        has_inputs = ~np.isnan(cells[:, needed]).any(axis=1)
        parts.append((model.predictor.scores(cells), y, hasher(cells[:, hashed], y), has_inputs))
    scores, y, hashes, has_inputs = map(np.concatenate, zip(*parts, strict=True))
    columns = {key: np.concatenate([b.cells([name])[:, 0] for b in table.blocks]) for key, name in keys.items() if name}
    # fmax takes the other operand in place of a NaN.
    return VersionScores(
        scores, y, hashes, has_inputs, {key: np.fmax(values, -np.inf) for key, values in columns.items()}
    )
