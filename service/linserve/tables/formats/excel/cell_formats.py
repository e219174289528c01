"""Percentages and times in a worksheet, which only a cell's number format tells from other numbers and dates."""

import posixpath
import re
from collections import defaultdict
from decimal import Decimal
from typing import Literal
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np
import polars as pl

from linserve.arrays import Vector
from linserve.tables.convert.times import spell_time

Shown = Literal["percent", "time"]
SHOWN: tuple[Shown, ...] = ("percent", "time")
# The rows, counted from 0, of the cells that show each thing, by the column's index.
ShownRows = dict[int, dict[Shown, list[int]]]

BUILT_IN: dict[str, Shown] = dict.fromkeys(("9", "10"), "percent")
BUILT_IN |= dict.fromkeys(("18", "19", "20", "21", "45", "46", "47"), "time")
# Quoted and escaped text, padding, and colours, conditions and locales. [h] is elapsed hours, and stays.
LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|am/pm|a/p')


def shown_by(format_code: str) -> Shown | None:
    """What a number format such as 0.0% or [h]:mm shows."""
    code = LITERALS.sub("", format_code.lower()).split(";")[0]
    if "%" in code:
        return "percent"
    return "time" if re.search(r"[hs]|\[m", code) and not re.search("[dy]|mmm", code) else None


def shown_rows(archive: ZipFile, sheet: str) -> ShownRows:
    """Where a sheet has values in such formats. Its cells are looked through only if the workbook has one."""
    found: ShownRows = defaultdict(lambda: defaultdict(list))
    if not (styles := _styles(archive)):
        return found
    row = column = -1
    shown: Shown | None = None

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, shown
        name = tag.rpartition(":")[2]
        if name == "c":
            column = column_index(attributes["r"].rstrip("0123456789")) if "r" in attributes else column + 1
            shown = styles.get(attributes.get("s", "0")) if attributes.get("t", "n") == "n" else None
        elif name == "v" and shown:
            found[column][shown].append(row)
        elif name == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with archive.open(sheet_path(archive, sheet)) as part:
        parser.ParseFile(part)
    return found


def column_index(letters: str) -> int:
    """0 for A."""
    index = 0
    for letter in letters:
        index = 26 * index + ord(letter) - 64
    return index - 1


def as_shown(texts: pl.Series, numbers: Vector, seconds: Vector, rows: dict[Shown, np.ndarray]) -> pl.Series:
    """A column's `texts`, with the cells in `rows` as a CSV file would hold them, but unrounded: 25% and 09:30:00."""
    texts = texts.clone()
    if len(percents := rows["percent"][~np.isnan(numbers[rows["percent"]])]):
        # A few fractions of the same size have only lost their format, as rows added later do.
        alike = np.flatnonzero(np.abs(numbers) <= max(1, np.abs(numbers[percents]).max()))
        percents = alike if len(alike) <= 2 * len(percents) else percents
        texts.scatter(percents, list(map(_percent, numbers[percents].tolist())))
    if len(times := rows["time"][~np.isnan(seconds[rows["time"]])]):
        texts.scatter(times, list(map(spell_time, seconds[times].tolist())))
    return texts


def unmistakable(number: str) -> str:
    """A fourth decimal keeps 1.234 from passing for thousands."""
    return re.sub(r"^(-?[0-9]{1,3}\.[0-9]{3})$", r"\g<1>0", number)


def _percent(fraction: float) -> str:
    # Multiplying would make 7.000000000000001 of 0.07.
    return unmistakable(f"{Decimal(repr(fraction)).scaleb(2):f}") + "%"


def _styles(archive: ZipFile) -> dict[str, Shown]:
    """What each cell style shows, by its index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = {each.get("numFmtId", ""): shown_by(each.get("formatCode", "")) for each in root.iterfind("{*}numFmts/*")}
    formats = (style.get("numFmtId", "") for style in root.iterfind("{*}cellXfs/*"))
    return {str(index): shown for index, key in enumerate(formats) if (shown := own.get(key, BUILT_IN.get(key)))}


def sheet_path(archive: ZipFile, sheet: str) -> str:
    book, links = (ElementTree.fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels"))
    entry = {each.get("name"): each for each in book.iterfind("{*}sheets/*")}[sheet]
    link = {name.rpartition("}")[2]: value for name, value in entry.items()}["id"]
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/"))).lstrip("/")
