"""The server's settings, declared once: each is a `serve` flag and a LINSERVE_* variable."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from linserve.errors import Invalid, LinserveError
from linserve.options import fields_of, parse_fields
from linserve.options.declaration import DEFAULT_STORE, MAX_TERMS, about

Size = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Seconds = Annotated[float, Meta(ge=0)]
Period = Annotated[float, Meta(ge=1)]

SIZE = re.compile(r"(?P<number>\d{1,12}(\.\d+)?) ?(?P<unit>[KMGT])(?P<binary>i)?B?", re.IGNORECASE | re.ASCII)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    store: Annotated[str, about("A folder, or s3://bucket/prefix.")] = DEFAULT_STORE
    host: Annotated[str, about("The address to listen on.")] = "127.0.0.1"
    port: Annotated[Port, about("The port to listen on.")] = 8000
    grpc_port: Annotated[Port | None, about("The port for gRPC, which needs the grpc extra.", default="no gRPC")] = None
    tls_cert: Annotated[str | None, about("A PEM file of the certificate and its chain, for TLS on both ports.")] = None
    tls_key: Annotated[str | None, about("A PEM file of that certificate's private key.")] = None
    workers: Annotated[Size | None, about("Serving processes.", default="the CPUs it may use")] = None
    default_model: Annotated[str | None, about("The model for requests that name none.")] = None
    required_models: Annotated[tuple[str, ...], about("Models to load before the server is ready.")] = ()
    # At most half the sync age at which the LinserveStoreStale alert fires.
    poll_interval: Annotated[
        Annotated[float, Meta(ge=0.1, le=30)] | None,
        about("Seconds between polls of the store for changes.", default="0.5 for a folder, 1.5 for S3"),
    ] = None
    admin_token: Annotated[str | None, about("The token for changes and for seeing training rows.")] = None
    read_token: Annotated[str | None, about("The token for everything else but probes and metrics.")] = None
    tokens_file: Annotated[str | None, about("A TOML file of named tokens, which is reread when it changes.")] = None
    train_wait: Annotated[Seconds, about("Seconds that /train waits before it answers with a job.")] = 20
    max_predict_bytes: Annotated[Size, about("The largest prediction body.", default="32 MiB")] = 32 << 20
    max_train_bytes: Annotated[Size, about("The largest training body.", default="1 GiB")] = 1 << 30
    max_terms: Annotated[Size, about("The most terms a model trained here may have.")] = MAX_TERMS
    max_queued_jobs: Annotated[Size, about("The most training jobs that may wait.")] = 16
    train_timeout: Annotated[Seconds, about("Seconds after which a training job is stopped.")] = 3600
    train_memory: Annotated[Size | None, about("Bytes of memory at which a training job is stopped.")] = None
    upload_timeout: Annotated[Period, about("Seconds after which a stalled request or reply is dropped.")] = 30
    keep_alive: Annotated[Size, about("Seconds that an idle connection stays open.")] = 650
    drain_delay: Annotated[Seconds, about("Seconds to keep serving, unready, after SIGTERM.")] = 0
    drift_window: Annotated[Period, about("Seconds of recent predictions that drift is measured on.")] = 3600
    record_buffer_bytes: Annotated[Size, about("A worker's memory for unwritten records.", default="128 MiB")] = (
        128 << 20
    )
    metrics_models: Annotated[Size, about("The most models that have series of their own in /metrics.")] = 100
    access_log: Annotated[bool, about("Log every request, not only the failed ones.")] = False


def read_settings(flags: Mapping[str, Any] | None = None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Settings from `flags`, then LINSERVE_* variables, then the defaults."""
    # A token mounted from a file often ends in a newline.
    found = {name: environ.get(_variable(name), "").strip() for name in fields_of(Settings)}
    # Kubernetes describes a Service called linserve, or linserve-grpc, to every pod in these variables.
    for name in ("port", "grpc_port"):
        if found[name].startswith("tcp://"):
            del found[name]
    values = found | dict(flags or {})
    return Settings(**{name: _parsed(name, value) for name, value in values.items()})


def _variable(name: str) -> str:
    return f"LINSERVE_{name.upper()}"


def _parsed(name: str, value: Any) -> Any:
    try:
        if name.endswith("_token") and value and not re.fullmatch(r"[!-~]+", value):
            raise Invalid(f"{name} takes only visible ASCII characters, with no spaces.", "invalid_option")
        if name.endswith(("_bytes", "_memory")) and (size := SIZE.fullmatch(str(value))):
            value = int(
                float(size["number"]) * (1024 if size["binary"] else 1000) ** " KMGT".index(size["unit"].upper())
            )
        return getattr(parse_fields(Settings, {name: value}), name)
    except LinserveError as error:
        where = f"--{name.replace('_', '-')} or {_variable(name)}"
        raise Invalid(f"{error} Check {where}.", "invalid_setting") from None
