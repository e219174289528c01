"""What every page of the console has in common: who may see it, its headers, and its faults as HTML.

The console sets no cookie, so no other site can make a browser act for its user. A browser cannot add a token to a
navigation either. So a page is rendered for whoever asks, and holds no data if they may not read. Its script then
asks for the same page again with the token, and shows that one.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import Response, g, render_template, request

from linserve.errors import LinserveError, Unauthorized
from linserve.server import access
from linserve.server.context import current
from linserve.server.http.replies import status_of

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)


def page(view: Callable[..., Response]) -> Callable[..., Response]:
    """A view that needs read access, and answers a refusal with a page too."""

    @wraps(view)
    def guarded(**path: str) -> Response:
        try:
            access.require_read()
            return view(**path)
        except LinserveError as error:
            if isinstance(error, Unauthorized) and "Authorization" not in request.headers:
                return render("locked.html")
            g.fault = {"code": error.code}
            template = "locked.html" if isinstance(error, Unauthorized) else "fault.html"
            return render(template, access.caller().redacted(error))

    return access.public(guarded)


def render(template: str, error: LinserveError | None = None, **values: Any) -> Response:
    guarded, is_admin = current().access.guarded, access.is_admin()
    # Following another site's link does not count as a local call, though the page's own request will.
    from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    html = render_template(
        f"console/{template}",
        error=error,
        is_admin=is_admin,
        has_admin_token="admin" in guarded,
        has_read_token="read" in guarded,
        ask_again=from_elsewhere and not is_admin and "admin" not in guarded,
        **values,
    )
    return html_reply(html, POLICY, status_of(error) if error else 200)


def html_reply(html: str, policy: str, status: int = 200) -> Response:
    headers = {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        # What a page holds depends on who asks, and may include training rows.
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
    }
    return Response(html, status, headers, mimetype="text/html")
