"""The console's pages. They only show: every change goes from the browser to the public API."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, request, send_from_directory

from linserve.errors import Conflict, LinserveError, NotFound
from linserve.model import Card, Model
from linserve.report import content_policy, open_model, stylesheet, summary_of
from linserve.report.wording import FILTERS
from linserve.server import access
from linserve.server.console.comparison import MOST_VERSIONS, chosen_versions, compared
from linserve.server.console.form import carried_over, option_groups
from linserve.server.console.pages import html_reply, page, render
from linserve.server.console.preview import preview
from linserve.server.console.reports import report_of
from linserve.server.context import current
from linserve.server.http.replies import JSON, as_response
from linserve.server.jobs.records import new_id
from linserve.server.jobs.uploads import Spool, receive
from linserve.server.models.example import example_row
from linserve.server.monitoring.drift import MIN_ROWS, PREDICTION
from linserve.server.probes import alive
from linserve.server.processes.offload import offload
from linserve.store import Reference, parse_reference
from linserve.store.backends.base import Unreadable
from linserve.store.state import State

STATIC = Path(__file__).parent / "static"
VERSIONS_PER_PAGE = 50

blueprint = Blueprint("console", __name__, template_folder="templates")
blueprint.record_once(lambda state: state.app.jinja_env.filters.update(FILTERS, summary=summary_of))


@blueprint.get("/")
@access.public
def home() -> Response:
    wants_page = request.accept_mimetypes.best_match((JSON, "text/html")) == "text/html"
    reply = _models() if wants_page else as_response(alive(current()))
    reply.vary.add("Accept")
    return reply


@blueprint.get("/models/<ref>/report")
def report(ref: str) -> Response:
    return html_reply(report_of(ref).page(), content_policy())


@page
def _models() -> Response:
    return render("models.html", models=current().store.models())


@blueprint.get("/console/train")
@page
def train() -> Response:
    name, refusal = request.args.get("name"), None
    try:
        access.require_admin()
    except LinserveError as error:
        refusal = error
    before = carried_over(current().store.card(_shown_version(name))) if name else None
    limit = current().settings.max_train_bytes
    return render("train.html", groups=option_groups(), before=before, limit=limit, refusal=refusal)


@blueprint.post("/console/columns")
def columns() -> Response:
    service = current()
    with service.threads.holding(evaluating=True), Spool(service.run_dir, new_id()) as spool:
        submission = receive(spool.folder, service.settings.max_train_bytes)
        return render("columns.html", preview=offload(service.run_dir, preview, submission))


@blueprint.get("/console/models/<ref>")
@page
def model(ref: str) -> Response:
    reference = _shown_version(ref)
    return _model_page("report.html", ref, current().store.card(reference), report=report_of(str(reference)))


@blueprint.get("/console/models/<ref>/try")
@page
def try_it(ref: str) -> Response:
    service, reference = current(), _shown_version(ref)
    served = service.models.find(str(reference))
    form = {"example": example_row(served), "has_intervals": served.parameters.spread is not None}
    return _model_page("try.html", ref, service.store.card(reference), **form)


@blueprint.get("/console/models/<ref>/versions")
@page
def versions(ref: str) -> Response:
    store, reference = current().store, _shown_version(ref)
    listed, state = store.versions(reference.name), store.state(reference.name)
    numbers = chosen_versions(listed, request.args.getlist("compare", int), reference.version)
    found = {number: _model_if_readable(Reference(state.name, number)) for number in {*numbers, reference.version}}
    models = [model for number in numbers if (model := found[number])]
    skipped = max(request.args.get("skip", 0, int), 0)
    return render(
        "versions.html",
        ref=ref,
        name=state.name,
        card=viewed.card if (viewed := found[reference.version]) else None,
        versions=listed[::-1][skipped : skipped + VERSIONS_PER_PAGE],
        older=skipped + VERSIONS_PER_PAGE if skipped + VERSIONS_PER_PAGE < len(listed) else None,
        live=state.live,
        previous=_rollback_target(state),
        cards=[model.card for model in models],
        sections=compared(models),
        most=MOST_VERSIONS,
    )


@blueprint.get("/console/models/<ref>/drift")
@page
def drift(ref: str) -> Response:
    service, reference = current(), _shown_version(ref)
    found = service.drift.measure(service.models.loaded(str(reference), may_block=True))
    ranked = sorted(found.indexes, key=lambda name: (name != PREDICTION, -found.indexes[name]))
    figures = {"drift": found, "ranked": ranked, "min_rows": MIN_ROWS, "window": service.settings.drift_window}
    return _model_page("drift.html", ref, service.store.card(reference), **figures)


@blueprint.get("/console/access/<any(read, admin):need>")
def check_token(need: str) -> Response:
    """Whether a token will do, before the page keeps it. The guard has checked for read access."""
    if need == "admin":
        access.require_admin()
    return Response(status=204)


@blueprint.get("/console/page.css")
@access.public
def shared_style() -> Response:
    reply = Response(stylesheet(), mimetype="text/css", headers={"Cache-Control": "no-cache"})
    reply.add_etag()
    reply.make_conditional(request)
    return reply


@blueprint.get("/console/static/<name>")
@access.public
def asset(name: str) -> Response:
    return send_from_directory(STATIC, name)


def _shown_version(ref: str) -> Reference:
    """The version that a page is about. A bare name with nothing live means its newest, so that it can be promoted."""
    reference = parse_reference(ref)
    state = current().store.state(reference.name)
    if reference == Reference(state.name) and state.live is None:
        return Reference(state.name, state.versions[-1])
    return Reference(state.name, state.resolve(reference))


def _model_if_readable(reference: Reference) -> Model | None:
    """The page of versions is the way out of a damaged one, so it must open without that model."""
    with suppress(Unreadable):
        model = open_model(current().store, reference)
        # What intervals need grows with the square of the terms, and a comparison has no use for it.
        return replace(model, parameters=replace(model.parameters, spread=None))
    return None


def _rollback_target(state: State) -> int | None:
    with suppress(Conflict, NotFound):
        return state.after_rollback(None).live
    return None


def _model_page(template: str, ref: str, card: Card, **values: Any) -> Response:
    return render(template, ref=ref, name=card.name, card=card, **values)
