"""The terms of a model with curves, as people read them in a terminal."""

import click

from linserve.cli.display import LARGEST_TERMS, MOST_TERMS, on_the_point, plain, print_table
from linserve.model import Model
from linserve.report.shapes import score_name, shapes_of

BAR = 16


def print_shapes(model: Model, whole: bool) -> None:
    """Each term's importance and shape. Unless `whole`, a long table is cut to its most important."""
    card, shapes = model.card, shapes_of(model)
    listed = shapes if whole or len(shapes) <= MOST_TERMS else shapes[:LARGEST_TERMS]
    sizes = on_the_point([plain(shape.importance) for shape in listed])
    rows = [
        [shape.name, shape.words, size, ("#" * round(BAR * shape.relative_importance)).ljust(BAR)]
        for shape, size in zip(listed, sizes, strict=True)
    ]
    print_table(["input", "shape", "importance", ""], rows, text_columns=2)
    if len(listed) < len(shapes):
        click.echo(f"These are the {len(listed)} most important of {len(shapes):,}.")
        click.echo(f"To see them all: linserve show {card.reference} --all")
    click.echo(f"Importance is the standard deviation of what an input adds to the {score_name(card)}.")
    click.echo(f"To see the curves: linserve report {card.reference}")
