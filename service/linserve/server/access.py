"""Who may do what.

A route needs read access for GET and an admin for every other method, unless its view is marked otherwise.
A token that is limited to some models must cover the route's `name` or `ref`. It is refused on a route that has
neither, unless the view is marked `checks_models`.
"""

import ipaddress
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from flask import current_app, g, request

from linserve.errors import Forbidden, Unauthorized
from linserve.server import logs
from linserve.server.models.shared_value import SharedValue
from linserve.server.processes.run_folder import shared_file
from linserve.server.settings import Settings
from linserve.server.tokens import ADMIN_TOKEN, EVERY_PERMISSION, READ_TOKEN, Caller, Permission, TokenFile, digest
from linserve.store.references import stored_name

View = TypeVar("View", bound=Callable[..., Any])
Headers = Mapping[str, str]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
PERMISSIONS: dict[str, Permission] = {"read": "predict", "metrics": "metrics", "feedback": "feedback", "admin": "admin"}
# The levels that take the admin token.
ADMIN_LEVELS = ("feedback", "admin")
ANONYMOUS = Caller(None, frozenset({"predict", "metrics"}))
FORWARDING = re.compile(r"forwarded|via|x-forwarded-.*|x-envoy-.*|x-original-.*|.*-(real|client|connecting)-ip")
HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")


class Access:
    """The rules, over headers with lower-case names."""

    def __init__(self, settings: Settings, run_dir: Path) -> None:
        given = (
            (settings.read_token, ANONYMOUS._replace(token=READ_TOKEN)),
            (settings.admin_token, Caller(ADMIN_TOKEN, EVERY_PERMISSION)),
        )
        self._callers = {digest(token): caller for token, caller in given if token}
        self._file = None
        if settings.tokens_file:
            self._file = TokenFile(settings.tokens_file, self._callers, SharedValue(shared_file(run_dir / "tokens")))
        # The levels that need a token.
        self.guarded = guarded_levels(settings)

    def admit(self, headers: Headers, level: str = "read", peer: str | None = None, protocol: str = "") -> Caller:
        """The caller, if they have this level of access to any model. Their scope is still to be checked."""
        if level not in self.guarded:
            return self._admit_local(headers, peer, protocol) if level in ADMIN_LEVELS else ANONYMOUS
        scheme, _, token = headers.get("authorization", "").partition(" ")
        callers = self._file.callers if self._file else self._callers
        caller = callers.get(digest(token)) if scheme.lower() == "bearer" else None
        if caller is None:
            kind = "" if self._file else "admin " if level in ADMIN_LEVELS else "read "
            message = f"The {kind}token is absent or wrong. Send it as 'Authorization: Bearer <token>'."
            raise Unauthorized(message, "unauthorized")
        if PERMISSIONS[level] not in caller.permissions:
            other = f"one that allows {PERMISSIONS[level]}" if self._file else "the admin token"
            code = "admin_required" if level in ADMIN_LEVELS else "permission_required"
            raise Forbidden(f"This token does not allow this. Send {other}.", code)
        return caller

    def reload(self) -> None:
        if self._file:
            self._file.reload()

    def warn_if_open(self) -> None:
        """Say at start-up when changes need no admin token."""
        if "admin" not in self.guarded:
            message = (
                f"Changes need {'only the read' if self.guarded else 'no'} token from a local caller, and a proxy on "
                "this machine can look like one. Behind any proxy, set LINSERVE_ADMIN_TOKEN."
            )
            logs.event("no_admin_token", logging.WARNING, message=message)

    def _admit_local(self, headers: Headers, peer: str | None, protocol: str) -> Caller:
        """Whoever may not read may not write either."""
        reader = self.admit(headers)
        if reason := _why_not_local(headers, peer, protocol):
            raise Forbidden(
                f"With no admin token set, only a direct local caller may do this, and {reason}. Start the server "
                "with LINSERVE_ADMIN_TOKEN set, then send 'Authorization: Bearer <token>'.",
                "not_local",
            )
        return Caller(reader.token, EVERY_PERMISSION)


def guarded_levels(settings: Settings) -> frozenset[str]:
    """The levels that need a token of their own. With a tokens file all do, whatever it holds."""
    if settings.tokens_file:
        return frozenset(PERMISSIONS)
    return frozenset((*(ADMIN_LEVELS if settings.admin_token else ()), *(("read",) if settings.read_token else ())))


def public(view: View) -> View:
    """Mark a view as open to everyone: a probe, or a page that holds no data."""
    view.access = "public"  # type: ignore[attr-defined]
    return view


def reads(view: View) -> View:
    """Mark a view as changing nothing, whatever its method."""
    view.access = "read"  # type: ignore[attr-defined]
    return view


def feedback(view: View) -> View:
    """Mark a view as one that takes outcomes. That is a change, but one that an outcome's sender may make alone."""
    view.access = "feedback"  # type: ignore[attr-defined]
    return view


def admin(view: View) -> View:
    """Mark a view as being for admins, although it changes nothing."""
    view.access = "admin"  # type: ignore[attr-defined]
    return view


def metrics(view: View) -> View:
    """Mark a view as being for Prometheus, which needs a token only where there is a tokens file."""
    view.access = "metrics"  # type: ignore[attr-defined]
    return view


def checks_models(view: View) -> View:
    """Mark a view whose path names no model as one that keeps to the scope of `caller()` by itself."""
    view.checks_models = True  # type: ignore[attr-defined]
    return view


def level_of(view: Callable[..., Any], method: str) -> str:
    """The access that `guard` asks of this view's callers: public, read, metrics, feedback or admin."""
    return getattr(view, "access", "read" if method in SAFE_METHODS else "admin")


def guard() -> None:
    """Refuse the current request unless its view is open to this caller."""
    if (
        request.endpoint
        and (level := level_of(current_app.view_functions[request.endpoint], request.method)) != "public"
    ):
        _require(level)


def require_read() -> None:
    """Refuse the current request unless it may read."""
    _require("read")


def require_admin() -> None:
    """Refuse the current request unless it comes from an admin."""
    _require("admin")


def is_admin() -> bool:
    """Whether the current request may see training rows."""
    try:
        require_admin()
    except (Forbidden, Unauthorized):
        return False
    return True


def caller() -> Caller:
    """Whoever the current request was admitted as."""
    admitted: Caller = g.get("caller", ANONYMOUS)
    return admitted


def request_headers() -> dict[str, str]:
    return {name.lower(): value for name, value in request.headers}


def _require(level: str) -> None:
    rules: Access = current_app.extensions["linserve"].access
    admitted = rules.admit(request_headers(), level, request.remote_addr, request.environ["SERVER_PROTOCOL"])
    path = request.view_args or {}
    g.setdefault("caller", admitted)
    if admitted.scope is None:
        return
    if reference := path.get("ref") or path.get("name"):
        admitted.scope.check(stored_name(reference))
    elif not hasattr(current_app.view_functions[str(request.endpoint)], "checks_models"):
        raise admitted.scope.refusal("and this route needs one for every model")


def _why_not_local(headers: Headers, peer: str | None, protocol: str) -> str | None:
    """A loopback peer is not enough: a proxy on this machine, or any page open in a browser here, is one too."""
    host = headers.get("host", "").lower()
    name = found["bracketed"] or found["plain"] if (found := HOST.fullmatch(host)) else ""
    if not _is_loopback(peer or ""):
        return "this request comes from another address"
    if name != "localhost" and not _is_loopback(name):
        return "this request's Host is not local"
    if any(FORWARDING.fullmatch(header) for header in headers):
        return "this request came through a proxy"
    # A bare proxy_pass in nginx rewrites Host and adds no forwarding header, so only its protocol gives it away.
    if protocol == "HTTP/1.0":
        return "this request uses HTTP/1.0, as a proxy does"
    same_origin = headers.get("origin", f"http://{host}").lower() in (f"http://{host}", f"https://{host}")
    if not same_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return "this request comes from another site's page"
    return None


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
