"""What a record takes from its request beside the cells: the rows' ids, and the text of unseen levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from linserve.arrays import Matrix
from linserve.errors import LinserveError
from linserve.feedback.ids import ID_COLUMN, id_text
from linserve.model import Model
from linserve.server.codecs.call import Call, DecodedRequest
from linserve.terms.inputs import UNSEEN
from linserve.terms.levels import spelled
from linserve.terms.names import fold
from linserve.terms.notes import Note

Unseen = Mapping[str, Mapping[int, str]]


class RecordedTexts(msgspec.Struct, frozen=True, gc=False):
    """The texts that are recorded beside a request's cells.

    `ids` are those of an id column, with None for a row that has none. `unseen` is as in `AnsweredRows`.
    """

    ids: list[str | None] | None
    unseen: Unseen


NOTHING = RecordedTexts(None, {})


def as_written(
    request: DecodedRequest, call: Call, model: Model, cells: Matrix, warnings: Sequence[Note]
) -> RecordedTexts:
    values = _column(request, call, ID_COLUMN, None, len(cells)) if request.ids is None else None
    if values is None and not warnings:
        return NOTHING
    # An input that happens to be called id describes a row, and does not name it.
    is_input = any(fold(name) == ID_COLUMN for name in model.reader.names)
    unseen = {}
    for position, column in enumerate(model.card.inputs if warnings else ()):
        rows = np.flatnonzero(cells[:, position] == UNSEEN).tolist() if column.type == "category" else []
        if rows and (levels := _column(request, call, column.name, position, len(cells))):
            unseen[column.name] = {row: spelled(levels[row]).strip().encode(errors="replace").decode() for row in rows}
    return RecordedTexts(None if values is None or is_input else list(map(id_text, values)), unseen)


def of_rows(unseen: Unseen, rows: Sequence[int]) -> Unseen:
    """The texts of these rows, under their new numbers."""
    return {name: {at: texts[row] for at, row in enumerate(rows) if row in texts} for name, texts in unseen.items()}


def _column(request: DecodedRequest, call: Call, name: str, position: int | None, rows: int) -> Sequence[Any] | None:
    """A prediction never fails for recording, so a column that cannot be had, one value to a row, is left out."""
    try:
        values = request.column(call, name, position) if request.column else None
    except (LinserveError, LookupError, ValueError):
        return None
    return values if values is not None and len(values) == rows else None
