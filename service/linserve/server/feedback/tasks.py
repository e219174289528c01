"""The work on traffic that side processes do, because it needs polars. Stores are passed by their location."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from linserve.errors import NotFound
from linserve.feedback.batches import AnsweredRows
from linserve.feedback.options import Receipt
from linserve.feedback.traffic import Traffic
from linserve.server.feedback.submission import feedback_in
from linserve.server.jobs.submission import Submission
from linserve.store import Store

_open = cache(Store)


def write_records(location: str, name: str, generation: int, batch: Callable[[], AnsweredRows], token: str) -> None:
    from linserve.feedback.archive import Archive
    from linserve.feedback.records import write_batch

    store = _open(location)
    files = store.traffic_files(name)
    if files is None or files.recording.generation != generation:
        raise NotFound("The model has been deleted.", "unknown_model")
    write_batch(Archive(store, files), batch(), token)


def take_feedback(location: str, submission: Submission, choose: Callable[[str | None], str]) -> Receipt:
    """`choose` turns the model that the request names, if it names one, into a version."""
    given = feedback_in(submission)
    return Traffic(choose(given.pop("model", None)), _open(location)).feedback(**given)


def list_records(location: str, name: str, ids: list[str] | None, limit: int) -> bytes:
    rows = Traffic(name, _open(location)).records(ids, limit).write_json()
    return msgspec.json.encode({"model": name, "records": msgspec.Raw(rows)})


def on_traffic(location: str, name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    """`method` is one of `Traffic`'s."""
    return method(Traffic(name, _open(location)), *arguments)
