"""The OpenAPI document, and a page that browses it. Nothing is built or loaded until somebody asks."""

from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, current_app, request, send_file

from linserve.errors import NotFound, Unauthorized, quoted
from linserve.server import access
from linserve.server.context import current
from linserve.server.http.replies import STATUS_HEADERS, json_reply

OWN_FILES = Path(__file__).with_name("static")
# Swagger UI draws its icons from data: addresses, and offers downloads as blobs.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

blueprint = Blueprint("openapi", __name__)


@blueprint.get("/openapi.json")
@access.checks_models
def schema() -> Response:
    from linserve.server.openapi.document import describe
    from linserve.server.openapi.subjects import subjects_of

    subjects = subjects_of(current(), access.caller())
    described, document = current_app.extensions.get(__name__, (None, {}))
    if described != subjects:
        document = describe(current_app, current().settings, subjects)
        current_app.extensions[__name__] = subjects, document
    return json_reply(document | {"servers": [{"url": request.script_root or "/"}]})


@blueprint.get("/docs")
@access.public
@access.checks_models
def docs() -> Response:
    status = 200
    try:
        access.require_read()
    except Unauthorized:
        # A browser cannot add a token to an address, so its refusal is the empty page, which asks for one.
        if "text/html" not in request.accept_mimetypes.values():
            raise
        status = 401
    headers = [("Content-Security-Policy", POLICY), *STATUS_HEADERS.get(status, ())]
    return Response((OWN_FILES / "docs.html").read_bytes(), status, headers, mimetype="text/html")


@blueprint.get("/docs/<file>")
@access.public
def asset(file: str) -> Response:
    if file in ("docs.js", "docs.css"):
        return send_file(OWN_FILES / file)
    if file in ("swagger-ui-bundle.js", "swagger-ui.css"):
        return send_file(str(files("flask_swagger_ui") / "dist" / file))
    raise NotFound(f"There is no file {quoted(file)}. The API browser is at /docs.", "not_found")
