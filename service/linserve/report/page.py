"""The report's text, tables and plots, put together as HTML."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from linserve.model import Card, Model
from linserve.model.card import Coefficient
from linserve.model.metric_names import INTERVAL_LEVEL
from linserve.options import Options, fields_of
from linserve.report import relativities
from linserve.report.classes import class_rows, positive_of, threshold_rows
from linserve.report.effects import Effects
from linserve.report.shapes import score_name, shapes_of
from linserve.report.style import content_policy, stylesheet
from linserve.report.text.advice import curves_advice
from linserve.report.text.equation import Equations
from linserve.report.text.precision import PrintedDigits
from linserve.report.text.sentences import sentences
from linserve.report.text.shape_sentences import shape_sentence
from linserve.report.wording import FILTERS
from linserve.store import Reference, Store

if TYPE_CHECKING:
    from jinja2 import Environment

MOST_COEFFICIENTS = 300
# The page says these elsewhere, or they concern the store and not the fit.
UNLISTED_OPTIONS = ("name", "target", "features", "algorithm", "promote", "append")


class Report(NamedTuple):
    """A rendered report.

    `body` is HTML for a page that has `stylesheet()`. `files` holds each plot as an SVG file, by name.
    """

    title: str
    summary: str
    body: str
    files: dict[str, str]

    def page(self) -> str:
        """The whole document, which loads nothing and runs no script."""
        return render("page.html", report=self, stylesheet=stylesheet(), policy=content_policy())


def open_model(store: Store, ref: str | Reference) -> Model:
    """A stored model with its sample, but without the summaries that `append` needs, which can be large."""
    model = store.load(ref, training_data=False)
    return replace(model, sample=store.sample(Reference(model.card.name, model.card.version)))


def make_report(model: Model, show_rows: bool = True) -> Report:
    """Without `show_rows`, every plot that is drawn from single rows is left out, and the page says so."""
    from linserve.report.plots import draw_plots, draw_shapes

    card, effects = model.card, Effects(model)
    plots, precision = draw_plots(effects, show_rows), PrintedDigits(effects)
    shapes = shapes_of(model)
    shape_plots = draw_shapes(effects, shapes, show_rows)
    body = render(
        "body.html",
        card=card,
        effects=effects,
        precision=precision,
        equations=None if shapes else Equations(effects, precision),
        sentences=[] if shapes else sentences(effects),
        shapes=shapes,
        shape_sentence=shape_sentence,
        score_name=score_name,
        shape_plots=shape_plots,
        advice=curves_advice(model),
        coefficients=_table_rows(effects),
        positive=positive_of(card),
        class_rows=class_rows(card.classes or [], card.metrics),
        thresholds=threshold_rows(card, effects.sample if show_rows else None),
        level=f"{INTERVAL_LEVEL:.0%}",
        relativities=relativities if relativities.has_relativities(card) else None,
        plots=plots,
        sample=effects.sample,
        show_rows=show_rows,
        options=_chosen_options(card.options),
    )
    files = {f"{plot.name}.svg": plot.file for plot in (*plots, *(plot for _, plot in shape_plots))}
    return Report(card.reference, summary_of(card), body, files)


def summary_of(card: Card) -> str:
    """A line of HTML: what kind of model, of what, and when it was made."""
    return render("summary.html", card=card)


def _table_rows(effects: Effects) -> list[Coefficient]:
    """Class by class, with the estimates that are 0 after the others."""
    place: dict[object, int] = {label: index for index, label in enumerate(effects.model.card.classes or ())}
    return sorted(effects.largest(MOST_COEFFICIENTS), key=lambda c: (place.get(c.label, 0), not c.estimate))


def _chosen_options(options: dict[str, Any]) -> dict[str, Any]:
    listed = (name for name in fields_of(Options) if name not in UNLISTED_OPTIONS)
    return {name: options[name] for name in listed if options.get(name) not in (None, [])}


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(FILTERS)
    return templates
