"""The terms of a model with curves, as people read them in a terminal."""

import click

from linserve.cli.display import LARGEST_TERMS, MOST_TERMS, figure, on_the_point, print_table
from linserve.model import Model
from linserve.report.shapes import shapes_of

BAR = 16


def print_shapes(model: Model, whole: bool) -> None:
    """Each term's importance and shape. Unless `whole`, a long table is cut to its most important."""
    card, shapes = model.card, shapes_of(model)
    listed = shapes if whole or len(shapes) <= MOST_TERMS else shapes[:LARGEST_TERMS]
    largest = shapes[0].effect.importance or 1
    sizes = on_the_point([figure(shape.effect.importance, 3) for shape in listed])
    rows = [
        [shape.name, shape.words, size, ("#" * round(BAR * shape.effect.importance / largest)).ljust(BAR)]
        for shape, size in zip(listed, sizes, strict=True)
    ]
    print_table(["input", "shape", "importance", ""], rows, text_columns=2)
    reference = f"{card.name}@{card.version}"
    if len(listed) < len(shapes):
        click.echo(f"These are the {len(listed)} most important of {len(shapes):,}.")
        click.echo(f"To see them all: linserve show {reference} --all")
    scale = card.family.link.scale.format(target="prediction") if card.family.outputs == 1 else "scores"
    click.echo(f"Importance is the standard deviation of what an input adds to the {scale}.")
    click.echo(f"To see the curves: linserve report {reference}")
