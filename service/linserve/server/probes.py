"""Liveness and readiness. They touch no store, so the direct lane answers them on its event loop."""

from linserve.server.context import Service
from linserve.server.http.replies import Answer, json_answer


def alive(service: Service) -> Answer:
    return json_answer({"status": "alive"})


def ready(service: Service) -> Answer:
    if reason := service.why_unready():
        return json_answer({"error": reason, "code": "not_ready"}, 503)
    return json_answer({"status": "ready"})


PROBES = {"/healthz": alive, "/readyz": ready}
