"""Recording, outcomes, live error and comparisons over HTTP."""

from typing import Annotated, Any

import msgspec
from flask import Blueprint, Response
from msgspec import Meta

from linserve.errors import Invalid
from linserve.feedback.ids import checked_ids
from linserve.feedback.options import Erased, Receipt, RecordingStatus
from linserve.feedback.report import Performance
from linserve.feedback.suppression import suppressed
from linserve.feedback.traffic import Traffic
from linserve.options.declaration import about
from linserve.server import access, logs
from linserve.server.context import current
from linserve.server.feedback import tasks
from linserve.server.feedback.comparing import compare_submitted
from linserve.server.http.bodies import read_fields
from linserve.server.http.replies import JSON, json_reply, request_id
from linserve.server.jobs.uploads import received
from linserve.server.processes.offload import offload
from linserve.server.registry import changing
from linserve.store.recording import RecordingOptions
from linserve.store.references import checked_name

blueprint = Blueprint("feedback", __name__)


class RecordQuery(msgspec.Struct):
    id: Annotated[str | None, about("Only the records of this id.")] = None
    limit: Annotated[Annotated[int, Meta(ge=1, le=10_000)], about("The most records to give.")] = 100


class Erasure(msgspec.Struct):
    id: Annotated[str | None, about("The id whose records and outcomes are to go.", default="required")] = None


class RecordList(msgspec.Struct):
    model: str
    records: list[dict[str, Any]]


@blueprint.get("/models/<name>/recording")
def show_recording(name: str) -> Response:
    traffic = _traffic(name)
    return json_reply(RecordingStatus.of(name, traffic.recording))


@blueprint.put("/models/<name>/recording")
def start_recording(name: str) -> Response:
    options = read_fields(RecordingOptions)
    with changing(name, "recording_started") as logged:
        status = RecordingStatus.of(name, _traffic(name).record(options.share, options.keep_days))
        logged.update(share=status.share, keep_days=status.keep_days)
    return json_reply(status)


@blueprint.delete("/models/<name>/recording")
def stop_recording(name: str) -> Response:
    with changing(name, "recording_stopped"):
        return json_reply(RecordingStatus.of(name, _traffic(name).stop_recording()))


@blueprint.post("/feedback")
@access.feedback
@access.checks_models
def feedback() -> Response:
    service, caller = current(), access.caller()

    def choose(reference: str | None) -> str:
        return str(service.predictions.choose(reference, scope=caller.scope).identity.reference)

    with received() as submission:
        receipt: Receipt = offload(
            service.run_dir, tasks.take_feedback, service.store.location, submission, callback=choose
        )
    service.live_error.announce_change()
    logs.event("feedback_taken", model=receipt.model, token=caller.token, request_id=request_id())
    return json_reply(receipt)


@blueprint.post("/compare")
@access.admin
@access.checks_models
def compare() -> Response:
    """Its counts tell which rows were trained on, so it is for admins."""
    service = current()
    with received() as submission:
        service.recorder.wait_for_workers()
        return json_reply(
            offload(service.run_dir, compare_submitted, service.store.location, submission, access.caller())
        )


@blueprint.get("/models/<name>/performance")
def show_performance(name: str) -> Response:
    return json_reply(performance_of(name))


@blueprint.get("/models/<name>/records")
@access.admin
def list_records(name: str) -> Response:
    service, query = current(), read_fields(RecordQuery)
    arguments = (_traffic(name).name, None if query.id is None else checked_ids([query.id]), query.limit)
    with service.threads.reserved(evaluating=True):
        service.recorder.wait_for_workers()
        body = offload(service.run_dir, tasks.list_records, service.store.location, *arguments, pool="traffic")
    return Response(body, content_type=JSON, headers={"Cache-Control": "no-store"})


@blueprint.delete("/models/<name>/records")
def erase(name: str) -> Response:
    service, wanted = current(), read_fields(Erasure).id
    if wanted is None:
        raise Invalid(f"Say which id to erase, as in /models/{checked_name(name)}/records?id=a17.", "missing_option")
    with service.threads.reserved(evaluating=True), changing(name, "erased") as logged:
        service.recorder.wait_for_workers()
        erased: Erased = service.live_error.call(checked_name(name), Traffic.erase, checked_ids([wanted]))
        logged.update(records=erased.records, outcomes=erased.outcomes)
    service.live_error.announce_change()
    return json_reply(erased)


def performance_of(name: str) -> Performance:
    """A model's live error, with the rows that this server has only just predicted, as this caller may see it."""
    service = current()
    with service.threads.reserved(evaluating=True):
        service.recorder.wait_for_workers()
        report = service.live_error.performance(checked_name(name))
    return report if access.is_admin() else suppressed(report)


def _traffic(name: str) -> Traffic:
    return Traffic(checked_name(name), current().store)
