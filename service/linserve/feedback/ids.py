"""Row ids. An id is text, so 7, 7.0 and "7" are one id, while "007" is another."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
from xxhash import xxh3_64_intdigest

from linserve.errors import Invalid
from linserve.model.reading.values import described
from linserve.terms.levels import spelled

LONGEST_ID = 256
ID_COLUMN = "id"
ID_RULE = f"a number, or a text of 1 to {LONGEST_ID} printable characters"
# Any other choice that is made by id, with another seed, is independent of this one.
SAMPLING_SEED = 1


def id_text(value: object) -> str | None:
    """The id that a value gives, or None if it gives none."""
    if isinstance(value, str):
        text = value.strip()
    elif type(value) is int or (isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))):
        text = spelled(value)
    elif isinstance(value, Decimal) and value.is_finite():
        text = str(int(value)) if value == int(value) else spelled(float(value))
    elif isinstance(value, UUID):
        text = str(value)
    else:
        return None
    if text.endswith(".0") and text.isascii() and text[:-2].removeprefix("-").isdigit():
        text = text[:-2]
    return text if 0 < len(text) <= LONGEST_ID and text.isprintable() else None


def described_id(value: object) -> str:
    """A value that is no id, as a message names it. A date would otherwise look like a text."""
    return f"the date {value}" if isinstance(value, date) else described(value)


def checked_ids(values: Any) -> list[str]:
    if not isinstance(values, list | tuple):
        raise Invalid(f"ids is {described(values)}, but it must be an array with an id for each row.", "invalid_ids")
    ids: list[Any] = list(map(id_text, values))
    if None in ids:
        row = ids.index(None)
        message = f"Row {row}: the id is {described_id(values[row])}, but it must be {ID_RULE}."
        raise Invalid(message, "invalid_ids", row)
    return ids


def sampled(ids: Sequence[str], share: float, seed: int = SAMPLING_SEED) -> list[int]:
    """The positions of the ids in a share of all ids, which is the same on every server."""
    limit = share * 2**64
    return [row for row, text in enumerate(ids) if xxh3_64_intdigest(text.encode(), seed) < limit]
