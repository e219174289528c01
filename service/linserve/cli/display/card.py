"""A model's card in a terminal."""

from dataclasses import replace

import click

from linserve.cli.display import figure, print_notes
from linserve.cli.display.coefficients import print_coefficients
from linserve.cli.display.metrics import print_cut, print_metrics, score
from linserve.cli.display.shapes import print_shapes
from linserve.model import Card, Model
from linserve.plain_text import printable
from linserve.report import open_model
from linserve.report.classes import positive_of
from linserve.report.effects import reference_class
from linserve.report.text.advice import curves_advice
from linserve.store import Store
from linserve.store.promotion.gate import HELD_BACK


def print_line(card: Card) -> None:
    """A model in one line. Of its notes, only the reason for holding it back is printed."""
    facts = _title(card), score(card.metrics), "" if card.converged else "not converged"
    click.echo(", ".join(filter(None, facts)))
    print_notes(note for note in card.notes if note.code == HELD_BACK)


def print_saved(card: Card, store: Store) -> None:
    """The `card` that saving gave, with the numbers and the sample of that version."""
    print_card(replace(open_model(store, card.reference), card=card))


def print_card(model: Model, whole: bool = False) -> None:
    """The results go to standard output, and the notes to standard error. `whole` cuts no table and merges no notes."""
    card = model.card
    click.echo(_title(card))
    tested = f", {card.rows.test:,} measured as test rows" if card.rows.test else ""
    if card.rows.used:
        click.echo(f"Rows: {card.rows.read:,} read, {card.rows.used:,} used{tested}")
    if card.holdout:
        click.echo(printable(f"Test rows: {card.holdout.words}"))
    if card.family.has_classes:
        click.echo(printable(f"Classes: {', '.join(map(str, card.classes or ()))} ({_meaning_of_coefficients(card)})"))
        print_cut(card)
    click.echo()
    if card.effects:
        print_shapes(model, whole)
    # With curves, intercepts alone tell a reader nothing.
    if not card.effects or len(card.coefficients) > card.family.outputs:
        click.echo("\n" * bool(card.effects), nl=False)
        print_coefficients(model, whole)
    if card.std_errors:
        click.echo(printable(f"Standard errors: {card.std_errors.words}"))
    if card.metrics.train:
        click.echo()
        print_metrics(card, card.metrics, ("train", "test"), positive_of(card))
    if card.notes:
        click.echo(err=True)
    print_notes(card.notes, merge=not whole)
    if advice := curves_advice(model):
        click.echo(f"\n{advice} Train with --curves.", err=True)


def _title(card: Card) -> str:
    state = "live" if card.live else "not live"
    penalty = f", alpha {figure(card.options['alpha'], 6)}" if card.options.get("alpha") else ""
    kind = f"{card.algorithm} model of {printable(card.target)}" + " with curves" * bool(card.effects)
    return f"{card.reference} ({state}): {kind}{penalty}"


def _meaning_of_coefficients(card: Card) -> str:
    if card.family.outputs == 1:
        numbers = "effects" if card.effects else "coefficients"
        return f"{numbers} are the {card.family.link.scale} of {(card.classes or [''])[-1]}"
    if card.effects:
        return "effects give each class a score, and the highest wins"
    if (reference := reference_class(card)) is not None:
        return f"coefficients are each class's log-odds against {reference}, the reference class"
    return "coefficients give each class a score, and the highest wins"
