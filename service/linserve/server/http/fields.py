"""A request's fields, which may come in its query, its form and its JSON at once."""

from typing import Any

import msgspec

from linserve.errors import Invalid, quoted
from linserve.options import fields_of, parse_fields


def set_once(given: dict[str, Any], declaration: type[msgspec.Struct], name: str, value: Any) -> None:
    """Add a field to `given`. It may be there already, as text or typed, if it means the same."""
    earlier = given.setdefault(name, value)
    if value is None or value is earlier or value == earlier:
        return
    is_declared = name in fields_of(declaration)
    if not is_declared or parse_fields(declaration, {name: earlier}) != parse_fields(declaration, {name: value}):
        raise Invalid(f"{quoted(name)} is given twice, with different values. Give it once.", "invalid_option")
