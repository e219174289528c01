"""Parsing a JSON body, with errors that say what is wrong with it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from linserve.errors import LinserveError, Malformed
from linserve.model.reading.values import described

PREDICTION_EXAMPLE = '{"instances": [[1, 2]]}'


@contextmanager
def json_faults(advice: Callable[[], str]) -> Iterator[None]:
    """Turn a JSON parser's exception into Malformed, with a sentence of `advice`."""
    try:
        yield
    except LinserveError:
        raise
    except RecursionError:
        raise Malformed("The JSON is nested too deeply. Send rows of plain values.", "malformed_json") from None
    except ValueError as error:
        raise Malformed(f"The body is not valid JSON: {error}. {advice()}", "malformed_json") from None


def decode_object(
    body: bytes, constant: Callable[[str], float] = float, example: str = PREDICTION_EXAMPLE
) -> dict[str, Any]:
    """The JSON object in `body`. NaN and Infinity, which Python's clients write, become `constant(word)`."""
    with json_faults(lambda: _advice(body, example)):
        try:
            value = msgspec.json.decode(body)
        except ValueError:
            value = json.loads(body, parse_constant=constant)
    if not isinstance(value, dict):
        message = f"The body is {described(value)}, but it must be a JSON object, such as {example}."
        raise Malformed(message, "invalid_request")
    return value


def _advice(body: bytes, example: str) -> str:
    if not body.strip():
        return f"It is empty; send something like {example}."
    if not body.lstrip().startswith((b"{", b"[")) and b"," in body:
        return "For a CSV file, use Content-Type: text/csv and curl's --data-binary, since -d drops the line breaks."
    return f"Send something like {example}."
