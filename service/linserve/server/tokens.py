"""Named tokens: what each allows, and the TOML file that lists them, which is reread while the server runs."""

import fnmatch
import hashlib
import logging
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Meta

from linserve.errors import Forbidden, Invalid, LinserveError, NotFound, listed, quoted
from linserve.server import logs
from linserve.server.models.shared_value import SharedValue

Error = TypeVar("Error", bound=Exception)
Permission = Literal["predict", "feedback", "metrics", "admin"]
EVERY_PERMISSION: frozenset[Permission] = frozenset(get_args(Permission))
TOKEN_NAME = re.compile(r"[\w.@-]{1,64}", re.ASCII)
# The names under which the tokens of these two settings are logged.
ADMIN_TOKEN, READ_TOKEN = "admin_token", "read_token"


class Scope:
    """The models that a token is limited to, as names in which * stands for any text."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._expression = re.compile("|".join(map(fnmatch.translate, self.patterns)))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._expression.match(name) is not None

    def check(self, reference: str) -> None:
        """Refuse a reference to another model, in the same words whether or not that exists."""
        if (name := reference.partition("@")[0]) not in self:
            raise self.refusal(f"and does not cover {quoted(name)}")

    def refusal(self, reason: str) -> Forbidden:
        return Forbidden(f"This token is limited to {listed(self.patterns)}, {reason}.", "model_not_allowed")


class Caller(NamedTuple):
    """Whoever sent a request. `token` is their token's name, if they sent one; `scope` is None for every model."""

    token: str | None
    permissions: frozenset[Permission]
    scope: Scope | None = None

    def covers(self, name: str | None) -> bool:
        return self.scope is None or name in self.scope

    def check_model(self, reference: str) -> None:
        if self.scope is not None:
            self.scope.check(reference)

    def redacted(self, error: Error) -> Error | NotFound:
        """The error as this caller may see it: one about an unknown model suggests the names of others."""
        if self.scope is not None and isinstance(error, LinserveError) and error.code == "unknown_model":
            return NotFound("There is no such model. GET /models lists those that this token covers.", error.code)
        return error


# Callers by the SHA-256 digests of their tokens. The time of a look-up then tells nothing about a token.
Callers = Mapping[bytes, Caller]


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    """`models` has no default, so a file that is cut short while it is written cannot widen a token."""

    allow: Annotated[list[Permission], Meta(min_length=1)]
    models: Annotated[list[Annotated[str, Meta(pattern=r"\A[a-z0-9_*-]{1,64}\Z")]], Meta(min_length=1)]
    token: Annotated[str, Meta(min_length=16, pattern=r"\A[!-~]+\Z")] | None = None
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{64}\Z")] | None = None


def digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode()).digest()


def parse_tokens(content: bytes, others: Callers) -> Callers:
    """The callers of a tokens file, added to `others`. No error quotes a token."""
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        place = re.search(r"line \d+", str(error))
        raise _invalid(f"It is not valid TOML{f' at {place[0]}' if place else ''}") from None
    callers = dict(others)
    for number, (name, table) in enumerate(tables.items(), 1):
        if not (isinstance(table, dict) and TOKEN_NAME.fullmatch(name)) or name in (ADMIN_TOKEN, READ_TOKEN):
            rule = f"up to 64 letters, digits and ._@-, other than {ADMIN_TOKEN} and {READ_TOKEN}"
            raise _invalid(f"Entry {number} must be a table such as [checkout], whose name has {rule}")
        key, caller = _parse_entry(name, table)
        if key in callers:
            raise _invalid(f"[{name}] has the same token as {callers[key].token}. Give each its own")
        callers[key] = caller
    return callers


def _parse_entry(name: str, table: object) -> tuple[bytes, Caller]:
    try:
        entry = msgspec.convert(table, _Entry)
    except msgspec.ValidationError as error:
        needs = f'a token of 16 or more characters, allow (any of {listed(get_args(Permission))}) and models (or ["*"])'
        raise _invalid(f"[{name}]: {error}. An entry has {needs}") from None
    if (entry.token is None) == (entry.sha256 is None):
        raise _invalid(f"[{name}] needs either token or sha256")
    scope = None if "*" in entry.models else Scope(entry.models)
    if scope and "metrics" in entry.allow:
        raise _invalid(f'[{name}] allows metrics, which describe every model, so it needs models = ["*"]')
    key = digest(entry.token) if entry.token else bytes.fromhex(entry.sha256 or "")
    if key == digest(""):
        raise _invalid(f"[{name}] has the sha256 of empty text. Was the token's variable set?")
    return key, Caller(name, EVERY_PERMISSION if "admin" in entry.allow else frozenset(entry.allow), scope)


def _invalid(problem: str) -> Invalid:
    return Invalid(f"The tokens file cannot be used. {problem}.", "invalid_tokens_file")


class TokenFile:
    """A tokens file that is watched for changes.

    `callers` are `others` and those of the file's last valid content, which it must have at the start.

    That content is `shared`, so a worker that starts while the file is broken revives no token that was revoked.
    """

    def __init__(self, path: str, others: Callers, shared: SharedValue[Callers]) -> None:
        self._path = Path(path)
        self._others = others
        self._shared = shared
        self._content: bytes | None = self._read()
        self._fault: str | None = None
        self.callers = parse_tokens(self._content, others)
        shared.write(self.callers)

    def reload(self) -> None:
        try:
            if (content := self._read()) != self._content:
                self.callers, self._content, self._fault = parse_tokens(content, self._others), content, None
                self._shared.write(self.callers)
                logs.event("tokens_reloaded", tokens=len(self.callers) - len(self._others))
        except Invalid as error:
            self.callers, self._content = self._shared.read() or self._others, None
            if error.message != self._fault:
                self._fault = error.message
                logs.event("tokens_not_reloaded", logging.ERROR, code=error.code, reason=error.message)

    def _read(self) -> bytes:
        """By its path each time: Kubernetes updates a Secret by swapping a symbolic link."""
        try:
            return self._path.read_bytes()
        except OSError as error:
            raise _invalid(f"{self._path}: {error.strerror}. Check --tokens-file") from None
