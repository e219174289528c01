"""The server's settings, declared once: each is a `serve` flag and a LINSERVE_* variable."""

from typing import Annotated

import msgspec
from msgspec import Meta

from linserve.options.declaration import DEFAULT_STORE, MAX_TERMS, about

Size = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(ge=0)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    store: Annotated[str, about("A folder, or s3://bucket/prefix.")] = DEFAULT_STORE
    host: Annotated[str, about("The address to listen on.")] = "127.0.0.1"
    port: Annotated[Annotated[int, Meta(ge=0, le=65535)], about("The port to listen on.")] = 8000
    workers: Annotated[Size | None, about("Serving processes.", default="the CPUs it may use")] = None
    default_model: Annotated[str | None, about("The model for requests that name none.")] = None
    required_models: Annotated[tuple[str, ...], about("Models to load before the server is ready.")] = ()
    admin_token: Annotated[str | None, about("The token for changes and for seeing training rows.")] = None
    read_token: Annotated[str | None, about("The token for everything else but probes and metrics.")] = None
    train_wait: Annotated[Seconds, about("Seconds that /train waits before it answers with a job.")] = 20
    max_predict_bytes: Annotated[Size, about("The largest prediction body.", default="32 MiB")] = 32 << 20
    max_train_bytes: Annotated[Size, about("The largest training body.", default="1 GiB")] = 1 << 30
    max_terms: Annotated[Size, about("The most terms a model trained here may have.")] = MAX_TERMS
    max_queued_jobs: Annotated[Size, about("The most training jobs that may wait.")] = 16
    train_timeout: Annotated[Seconds, about("Seconds after which a training job is stopped.")] = 3600
    train_memory: Annotated[Size | None, about("Bytes of memory at which a training job is stopped.")] = None
