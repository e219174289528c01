"""Which columns say nothing about a new row, and so are left out unless asked for."""

import re
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.errors import quoted
from linserve.tables.table import Column
from linserve.terms.notes import Note

IDENTIFIER_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "rownames", "pk"}
IDENTIFIER_ENDINGS = ("编号", "序号", "番号", "번호")
# These also name measurements, such as NO in an air sample, so the values must look the part too.
SERIAL_WORDS = {"no", "nr", "num", "number", "nummer", "numero", "key", "code", "serial", "row", "idx", "#", "№"}
SERIAL_ROWS = 100
FEW_LEVELS = 10
# Uniqueness is judged on this many leading rows.
SAMPLE_ROWS = 100_000


def leaving_out(name: str, reason: str) -> Note:
    return Note("column_left_out", f"{quoted(name)} was left out: {reason}.", name)


def judged(column: Column, rows: int, unnamed: bool, sample: Callable[[str], Vector]) -> Column:
    """`column`, with `left_out` set if it is not usable. `sample` gives a column's leading cells."""
    reason = _reason(column, rows - column.missing, unnamed, sample)
    return column if reason is None else replace(column, left_out=leaving_out(column.name, reason))


def names_an_identifier(name: str) -> bool:
    """A second column called id goes by id_2."""
    stem = re.sub(r"_[0-9]+$", "", name)
    return _last_word(stem) in IDENTIFIER_WORDS or stem.endswith(IDENTIFIER_ENDINGS)


def _reason(column: Column, present: int, unnamed: bool, sample: Callable[[str], Vector]) -> str | None:
    if not present:
        return "it is empty"
    if unnamed:
        return "it has no name, like a row index. Name it in features to use it"
    # One value repeated among blanks, such as a column of ticks, still tells rows apart.
    ticks = column.type == "category" and column.missing and present > 1
    if (len(column.levels) == 1 or column.low == column.high) and not ticks:
        return "it has a value in only one row" if present == 1 and column.missing else "it is constant"
    if column.type == "category" and _nearly_unique(len(column.levels), present):
        return f"it is text with {len(column.levels):,} values in {present:,} rows. Name it in features to use it"
    if column.type == "number" and column.whole and _is_identifier(column, present, sample):
        return "it looks like an identifier. Name it in features to use it"
    return None


def _nearly_unique(levels: int, present: int) -> bool:
    return levels == present > 2 or (levels > FEW_LEVELS and 2 * levels > present)


def _is_identifier(column: Column, present: int, sample: Callable[[str], Vector]) -> bool:
    certain = names_an_identifier(column.name)
    if not certain:
        serial = _last_word(column.name) in SERIAL_WORDS or column.name.casefold() == "index"
        if not (serial and (present >= SERIAL_ROWS or column.high - column.low + 1 == present)):
            return False
    values = sample(column.name)
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    return distinct == len(values) or (certain and _nearly_unique(distinct, len(values)))


def words_of(name: str) -> list[str]:
    """A name's words in lower case, whether spaces, signs or capitals part them."""
    return re.findall(r"[^\W_]+|[#№]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _last_word(name: str) -> str:
    return "".join(words_of(name)[-1:])
