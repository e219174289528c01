"""A model's coefficients as a table in a terminal."""

from collections.abc import Sequence

import click

from linserve.cli.display import LARGEST_TERMS, MOST_TERMS, figure, on_the_point, plain, print_table
from linserve.model import Card, Model
from linserve.model.card import Coefficient
from linserve.plain_text import printable
from linserve.report.effects import Effects
from linserve.report.figures import interval_ends, p_value
from linserve.report.relativities import MEANING, has_relativities, relativity
from linserve.report.text.precision import PrintedDigits


def print_coefficients(model: Model, whole: bool) -> None:
    """The model's sample decides each estimate's digits. Unless `whole`, a long table is cut to its largest effects."""
    card, effects = model.card, Effects(model)
    precision, slopes = PrintedDigits(effects), effects.slopes
    is_cut = len(slopes) > MOST_TERMS and not whole
    largest = [c for c in slopes[:LARGEST_TERMS] if c.estimate]
    shown = effects.intercepts + largest if is_cut else effects.coefficients
    _print_estimates(card, shown, precision)
    if is_cut:
        size = "effects (estimate times the term's standard deviation)" if effects.comparable else "estimates"
        zeros = f", of which {count:,} are 0" if (count := sum(not c.estimate for c in slopes)) else ""
        click.echo(f"These are the {len(largest)} largest {size} of {len(slopes):,}{zeros}.")
        click.echo(f"To see them all: linserve show {card.reference} --all")
    if card.target_type == "date" or any(column.type == "date" for column in card.inputs):
        click.echo("A date counts the days since 1970-01-01.")


def _print_estimates(card: Card, shown: Sequence[Coefficient], precision: PrintedDigits) -> None:
    by_class = card.family.outputs > 1
    header = ["class"] * by_class + ["term", "estimate"]
    estimates = on_the_point([plain(precision.estimate(c)) for c in shown])
    rows = [[str(c.label)] * by_class + [c.term, text] for c, text in zip(shown, estimates, strict=True)]
    if any(c.std_error is not None for c in shown):
        level = f"{100 * card.confidence:g}%"
        header += ["std error", card.family.statistic, "p-value", f"{level} low", f"{level} high"]
        for row, c in zip(rows, shown, strict=True):
            row += [figure(c.std_error), figure(c.statistic, 3), plain(p_value(c.p_value)).replace(" ", "")]
            row += ["", ""] if c.low is None or c.high is None else map(plain, interval_ends(c.low, c.high))
    if has_relativities(card):
        header.append("relativity")
        for row, text in zip(rows, on_the_point([plain(relativity(c)) for c in shown]), strict=True):
            row.append(text)
    print_table(header, rows, text_columns=1 + by_class)
    if has_relativities(card):
        click.echo(MEANING)
    if exposure := card.options.get("exposure"):
        click.echo(f"Each prediction is also multiplied by the exposure, {printable(exposure)}.")
