"""What a call to /train or /evaluate asks for, whichever form its body took.

The library opens any string it is given as a path. So a table leaves this module only as an `Upload`,
`Records` or `Arrays`, and text sent in a table's place is refused.
"""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from linserve.errors import Invalid, Malformed, quoted
from linserve.options import EvaluateOptions, Options, fields_of, parse_fields, parse_options
from linserve.server.codecs.fields import merged_fields
from linserve.server.codecs.json_bodies import json_faults
from linserve.tables import Arrays, Records, Upload

TABLES = ("data", "test_data")
ARRAYS = ("X", "y")
# JSON up to this size takes a worker about a millisecond, so its faults need not wait in the queue.
SMALL_JSON = 256 << 10
HEAD_BYTES = 4096
ROWS = re.compile(rb"\{|\[\s*[\[{]")
JSON_LINES = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")
NULL = msgspec.Raw(b"null")
JSON_ADVICE = "Write a missing number as null, and send a file with curl --data-binary, not -d."
HOW_TO_SEND = (
    "Send the file as the body (curl --data-binary @houses.csv), as a form's file (curl -F data=@houses.csv), "
    'or as JSON rows under "data".'
)


@dataclass(frozen=True)
class Submission:
    """`fields` come from the query and the form. Either `body` is the whole body, or `files` are a form's."""

    fields: Sequence[tuple[str, str]]
    files: Sequence[tuple[str, Upload]] = ()
    body: Path | None = None
    media_type: str = ""

    @property
    def is_light(self) -> bool:
        """Whether a serving worker can afford to look inside."""
        return self.body is None or self.body.stat().st_size <= SMALL_JSON or not _head(self.body).startswith(b"{")

    def for_training(self) -> tuple[Any, Options]:
        given = self.given(may_be_empty=any(key == "from_feedback" for key, _ in self.fields))
        data = take_table(given, is_optional=bool(given.get("from_feedback")))
        options = parse_options(given | {"test_data": _table("test_data", given.get("test_data"))})
        if (
            options.target is None
            and data is not None
            and not (options.append or options.like or isinstance(data, Arrays))
        ):
            raise Invalid("Name the column to predict in target, as in /train?target=price.", "missing_target")
        if data is None and not options.from_feedback:
            raise _no_data()
        return data, options

    def for_evaluating(self) -> tuple[Any, EvaluateOptions]:
        given = self.given()
        given.pop("model", None)
        return take_table(given), parse_fields(EvaluateOptions, given)

    def model(self) -> str | None:
        """The reference of the model to evaluate."""
        reference = self.given().get("model")
        if not isinstance(reference, str | None):
            raise Invalid('model must be text, such as "houses" or "houses@3".', "invalid_option")
        return reference or None

    def given(self, may_be_empty: bool = False) -> dict[str, Any]:
        """Every field by name, with the tables as they were sent."""
        files: dict[str, list[Upload]] = {}
        for key, upload in self.files:
            if key not in TABLES:
                raise Invalid(f"The form has a file called {quoted(key)}. Call it data or test_data.", "unknown_option")
            files.setdefault(key, []).append(upload)
        return gather(self.fields, (files | self._in_body(may_be_empty)).items())

    def _in_body(self, may_be_empty: bool) -> dict[str, Any]:
        if self.body is None:
            return {}
        head = _head(self.body)
        if not head:
            if may_be_empty:
                return {}
            raise Malformed(f"The body is empty. {HOW_TO_SEND}", "empty_body")
        is_json = head.startswith(b"{") and not self.media_type.startswith("text/csv")
        if is_json and (request := _json_request(self.body)) is not None:
            return request
        if not head.startswith((b"{", b"[")) and _is_one_line(self.body):
            raise _flattened(self.media_type)
        return {"data": Upload(self.body, "Request body")}


def gather(texts: Iterable[tuple[str, str]], members: Iterable[tuple[str, Any]] = ()) -> dict[str, Any]:
    """The fields of a query, a form and a body, by name. Text in a table's place is refused."""
    texts = [(key, text) for key, text in texts if text or key not in TABLES]
    for key, _ in texts:
        if key in TABLES + ARRAYS:
            raise _not_a_table(key, "text")
    return merged_fields(Options, texts, members)


def take_table(given: dict[str, Any], is_optional: bool = False) -> Any:
    data, X, y = (_table(key, given.pop(key, None)) for key in ("data", *ARRAYS))
    if data is not None and X is None and y is None:
        return data
    if data is None and X is not None and y is not None:
        return Arrays(X, y)
    if data is None and X is None and y is None:
        if is_optional:
            return None
        raise _no_data()
    raise Invalid("Give either data, or both X and y.", "invalid_data")


def _table(key: str, sent: msgspec.Raw | list[Upload] | None) -> Any:
    if not isinstance(sent, msgspec.Raw):
        return sent
    with json_faults(lambda: JSON_ADVICE):
        value = msgspec.json.decode(sent)
    if not isinstance(value, list | dict):
        raise _not_a_table(key, "text" if isinstance(value, str) else "a single value")
    if key in TABLES and isinstance(value, list) and value and isinstance(value[0], str):
        raise _not_a_table(key, "a list of text")
    return Records(value) if key in TABLES else value


def _json_request(body: Path) -> dict[str, Any] | None:
    """The members of a JSON request, its tables still undecoded. None when the body is itself a table."""
    text = body.read_bytes().removeprefix(codecs.BOM_UTF8)
    with json_faults(lambda: JSON_ADVICE):
        try:
            members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        except msgspec.DecodeError:
            if JSON_LINES.match(text):
                return None
            raise
        if _is_columns(members):
            return None
        present = {key: raw for key, raw in members.items() if raw != NULL or key not in TABLES + ARRAYS}
        return {key: raw if key in TABLES + ARRAYS else _option(key, raw) for key, raw in present.items()}


def _is_columns(members: dict[str, msgspec.Raw]) -> bool:
    """A file of columns is an object too, and may well have a column called data or X."""
    known = {*fields_of(Options), *TABLES, *ARRAYS}
    return (
        not known.issuperset(members)
        and all(memoryview(raw)[0] in b"[{" for raw in members.values())
        and not any(ROWS.match(members[key]) for key in ("data", "X") if key in members)
    )


def _option(key: str, raw: msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(raw, type=bool | int | float | str | list[int | float | str] | None)
    except msgspec.ValidationError:
        raise Invalid(
            f"{quoted(key)} must be a number, text, true, false or a flat list. Options stand beside data, by name.",
            "invalid_option",
        ) from None


def _head(body: Path) -> bytes:
    with body.open("rb") as file:
        start = file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    return start.lstrip() or start


def _is_one_line(body: Path) -> bool:
    """Text with no line break. A zero byte marks a binary format."""
    with body.open("rb") as file:
        return not any(mark in chunk for chunk in iter(lambda: file.read(1 << 16), b"") for mark in b"\n\r\0")


def _no_data() -> Invalid:
    return Invalid(f"The request has no data. {HOW_TO_SEND}", "missing_data")


def _flattened(media_type: str) -> Malformed:
    if media_type == "application/json":
        return Malformed(f"The body is not a JSON object. {HOW_TO_SEND}", "malformed_json")
    return Malformed(
        "The body is a single line, so it holds no table. curl -d removes a file's line breaks: "
        "use --data-binary @FILE instead, with the options in the query.",
        "flattened_body",
    )


def _not_a_table(key: str, arrived: str) -> Invalid:
    return Invalid(
        f"{key} is {arrived}, but it must be the table itself: the server opens no path or URL. {HOW_TO_SEND}",
        "invalid_data",
    )
