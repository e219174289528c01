"""What a call to /feedback holds: ids and actuals as JSON, or a table in any way that /train takes one."""

import codecs
from dataclasses import replace
from typing import Annotated, Any

from linserve.errors import Invalid
from linserve.feedback.options import FeedbackOptions
from linserve.options import fields_of
from linserve.options.declaration import about
from linserve.server.codecs.declaration import Row, Rows, Value
from linserve.server.codecs.fields import merged_fields
from linserve.server.codecs.json_bodies import decode_object
from linserve.server.codecs.options import check_keys
from linserve.server.jobs.submission import JSON_LINES, Submission
from linserve.tables import Records

EXAMPLE = '{"model": "houses", "ids": ["a17"], "actuals": [310000]}'
ARRAYS = ("ids", "actuals", "instances", "data")


class FeedbackQuery(FeedbackOptions, frozen=True, kw_only=True):
    model: Annotated[
        str | None,
        about("A model. A version, as in houses@3, scores labelled rows.", default="the default or only model"),
    ] = None


class FeedbackRequest(FeedbackQuery, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`actuals` with their `ids` or `instances`; or a table as `data`, with the target and the ids or the inputs."""

    ids: Annotated[list[str | float] | None, about("The id of each row, as it was predicted.")] = None
    actuals: Annotated[list[Value] | None, about("What each row's target turned out to be.")] = None
    instances: Annotated[Rows | None, about("The rows themselves, if they were not recorded.")] = None
    data: Annotated[list[Row] | dict[str, list[Value]] | None, about("Rows, or an object of columns.")] = None


def feedback_in(submission: Submission) -> dict[str, Any]:
    """`model`, and the arguments of `Traffic.feedback`. Text in a table's place is never taken for a path."""
    members = _json_request(submission)
    if members is None:
        arrays = {"data": replace(submission, fields=()).for_evaluating()[0]}
    else:
        check_keys(members, list(fields_of(FeedbackRequest)))
        arrays = {name: members.pop(name, None) for name in ARRAYS}
        arrays["data"] = _table(arrays["data"])
    check_keys(dict(submission.fields), list(fields_of(FeedbackQuery)))
    given = merged_fields(FeedbackQuery, submission.fields, (members or {}).items())
    if not isinstance(given.get("model"), str | None):
        raise Invalid('model must be text, such as "houses" or "houses@3".', "invalid_option")
    return given | arrays


def _json_request(submission: Submission) -> dict[str, Any] | None:
    """None when the body is itself a table, which an object of columns may be too."""
    if submission.body is None or submission.media_type.startswith("text/csv"):
        return None
    with submission.body.open("rb") as file:
        head = file.read(1 << 16).removeprefix(codecs.BOM_UTF8)
    if not head.lstrip().startswith(b"{") or JSON_LINES.match(head) or "ndjson" in submission.media_type:
        return None
    members = decode_object(submission.body.read_bytes().removeprefix(codecs.BOM_UTF8), example=EXAMPLE)
    is_columns = members and all(isinstance(value, list) for value in members.values())
    return None if is_columns and not members.keys() <= fields_of(FeedbackRequest).keys() else members


def _table(value: Any) -> Records | None:
    if not isinstance(value, list | dict | None) or (isinstance(value, list) and any(type(v) is str for v in value)):
        raise Invalid("data must be the table itself, as rows or columns: the server opens no path.", "invalid_data")
    return None if value is None else Records(value)
