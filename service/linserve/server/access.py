"""Who may do what.

A route needs read access for GET and an admin for every other method, unless its view is marked otherwise.
Whoever may not read may not write either.
"""

import hashlib
import hmac
import ipaddress
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from flask import current_app, request

from linserve.errors import Forbidden, Unauthorized
from linserve.server import logs
from linserve.server.settings import Settings

View = TypeVar("View", bound=Callable[..., Any])
Headers = Mapping[str, str]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# The levels that take the admin token.
ADMIN_LEVELS = ("feedback", "admin")
FORWARDING = re.compile(r"forwarded|via|x-forwarded-.*|x-envoy-.*|x-original-.*|.*-(real|client|connecting)-ip")
HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")


class Access:
    """The rules, over headers with lower-case names."""

    def __init__(self, settings: Settings) -> None:
        self._admin = _digest(settings.admin_token) if settings.admin_token else None
        self._read = _digest(settings.read_token) if settings.read_token else None

    def check_read(self, headers: Headers) -> None:
        if self._read and not any(self._tokens_held(headers)):
            raise _unauthorized("read")

    def check_admin(self, headers: Headers, peer: str | None) -> None:
        if not self._admin:
            self.check_read(headers)
            if reason := _why_not_local(headers, peer):
                raise Forbidden(
                    f"With no admin token set, only a direct local caller may do this, and {reason}. Start the server "
                    "with LINSERVE_ADMIN_TOKEN set, then send 'Authorization: Bearer <token>'.",
                    "not_local",
                )
            return
        is_admin, is_reader = self._tokens_held(headers)
        if is_reader and not is_admin:
            raise Forbidden("The read token does not allow this. Send the admin token.", "admin_required")
        if not is_admin:
            raise _unauthorized("admin")

    def warn_if_open(self) -> None:
        """Say at start-up when changes need no admin token."""
        if not self._admin:
            message = (
                f"Changes need {'only the read' if self._read else 'no'} token from a local caller, and a proxy on "
                "this machine can look like one. Behind any proxy, set LINSERVE_ADMIN_TOKEN."
            )
            logs.event("no_admin_token", logging.WARNING, message=message)

    def _tokens_held(self, headers: Headers) -> list[bool]:
        """Whether the caller sent the admin token, and whether the read token."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        sent = _digest(token if scheme.lower() == "bearer" else "")
        return [known is not None and hmac.compare_digest(sent, known) for known in (self._admin, self._read)]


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


def level_of(view: Callable[..., Any], method: str) -> str:
    """The access that `guard` asks of this view's callers: public, read, feedback or admin."""
    return getattr(view, "access", "read" if method in SAFE_METHODS else "admin")


def guard() -> None:
    """Refuse the current request unless its view is open to this caller."""
    if request.endpoint is None:
        return
    level = level_of(current_app.view_functions[request.endpoint], request.method)
    if level in ADMIN_LEVELS:
        require_admin()
    elif level == "read":
        require_read()


def require_read() -> None:
    """Refuse the current request unless it may read."""
    _rules().check_read(request_headers())


def require_admin() -> None:
    """Refuse the current request unless it comes from an admin."""
    _rules().check_admin(request_headers(), request.remote_addr)


def is_admin() -> bool:
    """Whether the current request may see training rows."""
    try:
        require_admin()
    except (Forbidden, Unauthorized):
        return False
    return True


def request_headers() -> dict[str, str]:
    return {name.lower(): value for name, value in request.headers}


def _rules() -> Access:
    rules: Access = current_app.extensions["linserve"].access
    return rules


def _digest(token: str) -> bytes:
    """Digests are of one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.strip().encode()).digest()


def _unauthorized(kind: str) -> Unauthorized:
    message = f"The {kind} token is absent or wrong. Send it as 'Authorization: Bearer <token>'."
    return Unauthorized(message, "unauthorized")


def _why_not_local(headers: Headers, peer: str | None) -> str | None:
    """A loopback peer is not enough: a proxy on this machine, or any page open in a browser here, is one too."""
    host = headers.get("host", "").lower()
    name = found["bracketed"] or found["plain"] if (found := HOST.fullmatch(host)) else ""
    if not _is_loopback(peer or ""):
        return "this request comes from another address"
    if name != "localhost" and not _is_loopback(name):
        return "this request's Host is not local"
    if any(FORWARDING.fullmatch(header) for header in headers):
        return "this request came through a proxy"
    same_origin = headers.get("origin", f"http://{host}").lower() in (f"http://{host}", f"https://{host}")
    if not same_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return "this request comes from another site's page"
    return None


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
