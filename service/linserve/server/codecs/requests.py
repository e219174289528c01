"""The careful reading of a request, which names what is wrong with it: its JSON, its options and its keys."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from linserve.errors import Invalid, Malformed, quoted, suggestion
from linserve.model.prediction import PLAIN, Asks
from linserve.model.values import Unknown, described
from linserve.options import parse_fields
from linserve.server.codecs.declaration import PredictOptions
from linserve.server.protocols.call import Call

OPTIONS = PredictOptions.__struct_fields__

Pairs = tuple[tuple[str, Any], ...]


class Wishes(NamedTuple):
    """A request's checked options."""

    model: str | None
    asks: Asks
    unknown: Unknown


def decode(body: bytes, constant: Callable[[str], float] = float) -> dict[str, Any]:
    """The JSON object in `body`. NaN and Infinity, which Python's clients write, become `constant(word)`."""
    try:
        try:
            value = msgspec.json.decode(body)
        except ValueError:
            value = json.loads(body, parse_constant=constant)
    except RecursionError:
        raise Malformed("The JSON is nested too deeply. Send rows of plain values.", "malformed_json") from None
    except ValueError as error:
        raise Malformed(f"The body is not valid JSON: {error}.{_hint(body)}", "malformed_json") from None
    if not isinstance(value, dict):
        message = f'The body is {described(value)}, but it must be a JSON object, such as {{"instances": [[1, 2]]}}.'
        raise Malformed(message, "invalid_request")
    return value


def check_keys(request: Mapping[str, Any], known: Collection[str]) -> None:
    for key in request:
        if key not in known:
            raise Invalid(f"The request has an unknown key {quoted(key)}. {suggestion(key, known)}", "unknown_option")


def known_options(given: Mapping[str, Any]) -> Pairs:
    """Only our options, from a place where other servers' clients put things of their own."""
    return tuple((name, given[name]) for name in OPTIONS if name in given) if given else ()


def reference(path: Mapping[str, str]) -> str:
    """The model that a route's `name`, and its `version` or `alias`, refer to."""
    suffix = path.get("version") or path.get("alias")
    return f"{path['name']}@{suffix}" if suffix else path["name"]


def outside_options(call: Call) -> Pairs:
    """The options in another protocol's path and query string."""
    named = (("model", reference(call.path)),) if "name" in call.path else ()
    return named + known_options(call.query)


def wishes_of(pairs: Pairs) -> Wishes:
    """Options gathered from the path, the query string and the body. They may repeat, but not disagree."""
    for name, value in pairs:
        if isinstance(value, list | dict):
            raise Invalid(f"{name} cannot be {described(value)}. Give a single value.", "invalid_option")
    chosen: dict[str, Any] = {}
    for name, value in pairs:
        value = None if value is None else _option(name, value)
        if value is not None and chosen.setdefault(name, value) != value:
            message = f"{name} is given twice, as {quoted(chosen[name])} and as {quoted(value)}. Keep one."
            raise Invalid(message, "invalid_option")
    options = PredictOptions(**chosen)
    asks = Asks(options.interval, options.explain, options.threshold)
    return Wishes(options.model, PLAIN if asks == PLAIN else asks, options.unknown)


def _option(name: str, value: Any) -> Any:
    short = not isinstance(value, str) or len(value) < 200
    return (_parse_option if short else _parse_option.__wrapped__)(name, value)


@lru_cache(maxsize=1024, typed=True)
def _parse_option(name: str, value: Any) -> Any:
    return getattr(parse_fields(PredictOptions, {name: value}), name)


def _hint(body: bytes) -> str:
    if not body.strip():
        return ' It is empty; send something like {"instances": [[1, 2]]}.'
    if not body.lstrip().startswith((b"{", b"[")) and b"," in body:
        return " For a CSV file, use Content-Type: text/csv and curl's --data-binary, since -d drops the line breaks."
    return ""
