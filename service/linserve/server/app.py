"""The Flask app, which is the whole service."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from linserve.errors import LinserveError, quoted, suggestion
from linserve.server import access, console, exports, logs, openapi, protocols, registry
from linserve.server.budget import Reservation
from linserve.server.codecs.call import Call
from linserve.server.context import Service, current
from linserve.server.feedback import routes as feedback
from linserve.server.http.bodies import read_body
from linserve.server.http.endpoint import answer_prediction, query_of
from linserve.server.http.replies import Answer, as_response, failure
from linserve.server.jobs import routes as jobs
from linserve.server.probes import PROBES
from linserve.server.processes.run_folder import run_folder
from linserve.server.protocols.protocol import Route, WireProtocol
from linserve.server.settings import Settings, read_settings

UNMATCHED = "unmatched"


def create_app(settings: Settings | None = None) -> Flask:
    """The service for any WSGI server, as in `gunicorn --threads 32 'linserve.server.app:create_app()'`.

    Without `settings` it reads the LINSERVE_* variables. It cleans up when the process exits, or on `app.close()`.
    """
    logs.configure()
    cleanup = ExitStack()
    settings = settings or read_settings()
    service = Service(settings, cleanup.enter_context(run_folder()))
    cleanup.callback(service.close)
    app = app_for(service)

    @app.before_request
    def start_supervisor() -> None:
        # Of the processes forked from one app, the first to need the supervisor runs it.
        # The console's uploads need it too, to be trained on and to be cleared away.
        if request.blueprint == jobs.blueprint.name or "upload_id" in (request.view_args or {}):
            service.supervisor.start()

    app.close = weakref.finalize(app, cleanup.close)  # type: ignore[attr-defined]
    return app


def app_for(service: Service) -> Flask:
    """The routes over `service`. The caller owns its run folder, and starts its job supervisor."""
    app = Flask("linserve.server", static_folder=None)
    app.extensions["linserve"] = service
    service.access.warn_if_open()
    app.url_map.merge_slashes = False
    app.before_request(_begin)
    app.after_request(_end)
    app.register_error_handler(Exception, _error_reply)

    for protocol in protocols.PROTOCOLS:
        predicting = Route(protocol.rules, _prediction_view(protocol), protocol.operation, "POST")
        for rules, view, _, method in (predicting, *protocol.routes):
            for rule in rules:
                # The other servers' routes take a trailing slash too.
                app.add_url_rule(rule, f"{method} {rule}", view, methods=[method], strict_slashes=False)
    for path, probe in PROBES.items():
        app.add_url_rule(path, f"probe {path}", _probe_view(probe))
    app.add_url_rule("/metrics", view_func=metrics)
    for blueprint in (
        registry.blueprint,
        exports.blueprint,
        jobs.blueprint,
        feedback.blueprint,
        console.blueprint,
        openapi.blueprint,
    ):
        app.register_blueprint(blueprint)
    return app


@access.metrics
def metrics() -> Response:
    from linserve.server.monitoring.scrape import CONTENT_TYPE, scrape

    return Response(scrape(current()), content_type=CONTENT_TYPE)


def _prediction_view(protocol: WireProtocol) -> Callable[..., Response]:
    # Public to Flask's guard only: the endpoint checks access, so that a refusal has the protocol's own error body.
    @access.public
    def predict(**path: str) -> Response:
        service, call = current(), Call(b"", access.request_headers(), query_of(request.query_string), path)
        memory = Reservation(service.predictions.budget)
        response = as_response(answer_prediction(service, protocol, call, read_body, memory))
        response.call_on_close(memory.release)
        return response

    return predict


def _probe_view(probe: Callable[[Service], Answer]) -> Callable[[], Response]:
    return access.public(lambda: as_response(probe(current())))


def _begin() -> None:
    g.started = monotonic()
    current().start()
    g.request_id = current().request_id(request.headers.get("X-Request-ID"))
    access.guard()


def _end(response: Response) -> Response:
    response.headers["X-Request-ID"] = g.request_id
    response.headers["X-Content-Type-Options"] = "nosniff"
    route = request.url_rule.rule if request.url_rule else UNMATCHED
    current().record(route, request.method, response.status_code, monotonic() - g.started, g.request_id, g.get("fault"))
    return response


def _error_reply(error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return as_response(failure(access.caller().redacted(error)))
    response = as_response(failure(_explained(error), status=error.code))
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    return response


def _explained(error: HTTPException) -> LinserveError:
    message = error.description or error.name
    if isinstance(error, MethodNotAllowed):
        allowed = " or ".join(sorted(set(error.valid_methods or ()) - {"HEAD", "OPTIONS"}))
        message = f"{quoted(request.path)} does not take {quoted(request.method)}. Use {allowed}."
    elif request.url_rule is None:
        rules = sorted({rule.rule for rule in current_app.url_map.iter_rules()}, key=len)
        message = f"There is no route {quoted(request.path)}. {suggestion(request.path, rules)}"
    return LinserveError(message, error.name.lower().replace(" ", "_"))
