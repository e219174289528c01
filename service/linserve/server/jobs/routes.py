"""POST /train and /evaluate, GET /jobs, and GET and DELETE /jobs/ID."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from flask import Blueprint, Response, request
from msgspec.structs import replace

from linserve.errors import Conflict, LinserveError
from linserve.model import Model
from linserve.options import EvaluateOptions, Options, parse_fields
from linserve.options.declaration import about
from linserve.server import logs
from linserve.server.access import caller, checks_models, is_admin, reads
from linserve.server.context import current
from linserve.server.http.replies import json_reply, request_id
from linserve.server.jobs.records import ID, JobRecord, JobRecords, ListedJob, new_id, no_such_job
from linserve.server.jobs.submission import Submission, gather
from linserve.server.jobs.upload_folders import UploadFolder
from linserve.server.jobs.uploads import receive, received
from linserve.server.processes.offload import offload

ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
# System calls overflow on waits of about a month.
LONGEST_WAIT = 7 * 86400
REMOTE_CANCEL_WAIT = 2
MOST_LISTED = 100
WITHHELD = "The job failed. The reason may quote training data, so it is shown only to an admin."

blueprint = Blueprint("jobs", __name__)


class JobListing(msgspec.Struct):
    ended: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=MOST_LISTED)],
        about("How many jobs that have ended to list, the latest first."),
    ] = 10


class JobList(msgspec.Struct):
    """The unfinished jobs in the order that they came, and then those that have ended, the latest first."""

    jobs: list[ListedJob]


@blueprint.post("/train")
@checks_models
def train() -> Response:
    return start_training(receive)


def start_training(receiver: Callable[[Path, int], Submission]) -> Response:
    """Answer the current request with a card or a job. `receiver` puts its tables into a folder, as `receive` does."""
    service = current()
    parse_fields(Options, gather(request.args.items(multi=True)))
    patience = 0 if ASYNC.search(request.headers.get("Prefer", "")) else min(service.settings.train_wait, LONGEST_WAIT)
    with service.threads.reserved(), UploadFolder(service.run_dir, new_id()) as upload:
        # Asked first, so that nobody uploads a gigabyte only to be turned away.
        _ask("check_room")
        JobRecords(service.store).check_store()
        submission = receiver(upload.folder, service.settings.max_train_bytes)
        name = checked_name_in(submission)
        with service.threads.waiting(patience) as wait:
            job: JobRecord = _ask("submit", submission, upload.folder, wait, name, caller().token, wait=wait)
        upload.handed_over = True
    if job.model is not None:
        return _located(job.model, 201, f"/models/{job.model['name']}@{job.model['version']}")
    return _located(job, 202, f"/jobs/{job.id}")


@blueprint.post("/evaluate")
@reads
@checks_models
def evaluate() -> Response:
    service = current()
    parse_fields(EvaluateOptions, gather(field for field in request.args.items(multi=True) if field[0] != "model"))
    with received() as submission:
        reference = submission.model() if submission.is_light else offload(service.run_dir, submission.model)
        model = service.predictions.choose(reference, scope=caller().scope).model
        return json_reply(offload(service.run_dir, _evaluate, model, submission))


@blueprint.get("/jobs")
@checks_models
def list_jobs() -> Response:
    count = parse_fields(JobListing, request.args).ended
    # This server's own jobs are asked for first: one that it lets go of meanwhile is in the store by then.
    own: list[JobRecord] = _ask("jobs")
    stored = JobRecords(current().store).recent(count if caller().scope is None else MOST_LISTED)
    jobs = sorted(filter(_is_covered, {job.id: job for job in (*stored, *own)}.values()), key=lambda job: job.created)
    unfinished, ended = [job for job in jobs if not job.has_ended], [job for job in reversed(jobs) if job.has_ended]
    return json_reply(JobList([ListedJob.of(_for_caller(job)) for job in (*unfinished, *ended[:count])]))


@blueprint.get("/jobs/<job_id>")
@checks_models
def show_job(job_id: str) -> Response:
    return json_reply(_for_caller(_find(job_id)))


@blueprint.delete("/jobs/<job_id>")
@checks_models
def cancel_job(job_id: str) -> Response:
    job = _find(job_id)
    if not job.has_ended:
        with current().threads.reserved():
            logs.event("job_cancelling", job=job_id, model=job.name, token=caller().token, request_id=request_id())
            job = _ask("cancel", job_id) or _cancel_elsewhere(job_id)
    if not job.has_ended:
        return _located(job, 202, f"/jobs/{job.id}")
    if job.status != "cancelled":
        way_out = " To undo it, roll the model back or delete its version." if job.model else ""
        raise Conflict(f"Job {job.id} has already {job.status}, so it cannot be cancelled.{way_out}", "job_ended")
    return json_reply(job)


def _evaluate(model: Model, submission: Submission) -> Any:
    """Runs in a side process. The result is plain data, so that the worker needs no training module to read it."""
    from linserve.training import evaluate_model

    return msgspec.to_builtins(evaluate_model(model, *submission.for_evaluating()))


def checked_name_in(submission: Submission) -> str | None:
    """The name of the model to train, once the caller's token is known to cover every model that is named.

    A large JSON body is left to the trainer if the token covers them all, and then the name is None.
    """
    if not submission.is_light and caller().scope is None:
        return None
    name, like = _models_in(submission) if submission.is_light else offload(current().run_dir, _models_in, submission)
    for reference in filter(None, (name, like)):
        caller().check_model(reference)
    return name


def _models_in(submission: Submission) -> tuple[str, str | None]:
    options = submission.for_training()[1]
    return options.name, options.like


def _is_covered(job: JobRecord) -> bool:
    return caller().covers(ListedJob.of(job).name)


def _for_caller(job: JobRecord) -> JobRecord:
    if job.error is None:
        return job
    error = LinserveError(job.error["error"] if is_admin() else WITHHELD, job.error["code"])
    return replace(job, error=(job.error if is_admin() else {}) | caller().redacted(error).to_dict())


def _find(job_id: str) -> JobRecord:
    job = ID.fullmatch(job_id) and (_ask("status", job_id) or JobRecords(current().store).read(job_id))
    if not job or not _is_covered(job):
        raise no_such_job(job_id)
    return job


def _cancel_elsewhere(job_id: str) -> JobRecord:
    """Write a cancellation to the store for the replica that has the job, and wait briefly for it to act."""
    JobRecords(current().store).ask_to_cancel(job_id)
    deadline = time.monotonic() + REMOTE_CANCEL_WAIT
    while not (job := _find(job_id)).has_ended and time.monotonic() < deadline:
        time.sleep(0.1)
    return job


def _ask(method: str, *args: object, wait: float = 0) -> Any:
    return current().supervisor.ask(method, *args, wait=wait)


def _located(value: object, status: int, path: str) -> Response:
    reply = json_reply(value, status)
    reply.headers["Location"] = request.script_root + path
    return reply
