"""Reading a request whose JSON holds rows under one key, as the native, V1 and MLflow protocols do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from linserve.errors import Invalid, LinserveError, Malformed, listed
from linserve.model import Model
from linserve.model.rows import Read, RowReader
from linserve.model.values import Unknown, described
from linserve.server.codecs.fast.json_rows import quick_reader
from linserve.server.codecs.requests import OPTIONS, Pairs, Wishes, check_keys, decode, known_options, wishes_of
from linserve.server.protocols.call import Call, FindModel
from linserve.terms.inputs import Matrix
from linserve.terms.notes import Note

MAX_ENVELOPE = 400

Form = Callable[[RowReader, Any, Unknown], Read]


@dataclass(frozen=True, eq=False)
class Dialect:
    """`forms` maps each key that may hold the rows to its reader. Each must read an array as plain rows.

    `options_key` names an object of further options, `ignored` keys are allowed and mean nothing here, and
    `constant` gives the value of NaN and Infinity.
    """

    forms: Mapping[str, Form]
    options_key: str | None = None
    ignored: tuple[str, ...] = ()
    constant: Callable[[str], float] = float


class Rows(msgspec.Struct, gc=False):
    """A request once read. `key` is where its rows were."""

    model: Model
    cells: Matrix
    wishes: Wishes
    key: str = ""
    warnings: Sequence[Note] = ()


def read_json(dialect: Dialect, call: Call, outside: Pairs, find: FindModel) -> Rows:
    """`outside` holds the options from the path and the query string."""
    body = call.body
    # What surrounds the outermost brackets repeats from one request to the next, so its meaning is cached. If
    # it is a valid request whose rows are the array put in their place, and they parse too, so is the whole body.
    start, end = body.find(b"["), body.rfind(b"]") + 1
    size = len(body) - end + start + (sum(len(value) for _, value in outside) if outside else 0)
    if 0 < start < end and size < MAX_ENVELOPE:
        envelope = _envelope(dialect, body[:start], body[end:], outside)
        if envelope is not None:
            key, wishes = envelope
            model = find(wishes.model)
            reader, text = quick_reader(model), body[start:end]
            if (cells := reader.matrix(text)) is None:
                call.before_parsing(len(body))
                cells = reader.json(text)
            if cells is not None:
                return Rows(model, cells, wishes, key)
    call.before_parsing(len(body))
    request = decode(body, dialect.constant)
    key, wishes = _understand(dialect, request, outside)
    model = find(wishes.model)
    cells, warnings = dialect.forms[key](model.reader, request[key], wishes.unknown)
    return Rows(model, cells, wishes, key, warnings)


def plain_rows(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    if not isinstance(value, list):
        message = f"The rows are {described(value)}, but they must be an array. Put even a single row inside [ ]."
        raise Invalid(message, "invalid_rows")
    return reader.rows(value, unknown)


@lru_cache(maxsize=1024)
def _envelope(dialect: Dialect, before: bytes, after: bytes, outside: Pairs) -> tuple[str, Wishes] | None:
    try:
        request = decode(before + b"[]" + after, dialect.constant)
        key, wishes = _understand(dialect, request, outside)
    except LinserveError:
        return None
    return (key, wishes) if request[key] == [] else None


def _understand(dialect: Dialect, request: dict[str, Any], outside: Pairs) -> tuple[str, Wishes]:
    options_keys = [dialect.options_key] if dialect.options_key else []
    check_keys(request, [*dialect.forms, *OPTIONS, *options_keys, *dialect.ignored])
    keys = [key for key in dialect.forms if key in request]
    if len(keys) != 1:
        needed = ("exactly one of " if len(dialect.forms) > 1 else "") + listed(dialect.forms)
        raise Malformed(f"The request needs {needed}, holding the rows to predict.", "invalid_request")
    pairs = outside + known_options(request)
    for name in options_keys:
        inner = request.get(name) or {}
        if not isinstance(inner, dict):
            raise Malformed(f"{name} is {described(inner)}, but it must be an object.", "invalid_request")
        check_keys(inner, OPTIONS)
        pairs += known_options(inner)
    return keys[0], wishes_of(pairs)
