"""The top of a table: titles, the row or two that name the columns, and rows of units or survey questions."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from linserve.errors import Invalid, listed
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.header import Row, filled, reach
from linserve.tables.formats.layout.columns import Columns, is_figure
from linserve.tables.read_options import as_inherited, names_in
from linserve.tables.typed import no_rows
from linserve.terms.names import fold
from linserve.terms.notes import Note

TITLE_ROWS = 30
# Qualtrics and data loggers put two rows under the header.
DESCRIPTION_ROWS = 4
YEAR = re.compile(r"(?:1[89]|20|21)[0-9]{2}")
# Units without a letter: 1 for a pure number, and thousands as in $000.
SCALE = re.compile(r"[\[(]?1[\])]?|\W*000\W*")
BRACKETED = re.compile(r"[\[(].*[\])]")


class Head(NamedTuple):
    """`names` may be blank, and are none if the table has no header. `body` is the index of the first row of data."""

    names: list[str]
    body: int
    header: int | Literal["none"] | None
    notes: tuple[Note, ...]


def head_rows(reading: Reading) -> int:
    """How many of a file's first rows `head_of` needs."""
    numbers = (row for row in (reading.header, as_inherited(reading).usual_header) if isinstance(row, int))
    return limits.HEAD_ROWS + max(numbers, default=0)


def head_of(rows: Sequence[Row], numbers: Sequence[int], reading: Reading, label: str) -> Head:
    """`numbers` are those of `rows` as the user counts them: lines of a text file, or rows of a sheet."""
    if (at := find_header(rows)) is None:
        raise no_rows(label)
    choice = reading.header or _as_in_training(rows, numbers, at, reading)
    if choice == "none":
        at = _first_data_row(rows)
        return Head([], at, choice, _title_notes(label, rows[:at]))
    if choice is None:
        _check_not_data(rows[at:], reading, f"{label} row {numbers[at]}")
    elif choice in numbers and filled(rows[numbers.index(choice)]):
        at = numbers.index(choice)
    else:
        message = f"header is {choice:,}, but {label} has no names in that row. Rows count from 1, blank ones too."
        raise Invalid(message, "invalid_option", option="header")
    top = at - 1 if choice is None and at and _needs_row_above(rows[at - 1], rows[at]) else at
    names = list(rows[at]) if top == at else _joined(rows[top], rows[at], lower_first=not _repeats(rows[at]))
    below = [index for index in range(at + 1, len(rows)) if filled(rows[index])]
    width = max(map(len, rows[top : at + 2]))
    columns = Columns([rows[index] for index in below], width, reading.missing_values)
    if top == at and below[1:] and _completes(rows[at], rows[below[0]], columns):
        at = below.pop(0)
        names = _joined(rows[top], rows[at], lower_first=False)
    notes = _title_notes(label, rows[:top])
    for index in below[:-1][:DESCRIPTION_ROWS]:
        if not _describes(rows[index], columns):
            break
        at, cells = index, listed([cell for cell in rows[index] if cell.strip()][:3])
        message = f"{label} row {numbers[at]} was skipped: it describes the columns, with cells such as {cells}."
        notes += (Note("description_row_skipped", message),)
    return Head(names, at + 1, choice, notes)


def find_header(rows: Sequence[Row]) -> int | None:
    """The header's index among a file's first rows, which may hold titles, details and groups of columns."""
    # Most files start with a full header, over a row of the same length.
    if len(rows) > 1 and len(rows[0]) > 2 and filled(rows[0]) == len(rows[0]) == len(rows[1]) == len(rows[-1]):
        return 0
    counts = [filled(row) for row in rows]
    if not any(counts):
        return None
    first = _first_data_row(rows)
    later = (
        index
        for index in range(first + 1, min(len(rows) - 1, TITLE_ROWS))
        if counts[index] > counts[first] or (counts[index] == counts[first] and not counts[index - 1])
        if _heads_figures(rows[index], rows[index + 1]) and not _is_table(rows[first:index])
    )
    return next(later, first)


def _first_data_row(rows: Sequence[Row]) -> int:
    """The first row that is about as full as most. Half is enough for an unnamed index and one column."""
    counts = [filled(row) for row in rows]
    sizes = sorted(filter(None, counts))
    width = sizes[len(sizes) * 3 // 4] if len(sizes) > 3 else sizes[-1]
    return next(i for i, count in enumerate(counts) if 2 * count > width or 2 * count == width <= reach(rows[i]))


def _as_in_training(
    rows: Sequence[Row], numbers: Sequence[int], found: int, reading: Reading
) -> int | Literal["none"] | None:
    """The `header` that training was given, unless this file names the model's columns in another row."""
    inherited = as_inherited(reading)
    if (usual := inherited.usual_header) is None:
        return None
    names = names_in(inherited.mentioned)
    if usual == "none":
        return usual if names.isdisjoint(map(fold, rows[found])) else None
    is_there = usual in numbers and not names.isdisjoint(map(fold, rows[numbers.index(usual)]))
    return usual if is_there else None


def _check_not_data(rows: Sequence[Row], reading: Reading, place: str) -> None:
    """Refuse a first row that fits the columns below it."""
    row = rows[0]
    columns = Columns([below for below in rows[1:] if below != row], len(row), reading.missing_values)
    cells = columns.cells(row)
    # The usual case costs no look at the sample: only words, and one of them over a figure.
    under = rows[1] if rows[1:] else ()
    if not _has_figure(cells) and any(a and is_figure(b) for a, b in zip(cells, under, strict=False)):
        return
    figures = {j: cell for j, cell in enumerate(cells) if is_figure(cell)}
    if figures and len(figures) == sum(map(bool, cells)):
        texts = list(figures.values())
        is_data = not (_is_series(texts) or (len(texts) == 1 and texts[0].isdigit()) or _unlike(figures, columns))
    elif any(cells[j] and j not in figures and cells[j] not in columns.values[j] for j in columns.figures):
        is_data = False
    else:
        over_figures = {j: cell for j, cell in figures.items() if j in columns.figures}
        fit = columns.fit(row)
        has_figures = bool(over_figures) and not (
            _is_series(list(over_figures.values())) or _unlike(over_figures, columns)
        )
        is_data = has_figures or (fit.known > 0 and bool(over_figures)) or 2 * fit.known > max(2, fit.filled)
    if is_data:
        message = (
            f"{place} looks like data, not column names: {listed([cell for cell in cells if cell][:4])}. Set header to "
            "none to call the columns column_1, column_2 and so on, or to the number of the row that names them."
        )
        raise Invalid(message, "missing_header")


def _is_series(figures: Sequence[str]) -> bool:
    """Years, or evenly spaced or steadily rising numbers such as 0, 1, 2 and wavelengths, can name columns."""
    try:
        steps = [round(b - a, 6) for a, b in pairwise(map(float, figures))]
    except ValueError:
        return len(set(figures)) == len(figures) > 2 and all(re.search(r"\d[-/:]\d", cell) for cell in figures)
    is_ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    is_even = len(set(steps)) == 1 and (len(steps) > 1 or list(figures) == ["0", "1"])
    return is_ordered and (all(map(YEAR.fullmatch, figures)) or is_even or len(steps) > 6)


def _unlike(figures: dict[int, str], columns: Columns) -> bool:
    """Whether every one of these figures is a range or a date, such as 18-29, over plain numbers."""
    return all(j in columns.amounts and re.search(r"\d\s*[-–/:+]|[<>]", cell) for j, cell in figures.items())


def _needs_row_above(upper: Row, row: Row) -> bool:
    """Whether `row` leaves columns unnamed or repeats names, under a row that settles that."""
    gaps = any(a.strip() and not b.strip() for a, b in zip(upper, row, strict=False))
    return filled(upper) > 1 and (gaps or _repeats(row)) and not _has_figure(upper[:1]) and len(upper) > 2


def _completes(row: Row, lower: Row, columns: Columns) -> bool:
    """Whether `lower` names the columns of groups in `row`, each written once before blanks or repeated."""
    named = next(j for j, cell in enumerate(row) if cell.strip())
    gaps = any(cell.strip() and not "".join(row[j : j + 1]).strip() for j, cell in enumerate(lower) if j > named)
    if not (gaps or _repeats(row)) or not columns.figures:
        return False
    years = [j for j, cell in enumerate(columns.cells(lower)) if YEAR.fullmatch(cell)]
    years = [j for j in years if not all(map(YEAR.fullmatch, columns.leading[j]))]
    fit = columns.fit(lower)
    misfits = fit.words + fit.unknown + (len(years) if years[1:] else 0)
    return misfits > 0 and fit.figures <= (len(years) if years[1:] else 0) and 2 * fit.known < misfits


def _joined(upper: Row, lower: Row, lower_first: bool) -> list[str]:
    """A column in a group takes its lower name, after the group's if that is needed to tell it from another."""
    width = max(reach(upper), reach(lower))
    above, below = ([cell.strip() for cell in (*row, *[""] * width)[:width]] for row in (upper, lower))
    groups = list(above)
    for j in range(1, width):
        groups[j] = above[j] or (groups[j - 1] if below[j] else "")
    sizes, uses = Counter(groups), Counter(map(fold, below))
    names = []
    for group, name in zip(groups, below, strict=True):
        if not name or (group and sizes[group] == 1 and not lower_first):
            names.append(group)
        else:
            names.append(f"{group} {name}".strip() if uses[fold(name)] > 1 else name)
    return names


def _describes(row: Row, columns: Columns) -> bool:
    """Whether a row holds units or questions. One stray word is a bad cell, unless it stands alone or in brackets."""
    if 2 * sum(map(is_figure, row[: columns.width])) >= filled(row[: columns.width]) or not columns.figures:
        return False
    if columns.recurs(row):
        return False
    fit = columns.fit(row)
    if fit.words == 1 and not fit.figures and not fit.known:
        (word,) = (cell for j, cell in enumerate(columns.cells(row)) if cell and j in columns.figures)
        if BRACKETED.fullmatch(word) or (fit.filled == 1 and columns.width > 1):
            return True
    scales = sum(bool(SCALE.fullmatch(cell)) for cell in columns.cells(row))
    return fit.words + fit.unknown > max(1, 2 * (max(0, fit.figures - scales) + fit.known))


def _title_notes(label: str, rows_above: Sequence[Row]) -> tuple[Note, ...]:
    count = sum(1 for row in rows_above if filled(row))
    message = f"{label}: skipped {count} {'row' if count == 1 else 'rows'} of titles above the header."
    return (Note("title_rows_skipped", message),) if count else ()


def _repeats(row: Row) -> bool:
    names = [fold(cell) for cell in row if cell.strip()]
    return len(set(names)) < len(names)


def _has_figure(row: Row) -> bool:
    return any(map(is_figure, row))


def _heads_figures(row: Row, below: Row) -> bool:
    wordy = not _has_figure(row) and {"na", "n/a", "nan", "null", "?"}.isdisjoint(map(fold, row))
    return wordy and not _repeats(row) and _has_figure(below)


def _is_table(rows: Sequence[Row]) -> bool:
    """Whether these rows are already a header over figures, and not details such as "Rows,17"."""
    body = [row for row in rows[1:] if filled(row)]
    return len(body) > 2 and all(map(_has_figure, body))
