"""A request's fields, which may come in its query, its form and its JSON at once."""

from collections.abc import Iterable
from typing import Any

import msgspec

from linserve.errors import Invalid, quoted
from linserve.options import fields_of, parse_fields


def merged_fields(
    declaration: type[msgspec.Struct], texts: Iterable[tuple[str, str]], members: Iterable[tuple[str, Any]] = ()
) -> dict[str, Any]:
    """The `texts` of a query or form and the `members` of a JSON object, by name and ready for `parse_fields`.

    A blank or null field is unset. Repeated texts of a field that takes a list add up, and any other field may be
    repeated only with the same meaning.
    """
    declared = fields_of(declaration)
    given: dict[str, Any] = {}

    def add(name: str, value: Any) -> None:
        if name in declared and value in (None, ""):
            return
        earlier = given.setdefault(name, value)
        if value is earlier or value == earlier:
            return
        if name not in declared or parse_fields(declaration, {name: earlier}) != parse_fields(
            declaration, {name: value}
        ):
            raise Invalid(f"{quoted(name)} is given twice, with different values. Give it once.", "invalid_option")

    for name, text in texts:
        if text and name in declared and declared[name].is_list:
            given.setdefault(name, []).append(text)
        else:
            add(name, text)
    for name, value in members:
        add(name, value)
    return given
