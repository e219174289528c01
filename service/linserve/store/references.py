"""`houses`, `houses@3` and `houses@staging`."""

import re
from typing import NamedTuple

from linserve.errors import Invalid, quoted
from linserve.options.declaration import NAME_PATTERN, NAME_RULE

LIVE = "live"

_NAME = re.compile(NAME_PATTERN)


class Reference(NamedTuple):
    """At most one of `version` and `alias` is set. With neither, the live version is meant."""

    name: str
    version: int | None = None
    alias: str | None = None

    def __str__(self) -> str:
        which = self.alias if self.version is None else self.version
        return self.name if which is None else f"{self.name}@{which}"


def parse_reference(text: "str | Reference") -> Reference:
    name, at, which = str(text).partition("@")
    checked_name(name)
    if not at:
        return Reference(name)
    if re.fullmatch("[0-9]{1,64}", which):
        return Reference(name, version=int(which))
    return Reference(name, alias=checked_alias(which))


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.match(name):
        raise Invalid(f"{quoted(name)} is not a model name: a name has {NAME_RULE}.", "invalid_name")
    return name


def stored_name(foreign: str) -> str:
    """Another server's name for a model or version, as a name here: Iris.Model becomes iris-model."""
    return re.sub(r"[.+ ]", "-", foreign.lower())


def checked_alias(alias: object) -> str:
    if not isinstance(alias, str) or not _NAME.match(alias) or re.fullmatch("[0-9]+", alias):
        raise Invalid(
            f"{quoted(alias)} is not an alias: an alias has {NAME_RULE}, and is not a number.", "invalid_name"
        )
    return alias
