"""A prediction request's options, gathered from its path, its query string and its body."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from linserve.errors import Invalid, quoted, suggestion
from linserve.model.reading.values import described
from linserve.options import parse_fields
from linserve.server.codecs.call import Call, Query
from linserve.server.codecs.declaration import RequestOptions
from linserve.server.codecs.fields import merged_fields
from linserve.server.codecs.paths import model_in_path

OPTIONS = RequestOptions.__struct_fields__
LONGEST_CACHED = 200
# Other servers' clients add keys of their own, so only one that is this like an option counts as misspelt.
# `model` is left out, because `mode` is a likely key and the URL names the model.
SIMILARITY, MISSPELLABLE = 0.85, [name for name in OPTIONS if name != "model"]
MOST_KEYS_COMPARED, LONGEST_MISSPELLING = 50, 12


def check_keys(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise Invalid(f"The request has an unknown key {quoted(key)}. {suggestion(key, known)}", "unknown_option")


def _check_spelling(pairs: Iterable[tuple[str, Any]]) -> None:
    """Refuse a key that is like an option's name, if its value would also suit that option."""
    for key, value in islice(pairs, MOST_KEYS_COMPARED):
        if key not in OPTIONS and len(key) <= LONGEST_MISSPELLING and (option := _option_like(key)):
            try:
                parse_fields(RequestOptions, {option: value})
            except Invalid:
                continue
            check_keys([key], OPTIONS)


@lru_cache(maxsize=1024)
def _option_like(key: str) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(key.casefold(), MISSPELLABLE, 1, SIMILARITY)), None)


def url_options(call: Call) -> tuple[Query, str | None]:
    """The options in the path and the query string, and the path's version label."""
    query: Query = ()
    if call.query:
        _check_spelling(call.query)
        query = tuple(pair for pair in call.query if pair[0] in OPTIONS)
    if not call.path:
        return query, None
    reference, label = model_in_path(**call.path)
    return (("model", reference), *query), label


def request_options(in_url: Query, *objects: Mapping[str, Any]) -> RequestOptions:
    """The options of the URL and of the body's `objects`. They may not disagree.

    Other keys are ignored, unless they are misspelt options.
    """
    pairs: list[tuple[str, Any]] = list(in_url)
    for each in filter(None, objects):
        _check_spelling(each.items())
        pairs += [(name, each[name]) for name in OPTIONS if name in each]
    flat: list[Any] = []
    size = 0
    for name, value in pairs:
        if type(value) in (list, dict):
            raise Invalid(f"{name} cannot be {described(value)}. Give a single value.", "invalid_option")
        flat += name, value
        size += len(value) if isinstance(value, str) else 0
    return (_parsed if size < LONGEST_CACHED else _parsed.__wrapped__)(*flat)


@lru_cache(maxsize=1024, typed=True)
def _parsed(*names_and_values: Any) -> RequestOptions:
    """The pairs are flat so that the cache tells true from 1."""
    pairs = zip(names_and_values[::2], names_and_values[1::2], strict=True)
    return parse_fields(RequestOptions, merged_fields(RequestOptions, (), pairs))
