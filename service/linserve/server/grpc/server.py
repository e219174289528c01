"""One worker's gRPC server, on its event loop. All listen on one port, and the kernel shares out connections."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from linserve.server.codecs.call import LARGE
from linserve.server.context import Service
from linserve.server.grpc.health import HEALTH_SERVICE, HealthService
from linserve.server.grpc.inference import InferenceService
from linserve.server.grpc.messages import POOL, SERVICE
from linserve.server.tls import Certificate

# Calls that one connection may have open. Its client holds further ones back.
MOST_STREAMS = 128


async def start(service: Service, address: str) -> Any:
    with _batch_scheduling():
        server = _server(service, address)
        await server.start()
    return server


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Threads that start within it inherit Linux's SCHED_BATCH, so they do not preempt the event loop when they wake.

    gRPC's threads wake several times for each call, and on a busy core those switches cost a fifth of its time.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # A sandbox may refuse.
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def _server(service: Service, address: str) -> Any:
    settings = service.settings
    options = {
        "grpc.so_reuseport": 1,
        "grpc.enable_channelz": 0,
        # The margin lets our own check answer, which names the setting.
        "grpc.max_receive_message_length": min(settings.max_predict_bytes + LARGE, 2**31 - 1),
        "grpc.max_concurrent_streams": MOST_STREAMS,
        "grpc.max_connection_idle_ms": min(settings.keep_alive * 1000, 2**31 - 1),
    }
    server = grpc.aio.server(handlers=[InferenceService(service).handler()], options=list(options.items()))
    health_pb2_grpc.add_HealthServicer_to_server(HealthService(service), server)
    POOL.Add(FileDescriptorProto.FromString(health_pb2.DESCRIPTOR.serialized_pb))
    reflection.enable_server_reflection((SERVICE, HEALTH_SERVICE), server, POOL)
    if service.certificate:
        server.add_secure_port(address, _credentials(service.certificate))
    else:
        server.add_insecure_port(address)
    return server


def _credentials(certificate: Certificate) -> Any:
    """gRPC asks for the certificate again at each new connection."""

    def current() -> Any:
        return grpc.ssl_server_certificate_configuration([certificate.pair])

    return grpc.dynamic_ssl_server_credentials(current(), current)
