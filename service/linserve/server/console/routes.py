"""The console's pages. Predictions, promotions and rollbacks go from the browser to the public API."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from flask import Blueprint, Response, request, send_from_directory

from linserve.errors import LinserveError, Malformed
from linserve.model import Card
from linserve.report import content_policy, stylesheet, summary_of
from linserve.report.wording import FILTERS
from linserve.server import access
from linserve.server.console.form import option_groups
from linserve.server.console.live_error import live_error_values
from linserve.server.console.pages import html_reply, page, render
from linserve.server.console.preview import preview
from linserve.server.console.reports import report_of
from linserve.server.console.selection import Selection, column_options
from linserve.server.console.versions import versions_values
from linserve.server.context import current
from linserve.server.http.bodies import read_body
from linserve.server.http.replies import JSON, as_response, json_reply
from linserve.server.jobs import kept_uploads
from linserve.server.jobs.routes import checked_name_in, start_training
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.uploads import receive, received
from linserve.server.models.example import example_row
from linserve.server.monitoring.drift import MIN_ROWS, PREDICTION
from linserve.server.probes import alive
from linserve.server.processes.offload import offload
from linserve.store import Reference, parse_reference
from linserve.store.promotion.gate import ARRIVAL_NOTES, held_back_reason
from linserve.store.state import State
from linserve.training.like.options import inherited_options

STATIC = Path(__file__).parent / "static"
MAX_SELECTION_BYTES = 8 << 20

blueprint = Blueprint("console", __name__, template_folder="templates")
blueprint.record_once(lambda state: state.app.jinja_env.filters.update(FILTERS, summary=summary_of))


@blueprint.get("/")
@access.public
@access.checks_models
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
    store, covers = current().store, access.caller().covers
    states = [state for name, state in store.states().items() if isinstance(state, State) and covers(name)]
    held_back = {state.name: state.versions[-1] for state in states if state.versions[-1] in state.waiting}
    return render("models.html", models=[line for line in store.models() if covers(line.name)], held_back=held_back)


@blueprint.get("/console/train")
@page
@access.checks_models
def train() -> Response:
    service, name, refusal = current(), request.args.get("name"), None
    try:
        access.require_admin()
    except LinserveError as error:
        refusal = error
    earlier = service.store.load(_shown_version(name), training_data=False) if name else None
    return render(
        "train.html",
        groups=option_groups(inherited_options(earlier) if earlier else {}),
        before=earlier and earlier.card,
        limit=service.settings.max_train_bytes,
        refusal=refusal,
    )


@blueprint.post("/console/uploads/<upload_id>/columns")
@access.checks_models
def columns(upload_id: str) -> Response:
    service = current()
    with received(partial(_receive, upload_id)) as submission:
        if any(key == "like" for key, _ in submission.fields):
            checked_name_in(submission)
        return render("columns.html", preview=offload(service.run_dir, preview, submission, service.store))


@blueprint.post("/console/uploads/<upload_id>/train")
@access.checks_models
def train_on_upload(upload_id: str) -> Response:
    """POST /train, for files that may be here already."""
    return start_training(partial(_receive, upload_id))


@blueprint.delete("/console/uploads/<upload_id>")
@access.checks_models
def forget_upload(upload_id: str) -> Response:
    kept_uploads.forget(current().run_dir, upload_id)
    return Response(status=204)


@blueprint.post("/console/selection")
@access.checks_models
def selection() -> Response:
    try:
        chosen = msgspec.json.decode(read_body(MAX_SELECTION_BYTES), type=Selection)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(f"The choice of columns cannot be read: {error}.", "malformed_json") from None
    if chosen.like:
        access.caller().check_model(chosen.like)
    earlier = current().store.load(chosen.like, training_data=False) if chosen.like else None
    return json_reply(column_options(chosen, earlier))


@blueprint.get("/console/models/<name>/live")
def live_version(name: str) -> Response:
    """For a page to find out that it is out of date."""
    return json_reply({"version": current().store.state(name).live})


@blueprint.get("/console/models/<ref>")
@page
def model(ref: str) -> Response:
    reference = _shown_version(ref)
    return _model_page(
        "report.html", ref, current().store.card(reference), report=report_of(str(reference), in_console=True)
    )


@blueprint.get("/console/models/<ref>/try")
@page
def try_it(ref: str) -> Response:
    service, reference = current(), _shown_version(ref)
    served = service.models.find(str(reference))
    form = {"example": example_row(served), "has_intervals": served.parameters.has_intervals}
    return _model_page("try.html", ref, service.store.card(reference), **form)


@blueprint.get("/console/models/<ref>/versions")
@page
def versions(ref: str) -> Response:
    store, reference = current().store, _shown_version(ref)
    asked, skipped = request.args.getlist("compare", int), request.args.get("skip", 0, int)
    state = store.state(reference.name)
    card, values = versions_values(store, state, reference.version, asked, max(skipped, 0))
    return _model_page("versions.html", ref, card, state, **values)


@blueprint.get("/console/models/<ref>/drift")
@page
def drift(ref: str) -> Response:
    service, reference = current(), _shown_version(ref)
    found = service.drift.measure(service.models.loaded(str(reference), may_block=True))
    ranked = sorted(found.indexes, key=lambda name: (name != PREDICTION, -found.indexes[name]))
    figures = {"drift": found, "ranked": ranked, "min_rows": MIN_ROWS, "window": service.settings.drift_window}
    return _model_page("drift.html", ref, service.store.card(reference), **figures)


@blueprint.get("/console/models/<ref>/performance")
@page
def live_error(ref: str) -> Response:
    reference = _shown_version(ref)
    return _model_page("live_error.html", ref, current().store.card(reference), **live_error_values(reference.name))


@blueprint.get("/console/access/<any(read, admin):need>")
@access.checks_models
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
    access.caller().check_model(reference.name)
    state = current().store.state(reference.name)
    if reference == Reference(state.name) and state.live is None:
        return Reference(state.name, state.versions[-1])
    return Reference(state.name, state.resolve(reference))


def _receive(upload_id: str, folder: Path, limit: int) -> Submission:
    return kept_uploads.with_kept(receive(folder, limit), current().run_dir, upload_id, folder)


def _model_page(template: str, ref: str, card: Card | None, state: State | None = None, /, **values: Any) -> Response:
    """The page's buttons act only while `state` holds. `card` is None for a damaged version."""
    state = state or current().store.state(parse_reference(ref).name)
    values |= {"name": state.name, "live": state.live, "held_back": card and held_back_reason(card)}
    return render(template, ref=ref, card=card, arrival_notes=ARRIVAL_NOTES, **values)
