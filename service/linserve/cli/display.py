"""Cards, metrics and notes as people read them in a terminal.

`linserve --help` imports this module, so whatever needs numpy is imported inside the functions.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import click

from linserve.errors import listed, quoted
from linserve.plain_text import printable, table_lines

if TYPE_CHECKING:
    from linserve.model import Model
    from linserve.model.card import Card, Coefficient, Metrics
    from linserve.store import Store
    from linserve.terms.notes import Note

# A table of more than MOST_TERMS is cut to the LARGEST_TERMS.
MOST_TERMS, LARGEST_TERMS = 40, 20
# In characters. Notes of one kind are quoted up to this length, and the rest are counted.
NOTE_LENGTH = 300


def print_line(card: "Card") -> None:
    """A model in one line. Of its notes, only the reason for holding it back is printed."""
    from linserve.store.promotion.gate import HELD_BACK

    facts = _title(card), score(card.metrics), "" if card.converged else "not converged"
    click.echo(", ".join(filter(None, facts)))
    print_notes(note for note in card.notes if note.code == HELD_BACK)


def print_card(card: "Card", store: "Store | None" = None, whole: bool = False) -> None:
    """The results go to standard output, and the notes to standard error.

    With the `store` that holds it, the model's sample decides each estimate's digits, and a long table is cut to its
    largest effects. `whole` cuts no table and merges no notes.
    """
    from linserve.cli.metrics import print_cut, print_metrics
    from linserve.report import open_model
    from linserve.report.classes import positive_of
    from linserve.report.text.advice import curves_advice

    model = None if store is None else open_model(store, f"{card.name}@{card.version}")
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
    if model and card.effects:
        from linserve.cli.shapes import print_shapes

        print_shapes(model, whole)
    # With curves, intercepts alone tell a reader nothing.
    if not (model and card.effects) or len(card.coefficients) > card.family.outputs:
        click.echo("\n" * bool(card.effects), nl=False)
        _print_coefficients(card, model, whole)
    if card.std_errors:
        click.echo(printable(f"Standard errors: {card.std_errors.words}"))
    if card.metrics.train:
        click.echo()
        print_metrics(card, card.metrics, ("train", "test"), positive_of(card))
    if card.notes:
        click.echo(err=True)
    print_notes(card.notes, merge=not whole)
    if model and (advice := curves_advice(model)):
        click.echo(f"\n{advice} Train with --curves.", err=True)


def print_notes(notes: Iterable["Note"], merge: bool = True) -> None:
    """A line for each kind of note or, without `merge`, for each note."""
    kinds: dict[object, list[Note]] = defaultdict(list)
    for number, note in enumerate(notes):
        kinds[note.code if merge else number].append(note)
    for kind in kinds.values():
        click.echo(f"Note: {printable(_merged(kind))}", err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    for number, line in enumerate(table_lines(header, rows, text_columns)):
        click.secho(line, bold=number == 0 or None)


def score(metrics: "Metrics") -> str:
    """A model's first metric, as in "test r2 0.855"."""
    from linserve.model.metric_names import measured
    from linserve.report.figures import metric_figure

    for first in measured(metrics):
        return f"{first.side} {first.metric.name} {plain(metric_figure(first.value, first.metric))}"
    return ""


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


def _title(card: "Card") -> str:
    state = "live" if card.live else "not live"
    penalty = f", alpha {figure(card.options['alpha'], 6)}" if card.options.get("alpha") else ""
    kind = f"{card.algorithm} model of {printable(card.target)}" + " with curves" * bool(card.effects)
    return f"{card.name}@{card.version} ({state}): {kind}{penalty}"


def _meaning_of_coefficients(card: "Card") -> str:
    from linserve.report.effects import reference_class

    if card.family.outputs == 1:
        numbers = "effects" if card.effects else "coefficients"
        return f"{numbers} are the {card.family.link.scale} of {(card.classes or [''])[-1]}"
    if card.effects:
        return "effects give each class a score, and the highest wins"
    if (reference := reference_class(card)) is not None:
        return f"coefficients are each class's log-odds against {reference}, the reference class"
    return "coefficients give each class a score, and the highest wins"


def _merged(notes: Sequence["Note"]) -> str:
    """Notes of one kind as one. What several say alike about their own columns is said once."""
    alike: dict[str, list[Note]] = defaultdict(list)
    for note in notes:
        alike[note.message.replace(quoted(note.column), "") if note.column else note.message].append(note)
    said: list[str] = []
    rest: list[Note] = []
    for first, *others in alike.values():
        if said and sum(map(len, said)) + len(first.message) > NOTE_LENGTH:
            rest += [first, *others]
        else:
            columns = _columns_of(other for other in others if other.column != first.column)
            said.append(first.message + (f" The same goes for {columns}." if columns else ""))
    if rest:
        about = f", about {columns}" if (columns := _columns_of(rest)) else ""
        said.append(f"There {'is' if len(rest) == 1 else 'are'} {len(rest):,} more of this kind{about}.")
    return " ".join(said)


def _columns_of(notes: Iterable["Note"]) -> str:
    return listed(dict.fromkeys(note.column for note in notes if note.column))


def _print_coefficients(card: "Card", model: "Model | None", whole: bool) -> None:
    from linserve.report.effects import Effects
    from linserve.report.text.precision import TABLE_DIGITS, PrintedDigits

    if model is None:
        _print_estimates(card, card.coefficients, lambda c: figure(c.estimate, TABLE_DIGITS))
        return
    reference = f"{card.name}@{card.version}"
    effects = Effects(model)
    precision, slopes = PrintedDigits(effects), effects.slopes
    is_cut = len(slopes) > MOST_TERMS and not whole
    largest = [c for c in slopes[:LARGEST_TERMS] if c.estimate]
    shown = effects.intercepts + largest if is_cut else effects.coefficients
    _print_estimates(card, shown, lambda c: plain(precision.estimate(c)))
    if is_cut:
        size = "effects (estimate times the term's standard deviation)" if effects.comparable else "estimates"
        zeros = f", of which {count:,} are 0" if (count := sum(not c.estimate for c in slopes)) else ""
        click.echo(f"These are the {len(largest)} largest {size} of {len(slopes):,}{zeros}.")
        click.echo(f"To see them all: linserve show {reference} --all")
    if card.target_type == "date" or any(column.type == "date" for column in card.inputs):
        click.echo("A date counts the days since 1970-01-01.")


def _print_estimates(card: "Card", shown: Sequence["Coefficient"], estimate: Callable[["Coefficient"], str]) -> None:
    from linserve.report.figures import interval_ends, p_value
    from linserve.report.relativities import MEANING, has_relativities, relativity

    by_class = card.family.outputs > 1
    header = ["class"] * by_class + ["term", "estimate"]
    estimates = on_the_point([estimate(c) for c in shown])
    rows = [[str(c.label)] * by_class + [c.term, text] for c, text in zip(shown, estimates, strict=True)]
    if any(c.std_error is not None for c in shown):
        level = f"{100 * card.options['confidence']:g}%"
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
