"""Results as people read them in a terminal.

`linserve --help` imports this module, which therefore imports no numpy. The modules for a card's parts do.
"""

from collections.abc import Iterable, Sequence

import click

from linserve.cli.display.notes import print_notes
from linserve.plain_text import table_lines

__all__ = ["LARGEST_TERMS", "MOST_TERMS", "figure", "on_the_point", "plain", "print_notes", "print_table"]

# A table of more than MOST_TERMS is cut to the LARGEST_TERMS.
MOST_TERMS, LARGEST_TERMS = 40, 20


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    for number, line in enumerate(table_lines(header, rows, text_columns)):
        click.secho(line, bold=number == 0 or None)


def figure(value: float | None, digits: int = 4) -> str:
    from linserve.report import figures

    return "" if value is None else plain(figures.figure(value, digits))


def plain(number: str) -> str:
    """With the keyboard's minus sign, so that a number can be pasted."""
    return number.replace("−", "-").replace("–", "")


def on_the_point(numbers: Sequence[str]) -> list[str]:
    """Numbers padded so that their decimal points line up in a right-aligned column."""
    tails = [len(number.lstrip("-,0123456789")) for number in numbers]
    longest = max(tails, default=0)
    return [number + " " * (longest - tail) for number, tail in zip(numbers, tails, strict=True)]
