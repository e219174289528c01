"""A prediction request from its bytes to its answer. Flask's view and the direct lane both call this."""

from collections.abc import Mapping
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from time import monotonic
from urllib.parse import parse_qs

from linserve.errors import LinserveError, TooLarge
from linserve.model import Model
from linserve.server.access import Access, Headers
from linserve.server.http.compression import decompressed
from linserve.server.http.replies import Answer, failure
from linserve.server.models.cache import Loaded, WouldBlock
from linserve.server.models.resolver import Models
from linserve.server.monitoring.drift import Drift
from linserve.server.monitoring.metrics import PREDICT_ERRORS, Metrics
from linserve.server.processes.offload import offload
from linserve.server.protocols.call import LARGE, LARGE_MATRIX, Call, FindModel, Handler, Reply, Route
from linserve.server.settings import Settings


class Predictions:
    def __init__(
        self, settings: Settings, run_dir: Path, access: Access, models: Models, metrics: Metrics, drift: Drift
    ) -> None:
        self.limit = settings.max_predict_bytes
        self._run_dir = run_dir
        self._access = access
        self._models = models
        self._metrics = metrics
        self._drift = drift

    def admit(self, headers: Headers) -> None:
        """Refuse, before its body is read, a request that the headers already rule out."""
        self._access.check_read(headers)
        declared = headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > self.limit:
            raise self._too_large()

    def answer(self, route: Route, call: Call, may_block: bool) -> Answer:
        """The answer to an admitted call whose body is as it was sent, read up to just past `limit`.

        Unless it `may_block`, it raises WouldBlock in place of waiting for the store or for another process.
        """
        started = monotonic()
        used: Loaded | None = None

        def find(reference: str | None) -> Model:
            nonlocal used
            used = self._models.loaded(reference, may_block)
            return used.model

        try:
            if "content-encoding" in call.headers:
                call = self._decompressed(call, may_block)
            if len(call.body) > self.limit:
                raise self._too_large()
            if len(call.body) > LARGE_MATRIX and not may_block:
                raise WouldBlock
            call.may_block = may_block
            large = may_block and len(call.body) > LARGE
            reply = self._elsewhere(route.handler, call, find) if large else route.handler(call, find)
            if used is not None:
                used.metrics.predicted(len(reply.cells), started, monotonic())
                self._drift.observe(used, reply.cells, reply.scores)
        except WouldBlock:
            raise
        except Exception as error:
            return self.refuse(route, error, used)
        return Answer(200, reply.body, reply.content_type, reply.headers)

    def refuse(self, route: Route, error: Exception, used: Loaded | None = None) -> Answer:
        answer = failure(error, route.error_body)
        assert answer.fault is not None
        if used is None:
            self._metrics.count(PREDICT_ERRORS, "", "", answer.fault["code"])
        else:
            used.metrics.failed(answer.fault["code"], monotonic())
            answer.fault.update(model=used.model.card.name, version=used.model.card.version)
        return answer

    def _elsewhere(self, handler: Handler, call: Call, find: FindModel) -> Reply:
        """The side process has no store. It says which model the body names, and is then sent this worker's copy."""

        def find_bare(reference: str | None) -> Model:
            model = find(reference)
            return Model(model.card, model.parameters)

        return offload(self._run_dir, handler, call, callback=find_bare)

    def _decompressed(self, call: Call, may_block: bool) -> Call:
        if len(call.body) > self.limit:
            return call
        most = self.limit if may_block else min(self.limit, LARGE_MATRIX)
        body = decompressed(BytesIO(call.body), call.headers["content-encoding"]).read(most + 1)
        return Call(body, call.headers, call.query, call.path)

    def _too_large(self) -> LinserveError:
        return TooLarge(
            f"The body is larger than max_predict_bytes ({self.limit:,} bytes, also once decompressed). "
            "Send fewer rows at a time, or raise that setting.",
            "body_too_large",
        )


@lru_cache(maxsize=128)
def query_of(text: bytes) -> Mapping[str, str]:
    """A repeated key's values become one list, which an option that takes a single value then refuses."""
    return {key: ",".join(dict.fromkeys(values)) for key, values in parse_qs(text.decode(errors="replace")).items()}
