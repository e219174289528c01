"""Which plots suit a model, and their drawing."""

from collections.abc import Iterator, Sequence

from linserve.report.effects import Effects
from linserve.report.plots import coefficients, fitted, regression, search, shapes
from linserve.report.plots.canvas import Plot, RenderedPlot, draw
from linserve.report.shapes import TermShape


def draw_plots(effects: Effects, show_rows: bool) -> list[RenderedPlot]:
    return [draw(plot) for plot in _plots(effects, show_rows)]


def draw_shapes(effects: Effects, terms: Sequence[TermShape], show_rows: bool) -> list[tuple[TermShape, RenderedPlot]]:
    sample = effects.sample if show_rows else None
    return [(shape, draw(plot)) for shape, plot in shapes.plots(effects.model.card, terms, sample)]


def _plots(effects: Effects, show_rows: bool) -> Iterator[Plot]:
    """A plot that is not handed the sample cannot show a row."""
    model, card = effects.model, effects.model.card
    sample = effects.sample if show_rows else None
    if sample is not None:
        yield from fitted.plots(model, sample)
    if card.family.has_classes:
        # It imports SciPy, which takes as long as drawing several plots.
        from linserve.report.plots import classes

        yield from classes.plots(card, sample) if sample is not None else ()
        yield from classes.confusion(card, sample)
    elif sample is not None:
        yield from regression.plots(card, sample)
    yield from coefficients.plots(effects)
    yield from search.plots(effects)
