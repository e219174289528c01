"""The one path of a served prediction: a version is chosen, the rows are scored, and the outcome is observed.

It knows no transport. Each one passes a call and the codec of its wire format, and turns errors into its own form.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TypeVar

from linserve.arrays import Matrix
from linserve.errors import Invalid, LinserveError, TooLarge
from linserve.model import Model
from linserve.model.prediction import Prediction, PredictOptions, predict
from linserve.model.reading.rows import Read
from linserve.server import canary
from linserve.server.budget import UNCOUNTED, MemoryBudget, Reservation
from linserve.server.codecs.call import LARGE, LARGE_MATRIX, LARGE_REPLY, Call, Codec, DecodedRequest, PredictResult
from linserve.server.codecs.paths import labelled_version
from linserve.server.feedback.naming import NOTHING, RecordedTexts, as_written
from linserve.server.feedback.recorder import Recorder
from linserve.server.models.cache import LoadedModel, WithCanary, WouldBlock
from linserve.server.models.resolver import Models
from linserve.server.monitoring.drift import Drift
from linserve.server.monitoring.metrics import PREDICT_ERRORS, ServerMetrics
from linserve.server.processes.offload import offload
from linserve.server.settings import Settings
from linserve.server.tokens import Scope

Reply = TypeVar("Reply")
# A model's reference, and a version label.
Wanted = tuple[str | None, str | None]

# The memory budget of a worker, in bodies of the largest size.
BODIES_HELD = 4
BYTES_OF_A_REASON = 80
# Probabilities and contributions multiply a body's size, so the limit on bytes does not bound them.
MAX_EXTRA_FIGURES = 10_000_000
# About 20 ms of an event loop's time.
WORK_ON_LOOP = 20_000_000
BYTES_IN_ARRAY, BYTES_AS_TEXT = 8, 21


class Predictions:
    def __init__(
        self,
        settings: Settings,
        run_dir: Path,
        models: Models,
        metrics: ServerMetrics,
        drift: Drift,
        recorder: Recorder,
    ) -> None:
        self.max_body = settings.max_predict_bytes
        self.budget = MemoryBudget(BODIES_HELD * max(self.max_body, 16 * LARGE))
        self._default = settings.default_model
        self._run_dir = run_dir
        self._models = models
        self._metrics = metrics
        self._drift = drift
        self._recorder = recorder

    def predict(self, codec: Codec[Reply], call: Call, memory: Reservation, scope: Scope | None) -> Reply:
        """The encoded reply to `call`, from a model in its token's `scope`. Release `memory` once that has been sent.

        Unless the call `may_block`, it raises WouldBlock in place of waiting or of long work. Nothing has been
        counted then, and the call is to be repeated on a thread.
        """
        started, size = monotonic(), len(call.body)
        chosen: list[LoadedModel] = []
        written = None
        try:
            if size > UNCOUNTED or size > self.max_body:
                self.check_size(size)
                memory.grow_to(size)
            if size > LARGE and call.may_block:
                ask = partial(self._choose_for_side_process, chosen, scope)
                request, written = offload(self._run_dir, _read_all, codec.decode, call, callback=ask)
            elif size > LARGE_MATRIX:
                raise WouldBlock
            else:
                request = codec.decode(call)
                chosen.append(self.choose(request.options.model, request.version_label, call.may_block, scope=scope))
            (loaded,) = chosen
            model, options = loaded.model, request.options
            cells, warnings = request.read(model)
            is_trivial = len(cells) == 1 and options.interval is None
            reply_bytes = 0 if is_trivial else _reserve_reply(model, len(cells), options, call.may_block, memory)
            if request.ids is not None and len(request.ids) != len(cells):
                message = f"There are {len(request.ids):,} ids for {len(cells):,} rows. Give one for each row."
                raise Invalid(message, "invalid_ids")
            if type(loaded) is WithCanary:
                written = written or as_written(request, call, model, cells, warnings)
                answer = partial(PredictResult, warnings=warnings, reply_bytes=reply_bytes)
                return self._with_canary(loaded, request, cells, written, answer, codec, started)
            prediction = predict(model, cells, options)
            result = PredictResult(model, prediction, warnings, reply_bytes)
            if (recording := self._models.recording(loaded)) is None:
                reply = codec.encode(request, result)
            else:
                if written is None:
                    has_texts = warnings or request.may_name_columns
                    written = as_written(request, call, model, cells, warnings) if has_texts else NOTHING
                if (ids := request.ids) is None:
                    result.request_id, ids = self._recorder.name_rows(written.ids, request.request_id, len(cells))
                    result.ids = ids
                reply = codec.encode(request, result)
                self._recorder.offer(loaded, recording, ids, cells, prediction, written.unseen)
            loaded.metrics.predicted(len(cells), started, monotonic())
            self._drift.observe(loaded, cells, prediction.scores)
        except WouldBlock:
            raise
        except Exception as error:
            call.model = chosen[0].model if chosen else None
            self.observe_failure(error, *chosen)
            raise
        return reply

    def choose(
        self, reference: str | None, version_label: str | None = None, may_block: bool = True, *, scope: Scope | None
    ) -> LoadedModel:
        """The version that answers for a reference, or for the default model. It must be within the `scope`."""
        if scope is not None:
            reference = reference or self._default or self._models.snapshot(may_block).only_name(scope)
            scope.check(reference)
        if reference and version_label:
            reference = labelled_version(reference, version_label, self._models.aliases_of(reference, may_block))
        return self._models.loaded(reference, may_block)

    def check_size(self, size: int) -> None:
        if size > self.max_body:
            raise TooLarge(
                f"The body is larger than max_predict_bytes ({self.max_body:,} bytes, also once decompressed). "
                "Send fewer rows at a time, or raise that setting.",
                "body_too_large",
            )

    def observe_failure(self, error: Exception, loaded: LoadedModel | None = None) -> None:
        """Count a failed request. A transport calls it for one that it refuses before `predict`."""
        code, column = (error.code, error.column) if isinstance(error, LinserveError) else ("internal_error", None)
        if loaded is None:
            self._metrics.count(PREDICT_ERRORS, "", "", code)
        else:
            loaded.metrics.failed(code, monotonic())
            self._drift.count_refusal(loaded, column)

    def _with_canary(
        self,
        pair: WithCanary,
        request: DecodedRequest,
        cells: Matrix,
        written: RecordedTexts,
        result_of: Callable[[Model, Prediction], PredictResult],
        codec: Codec[Reply],
        started: float,
    ) -> Reply:
        """The end of `predict` for a model that has a canary. Each version records and counts its own rows."""
        recording, ids, request_id = self._models.recording(pair), request.ids, None
        if recording and ids is None:
            request_id, ids = self._recorder.name_rows(written.ids, request.request_id, len(cells))
        drawn = canary.drawn_rows(pair, request.ids or written.ids, request.request_id or request_id, len(cells))
        prediction, parts = canary.answer(pair, drawn, cells, written.unseen, request.options)
        result = result_of(parts[0].loaded.model, prediction)
        if request.ids is None:
            result.request_id, result.ids = request_id, ids
        reply = codec.encode(request, result)
        for loaded, rows, own_cells, unseen, own in parts:
            if recording:
                own_ids = ids and [ids[row] for row in rows.tolist()]
                self._recorder.offer(loaded, recording, own_ids, own_cells, own, unseen)
            loaded.metrics.predicted(len(rows), started, monotonic())
            self._drift.observe(loaded, own_cells, own.scores)
        return reply

    def _choose_for_side_process(
        self, chosen: list[LoadedModel], scope: Scope | None, wanted: Wanted
    ) -> tuple[Model, bool]:
        """The side process has no store, so it is sent this worker's copy of the model, and whether ids matter."""
        chosen.append(loaded := self.choose(*wanted, scope=scope))
        needs_ids = isinstance(loaded, WithCanary) or self._models.recording(loaded) is not None
        return Model(loaded.model.card, loaded.model.parameters), needs_ids


def _read_all(
    decode: Callable[[Call], DecodedRequest], call: Call, choose: Callable[[Wanted], tuple[Model, bool]]
) -> tuple[DecodedRequest, RecordedTexts]:
    """Runs in a side process. The request goes back with its cells in place of the parsed body."""
    request = decode(call)
    model, needs_ids = choose((request.options.model, request.version_label))
    rows = request.read(model)
    written = as_written(request, call, model, *rows) if needs_ids else NOTHING
    request.read, request.column = partial(_already_read, rows), None
    return request, written


def _already_read(rows: Read, _: Model) -> Read:
    return rows


def _reserve_reply(model: Model, rows: int, options: PredictOptions, may_block: bool, memory: Reservation) -> int:
    """Check and reserve the memory that scoring and replying take. Returns about how long the reply will be."""
    classes = model.card.classes or ()
    # Reasons are ranked from all the contributions.
    names = model.reader.names if options.explain or options.reasons else ()
    extra = len(classes) + len(names) * len(model.parameters.intercept)
    if rows * extra > MAX_EXTRA_FIGURES:
        message = (
            f"The reply would hold {rows * extra:,} probabilities and contributions, and the limit is "
            f"{MAX_EXTRA_FIGURES:,}. Send at most {MAX_EXTRA_FIGURES // extra:,} rows at a time."
        )
        raise TooLarge(message, "reply_too_large")
    figures = rows * (extra + (1 if options.interval is None else 3))
    words = max(map(len, map(str, classes))) if classes else 0
    if names:
        words += sum(map(len, names)) + min(options.reasons or 0, len(names)) * BYTES_OF_A_REASON
    reply_bytes = figures * BYTES_AS_TEXT + rows * words
    if not may_block and (
        reply_bytes > LARGE_REPLY or (options.interval is not None and model.predictor.spread_work(rows) > WORK_ON_LOOP)
    ):
        raise WouldBlock
    memory.grow_to(figures * BYTES_IN_ARRAY + min(reply_bytes, LARGE_REPLY))
    return reply_bytes
