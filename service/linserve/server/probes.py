"""Liveness and readiness. They touch no store, so `linserve serve` answers them on its event loop."""

from typing import Literal

from msgspec import Struct

from linserve.server.context import Service
from linserve.server.http.replies import Answer, json_answer


class Status(Struct):
    status: Literal["alive", "ready"]


def alive(service: Service) -> Answer:
    return json_answer(Status("alive"))


def ready(service: Service) -> Answer:
    if reason := service.why_unready():
        return json_answer({"error": reason, "code": "not_ready"}, 503)
    return json_answer(Status("ready"))


PROBES = {"/healthz": alive, "/readyz": ready}
