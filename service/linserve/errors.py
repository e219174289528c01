"""The faults linserve reports. The server maps each class to a status; the command line prints the message."""

from collections.abc import Iterable
from typing import Any


class LinserveError(Exception):
    """A fault with a sentence for people, a stable `code` for programs and, where known, its place.

    `row` counts from 0 in a request, and `line` from 1 in a file. `option` is the option whose value is at fault.
    """

    def __init__(
        self,
        message: str,
        code: str,
        row: int | None = None,
        line: int | None = None,
        column: str | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(message, code, row, line, column, option)
        self.message = message
        self.code = code
        self.row = row
        self.line = line
        self.column = column
        self.option = option

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        place = {"row": self.row, "line": self.line, "column": self.column, "option": self.option}
        return {"error": self.message, "code": self.code} | {k: v for k, v in place.items() if v is not None}


class Malformed(LinserveError, ValueError):
    """The request or file cannot be parsed at all."""


class Invalid(LinserveError, ValueError):
    """The data or options are readable but cannot work."""


class TooLarge(LinserveError, ValueError):
    """The input is past a documented limit."""


class NotFound(LinserveError, LookupError):
    """There is no such model, version, alias, job or file."""


class Conflict(LinserveError):
    """The change contradicts what the store holds now."""


class Unauthorized(LinserveError):
    """A token is needed, and it is absent or wrong."""


class Forbidden(LinserveError):
    """This caller may not do that."""


class Busy(LinserveError):
    """There is no room for more work now; a later try may succeed."""


class Unavailable(LinserveError):
    """The store cannot be reached or written, or what it holds is damaged."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's text, safe inside a message: quoted, cut short, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(values: Iterable[object], limit: int = 10) -> str:
    """The first few values, quoted and joined, with a count of the rest."""
    items = list(values)
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(quoted, items[:limit])) + rest


def suggestion(given: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them when none is near."""
    from difflib import get_close_matches

    by_fold = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(str(given)[:100].casefold(), by_fold, n=1):
        return f"Did you mean {quoted(by_fold[near[0]])}?"
    return f"Choose from {listed(by_fold.values())}." if by_fold else "There are none."
