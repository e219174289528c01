"""How a delimited file is laid out: its separator, its header and the line where its rows begin."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from linserve.errors import Invalid, Malformed, TooLarge, quoted
from linserve.tables import limits
from linserve.tables.formats.header import (
    FIGURE,
    TITLE_ROWS,
    Header,
    check_not_data,
    filled,
    find_header,
    header_of,
    reach,
    title_notes,
)
from linserve.tables.sources.text import Text
from linserve.tables.typed import no_rows
from linserve.terms.notes import Note

# Where several fit equally, the earlier wins: the commas are then decimal marks or prose.
SEPARATORS = "\t;|,"
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
HEAD_BYTES = 2**18
SNIFFED_LINES = 40


class Layout(NamedTuple):
    """`span` is the cells of a line, which exceeds the header's names when lines end in separators."""

    separator: str
    header: Header
    span: int
    skipped_lines: int
    sample: Sequence[Sequence[str]]
    notes: tuple[Note, ...]


def layout_of(text: Text, separator: str | None) -> Layout:
    label = text.content.label
    lines = _first_lines(text)
    hint = re.fullmatch(r'"?sep=(.)"?[\t;,|]*\n?', lines[0], re.IGNORECASE) if lines else None
    if hint:
        lines[0] = "\n"
    separator = _checked(separator or (hint[1] if hint else _sniffed(lines)))
    records = _first_records(lines, separator, label)
    rows = [cells for _, _, cells in records]
    at = _header_row(rows)
    if at is None:
        raise no_rows(label)
    sample = [row for row in rows[at + 1 :] if any(row)]
    check_not_data(rows[at], label)
    header = header_of(rows[at][: reach(rows[at])], label)
    span = max(len(header.names), len(sample[0] if sample else rows[at]))
    limits.check_columns(label, span)
    return Layout(separator, header, span, records[at][1], sample, title_notes(label, rows[:at]))


def records_of(lines: Iterable[str], separator: str, label: str, first: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and cells. A quoted cell may hold line breaks."""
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


def long_line(label: str, line: int) -> TooLarge:
    message = f"{label} line {line} is longer than {limits.MAX_LINE_BYTES // limits.MIB} MiB. Put each row on a line."
    return TooLarge(message, "line_too_long", line=line)


def _first_lines(text: Text) -> list[str]:
    lines: list[str] = []
    size = 0
    with text.open() as stream:
        while len(lines) < limits.HEAD_ROWS and (size < HEAD_BYTES or len(lines) < 4):
            if not (line := stream.readline(limits.MAX_LINE_BYTES)):
                break
            lines.append(line)
            size += len(line)
            if len(line) == limits.MAX_LINE_BYTES:
                raise long_line(text.content.label, len(lines))
    text.utf8("".join(lines), 1)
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


def _header_row(rows: Sequence[Sequence[str]]) -> int | None:
    # Most files start with a full header, over a row of the same length.
    if len(rows) > 1 and len(rows[0]) > 2 and filled(rows[0]) == len(rows[0]) == len(rows[1]) == len(rows[-1]):
        return 0
    return find_header(rows)


def _checked(separator: str) -> str:
    separator = SEPARATOR_WORDS.get(separator.lower(), separator)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        message = f"separator cannot be {quoted(separator)}. It takes one punctuation mark, 'tab' or 'space'."
        raise Invalid(message, "invalid_option")
    return separator


def _sniffed(lines: Sequence[str]) -> str:
    # Quoted cells say nothing about the separator, and the sniffer takes quadratic time over them.
    bare = re.sub(r'"[^"]*"', "q", "".join(islice(lines, SNIFFED_LINES))).replace('"', "").replace("'", "")
    rows = [row for row in bare.split("\n") if row.strip()]
    counts = {mark: sum(mark in row for row in rows) for mark in SEPARATORS if mark in bare}
    if not counts:
        return " " if len(widths := {len(row.split()) for row in rows}) == 1 and min(widths) > 1 else ","
    if list(counts) == [","] and "," not in rows[0] and all(FIGURE.fullmatch(row.strip()[:40]) for row in rows[1:]):
        return ";"  # One column, whose commas belong to its numbers.
    marks = "".join(mark for mark, count in counts.items() if 2 * count >= max(counts.values()))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(marks)
    for titles in range(min(len(rows), TITLE_ROWS) if len(marks) > 1 else 0):
        try:
            return sniffer.sniff("\n".join(rows[titles : titles + 10]), marks).delimiter
        except csv.Error:
            continue
    return marks[0]
