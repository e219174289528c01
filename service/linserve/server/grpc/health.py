"""gRPC's standard health service, which gives the answer of /readyz."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthServicer

from linserve.server.context import TICK, Service
from linserve.server.grpc.messages import SERVICE

HEALTH_SERVICE = "grpc.health.v1.Health"


class HealthService(HealthServicer):  # type: ignore[misc]
    def __init__(self, service: Service) -> None:
        self._service = service

    async def Check(self, request: Any, context: Any) -> Any:
        if (status := self._status(request.service)) == HealthCheckResponse.SERVICE_UNKNOWN:
            await context.abort(grpc.StatusCode.NOT_FOUND, f"Ask about {SERVICE}, or name no service.")
        return HealthCheckResponse(status=status)

    async def Watch(self, request: Any, _: Any) -> AsyncIterator[Any]:
        """It ends once it has told of a shutdown, which would otherwise wait for it."""
        told, is_last = None, False
        while not is_last:
            is_last = self._service.changes.stopping
            if (status := self._status(request.service)) != told:
                told = status
                yield HealthCheckResponse(status=status)
            await asyncio.sleep(0 if is_last else TICK)

    def _status(self, name: str) -> Any:
        if name not in ("", SERVICE):
            return HealthCheckResponse.SERVICE_UNKNOWN
        return HealthCheckResponse.SERVING if self._service.ready() else HealthCheckResponse.NOT_SERVING
