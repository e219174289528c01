"""Cards and metrics as people read them in a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from linserve.model import Card
    from linserve.terms.notes import Note

MOST_COEFFICIENTS = 200


def print_card(card: "Card") -> None:
    """The results go to standard output, and the notes to standard error."""
    state = "live" if card.live else "not live"
    penalty = f", alpha {figure(card.options['alpha'])}" if card.options.get("alpha") else ""
    click.echo(f"{card.name}@{card.version} ({state}): {card.algorithm} model of {printable(card.target)}{penalty}")
    tested = f", {card.rows.test:,} measured as test rows" if card.rows.test else ""
    if card.rows.used:
        click.echo(f"Rows: {card.rows.read:,} read, {card.rows.used:,} used{tested}")
    if card.classes:
        meaning = f" (coefficients are the log-odds of {card.classes[1]})" if len(card.classes) == 2 else ""
        click.echo(printable(f"Classes: {', '.join(map(str, card.classes))}{meaning}"))
    click.echo()
    _print_coefficients(card)
    if card.metrics.train:
        click.echo()
        print_metrics({"train": card.metrics.train, "test": card.metrics.test}, card.classes)
    print_notes(card.notes)


def print_metrics(measured: Mapping[str, Mapping[str, Any] | None], classes: Sequence[Any] | None) -> None:
    """A column for each side that was measured and, when there are two, for their difference."""
    sides = {name: side for name, side in measured.items() if side}
    names = dict.fromkeys(name for side in sides.values() for name in side if name != "confusion")
    rows = []
    for name in names:
        values = [side.get(name) for side in sides.values()]
        if len(values) == 2:
            values.append(None if values[0] is None or values[1] is None else values[1] - values[0])
        rows.append([name, *map(figure, values)])
    print_table(["metric", *sides, *(["difference"] if len(sides) == 2 else [])], rows)
    for side in sides.values():
        if classes and side.get("confusion"):
            click.echo()
            counts = ([str(label), *map(figure, row)] for label, row in zip(classes, side["confusion"], strict=True))
            print_table(["actual \\ predicted", *map(str, classes)], counts)


def print_notes(notes: Iterable["Note"]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note.message)}", err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left and the rest right. No cell is ever cut short."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (c + gap if i < text_columns else gap + c for i, (c, gap) in enumerate(zip(line, gaps, strict=True)))
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)


def figure(value: float | None, digits: int = 6) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def printable(text: str) -> str:
    """A user's text without the control characters that would drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _print_coefficients(card: "Card") -> None:
    shown = card.coefficients
    if len(shown) > MOST_COEFFICIENTS:
        shown = [c for c in shown if c.estimate][:MOST_COEFFICIENTS]
    by_class = bool(card.classes and len(card.classes) > 2)
    header = ["class"] * by_class + ["term", "estimate"]
    rows = [[str(c.label)] * by_class + [c.term, figure(c.estimate)] for c in shown]
    if any(c.std_error is not None for c in shown):
        level = f"{100 * card.options['confidence']:g}%"
        header += ["std error", "z" if card.classes else "t", "p-value", f"{level} low", f"{level} high"]
        for row, c in zip(rows, shown, strict=True):
            row += [figure(c.std_error), figure(c.statistic, 4), figure(c.p_value, 3), figure(c.low), figure(c.high)]
    print_table(header, rows, text_columns=1 + by_class)
    if hidden := len(card.coefficients) - len(shown):
        zeros = sum(not c.estimate for c in card.coefficients)
        click.echo(f"... and {hidden:,} more, of which {zeros:,} are 0. --json lists them all.")
