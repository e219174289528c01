"""Which character separates the cells of a delimited file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from linserve.errors import Invalid, quoted
from linserve.tables.formats.layout.columns import is_figure
from linserve.tables.formats.layout.head import TITLE_ROWS

# Where several fit equally, the earlier wins: the commas are then decimal marks or prose.
SEPARATORS = "\t;|,"
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
SNIFFED_LINES = 40
QUOTED = "\0"


def checked(separator: str) -> str:
    separator = SEPARATOR_WORDS.get(separator.lower(), separator)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        message = f"separator cannot be {quoted(separator)}. It takes one punctuation mark, 'tab' or 'space'."
        raise Invalid(message, "invalid_option", option="separator")
    return separator


def sniffed(lines: Sequence[str]) -> str:
    """A space stands for any run of spaces and tabs."""
    # Quoted cells say nothing about the separator, and the sniffer takes quadratic time over them.
    bare = re.sub(r'"[^"]*"', QUOTED, "".join(islice(lines, SNIFFED_LINES))).replace('"', "").replace("'", "")
    rows = [row for row in bare.split("\n") if row.strip()]
    counts = {mark: sum(mark in row for row in rows) for mark in SEPARATORS if mark in bare}
    if _is_spaced(rows, counts):
        return " "
    if not counts:
        return ","
    if list(counts) == [","] and "," not in rows[0] and all(is_figure(row.strip()) for row in rows[1:]):
        return ";"  # One column, whose commas belong to its numbers.
    marks = "".join(mark for mark, count in counts.items() if 2 * count >= max(counts.values()))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(marks)
    for titles in range(min(len(rows), TITLE_ROWS) if len(marks) > 1 else 0):
        try:
            return sniffer.sniff("\n".join(rows[titles : titles + 10]).replace(QUOTED, "q"), marks).delimiter
        except csv.Error:
            continue
    return marks[0]


def _is_spaced(rows: Sequence[str], counts: dict[str, int]) -> bool:
    """Whether white space splits the rows evenly, under a header, where no mark does."""
    if not rows or any(2 * count > len(rows) for mark, count in counts.items() if mark in ";|"):
        return False
    if counts.get(",") and not any(" " in row or "\t" in row for row in rows):
        return False
    split = [row.split() for row in rows]
    width = Counter(map(len, reversed(split))).most_common(1)[0][0]
    if width < 2:
        return False
    if not counts and all(len(words) == width for words in split):
        return True
    is_row = [len(words) == width and any(w == QUOTED or is_figure(w) for w in words) for words in split]
    if 2 * sum(is_row) <= counts.get(",", 0):
        return False
    first, last = is_row.index(True), len(rows) - is_row[::-1].index(True)
    # The header may lack a cell over R's row names. One name over two words is more likely one column.
    above = split[first - 1] if first else []
    is_headed = len(above) == width or (len(above) == width - 1 and (width > 2 or above == [QUOTED]))
    body = rows[first - (len(above) == width) : last]
    if first and not (is_headed or above[0] == "#"):
        return False
    # Decimal commas are in no header and never beside a space.
    has_commas = 2 * sum("," in row for row in body) > len(body)
    if has_commas and (not is_headed or "," in rows[first - 1] or any(re.search(r"(?<!\d),|,(?!\d)", r) for r in body)):
        return False
    even = sum(len(row.split()) == width for row in body)
    if 2 * sum("\t" in row for row in body) <= len(body):
        return 2 * even > len(body)
    is_ragged = all(len({trim(row).count("\t") for row in body}) > 1 for trim in (str, str.rstrip))
    is_aligned = any(re.search(r"[0-9.] {2,}[-0-9.]", row) for row in body)
    return even == len(body) and (is_ragged or is_aligned)
