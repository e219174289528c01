"""Terms as they are stored, in a version's parameters and in what it keeps for `append`."""

from typing import Any

import msgspec

from linserve.terms.encoding import Term
from linserve.terms.transforms import BY_TAG, Category, Transform


def to_parameter_json(term: Term) -> list[Any]:
    return [{"category": part.input} if type(part) is Category else _to_json(part) for part in term.parts]


def to_append_json(term: Term) -> dict[str, Any]:
    return {"parts": [part.input if type(part) is Category else _to_json(part) for part in term.parts]}


def from_json(stored: list[Any] | dict[str, Any]) -> Term:
    """A term from either form. An unknown function raises ValidationError, so that it is never taken for another."""
    return Term(tuple(map(_transform, stored["parts"] if isinstance(stored, dict) else stored)))


def _to_json(part: Transform) -> dict[str, Any]:
    return {"function": part.function, **msgspec.structs.asdict(part)}


def _transform(stored: str | dict[str, Any]) -> Transform:
    if isinstance(stored, str) or "category" in stored:
        return Category(stored if isinstance(stored, str) else stored["category"])
    function = stored.get("function", "value")
    if function not in BY_TAG:
        raise msgspec.ValidationError(f"Invalid value {function!r} for a term's function")
    return msgspec.convert(stored, BY_TAG[function])
