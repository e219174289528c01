"""The operations that a store is built from. Objects are immutable, except that an erasure replaces them."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from linserve.errors import Invalid, Unavailable, quoted

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_IN_FLIGHT = 16

_KEY = re.compile(r"[\w-][\w.-]{0,199}(/[\w-][\w.-]{0,199})*", re.ASCII)


class Unreadable(Unavailable):
    """The store answers, but one thing in it cannot be used. Other models are unaffected."""


class Damaged(Unreadable):
    """An object is missing, cut short or altered, so trying again will not help."""


class Backend(Protocol):
    """Keys are paths such as `jobs/7f3a/1`. Any failure is raised as `Unavailable`."""

    location: str
    is_disk: bool

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes | None:
        """The object, or up to `length` bytes of it from `start`; None when there is no such object."""

    def list(self, folder: str, after: str = "") -> list[str]:
        """The sorted names (not whole keys) of the objects and folders directly in `folder` that sort after `after`."""

    def last_number(self, folder: str, known: int) -> int:
        """The last of the objects that `numbered` names, counting up from 1, or 0. `known` is one that was seen."""

    def create(self, key: str, data: bytes) -> bool:
        """Write the object whole and durably. False, and nothing changes, when the key is taken."""

    def replace(self, key: str, data: bytes) -> None:
        """Write the object over the one that is there, atomically and durably."""

    def delete(self, key: str) -> None:
        """Remove the object, if it is there."""


def checked_key(key: str) -> str:
    """The last line of defence against a path that leaves the store."""
    if not _KEY.fullmatch(key.removesuffix("/")):
        raise Invalid(f"{quoted(key)} cannot name anything in a store.", "invalid_name")
    return key.removesuffix("/")


def numbered(number: int) -> str:
    """A name that sorts as its number does."""
    return f"{number:010}"


def last_listed(backend: Backend, folder: str, known: int) -> int:
    """`Backend.last_number` from a listing, which begins at `known` unless that object is gone."""
    for after in (numbered(known - 1), "") if known > 1 else ("",):
        if last := next((name for name in reversed(backend.list(folder, after)) if name.isdecimal()), None):
            return int(last)
    return 0


def each(backend: Backend, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of every item, several at a time when each waits on the network."""
    if backend.is_disk or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as pool:
        return list(pool.map(function, items))
