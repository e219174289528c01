"""How a delimited file is laid out: its separator, its header and the line where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from linserve.errors import Malformed
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.header import Header, Row, filled, numbered, reach
from linserve.tables.formats.layout.columns import is_figure
from linserve.tables.formats.layout.head import Head, find_header, head_of, head_rows
from linserve.tables.formats.repeats import header_with_repeats
from linserve.tables.formats.separator import checked, sniffed
from linserve.tables.sources.stretches import stretches_of
from linserve.tables.sources.text import Text

HEAD_BYTES = 2**18


class Layout(NamedTuple):
    """The layout of one delimited file.

    `span` is the cells of a line, which exceeds the header's names when lines end in separators.
    """

    separator: str
    head: Head
    header: Header
    span: int
    skipped_lines: int
    sample: Sequence[Row]


def layout_of(text: Text, reading: Reading) -> Layout:
    label, given = text.content.label, reading.header if isinstance(reading.header, int) else None
    lines = _first_lines(text, head_rows(reading), given or 0)
    hint = re.fullmatch(r'"?sep=(.)"?[\t;,|]*\n?', lines[0], re.IGNORECASE) if lines else None
    if hint:
        lines[0] = "\n"
    separator = checked(reading.separator or (hint[1] if hint else sniffed(lines[(given or 1) - 1 :] or lines)))
    records = _first_records(lines, separator, label)
    numbers, rows = [line for line, _, _ in records], [cells for _, _, cells in records]
    if separator == " " and not given and any(map(filled, rows)):
        _whole_titles(rows, lines, numbers)
    at = numbers.index(given) if given in numbers else find_header(rows)
    if at and not given and len(rows[at - 1]) == 1 and len(rows[at]) == 2 and lines[numbers[at - 1] - 1][0] == '"':
        # The name of R's only column passes for a title.
        at -= all(map(is_figure, rows[at]))
    if at is not None and reading.header != "none" and rows[at + 1 :] and len(rows[at + 1]) > len(rows[at]):
        is_quoted = all(lines[number - 1].startswith('"') for number in numbers[at : at + 2])
        if _has_row_names(rows[at], rows[at + 1 :], is_quoted, separator):
            rows[at] = ["", *rows[at]]
    head = head_of(rows, numbers, reading, label)
    sample = [row for row in rows[head.body :] if any(row)]
    if head.header == "none":
        header = numbered(max(reach(row) for row in sample if len(row) == len(sample[0])), label)
    else:
        header = header_with_repeats(head.names[: reach(head.names)], label)
    span = max(len(header.names), len(sample[0] if sample else head.names))
    limits.check_columns(label, span)
    return Layout(separator, head, header, span, records[head.body - 1][1] if head.body else 0, sample)


def records_of(lines: Iterable[str], separator: str, label: str, first: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and cells. A quoted cell may hold line breaks."""
    if separator == " ":
        lines = (_spaced(line) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            after = first + reader.line_num
            yield line, after - 1, cells
            line = after
    except csv.Error:
        message = (
            f"{label} line {line} has a quote that is not closed where its cell ends, or a cell of over "
            f'{csv.field_size_limit():,} characters. Inside a quoted cell, write a quote as "".'
        )
        raise Malformed(message, "malformed_file", line=line) from None


def _spaced(line: str) -> str:
    """Tabs count as spaces, those that end a line are no cell, and R writes a quote in a cell after a backslash."""
    return line.replace("\t", " ").replace('\\"', '""').rstrip(" \n") + "\n"


def _first_lines(text: Text, most: int, header: int) -> list[str]:
    lines: list[str] = []
    size = 0
    for stretch in stretches_of(text, HEAD_BYTES // 8):
        for line in stretch.texts():
            if len(lines) == most or (size >= HEAD_BYTES and len(lines) >= header + 6):
                return lines
            lines.append(line)
            size += len(line)
    return lines


def _first_records(lines: list[str], separator: str, label: str) -> list[tuple[int, int, list[str]]]:
    records: list[tuple[int, int, list[str]]] = []
    try:
        records.extend(records_of(lines, separator, label, 1))
    except Malformed:
        # The sample may end inside a quoted cell. A true fault is met again when the rows are read.
        if not any(filled(cells) for _, _, cells in records):
            raise
    return records


def _whole_titles(rows: list[list[str]], lines: Sequence[str], numbers: Sequence[int]) -> None:
    """Where spaces separate cells, a title's words are not cells. A header may be a comment, as numpy writes it."""
    width = Counter(reach(row) for row in reversed(rows) if filled(row)).most_common(1)[0][0]
    for index, row in enumerate(rows):
        if row[:1] == ["#"] and reach(row) == width + 1:
            rows[index] = row[1:]
        elif reach(row) == width and any(map(is_figure, row)):
            return
        elif filled(row) and (reach(row) not in (width, width - 1) or row[0].endswith(",")):
            rows[index] = [lines[numbers[index] - 1].strip()]


def _has_row_names(header: Row, below: Sequence[Row], is_quoted: bool, separator: str) -> bool:
    """R's write.table starts each row with a name of its own, and gives that column no cell in the header."""
    rows = [row for row in below if filled(row) > 1]
    longer = [row for row in rows if len(row) > len(header)]
    width = reach(header)
    if len(longer) < len(rows) or not rows or max(map(reach, rows)) != width + 1:
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not all(names):
        return False
    if is_quoted or len(rows) < 3:
        return is_quoted
    is_counter = all(name.isdecimal() and len(name) < 16 for name in names)
    is_counter = is_counter and all(int(a) < int(b) for a, b in pairwise(names))
    # Between commas, a cell too many is as likely to be the decimals of the last number.
    if separator == "," and all(row[width].isdigit() for row in rows):
        return False
    return is_counter or (separator in " \t" and not any(map(is_figure, names)))
