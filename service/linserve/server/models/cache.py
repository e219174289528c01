"""The versions that this process holds in memory."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from time import monotonic
from typing import NamedTuple

from linserve.caching import cached_property
from linserve.errors import Unavailable
from linserve.model import Model
from linserve.server import logs
from linserve.server.monitoring.metrics import LOAD_FAILURES, ServerMetrics, VersionMetrics
from linserve.store import Reference, Store

# Beside the versions that must stay, at most this many versions and bytes are kept.
SPARE_VERSIONS, SPARE_BYTES = 32, 256 << 20
RETRY = 2


class WouldBlock(Exception):
    """The work needs the store or another process, and the caller is on an event loop."""


class Identity(NamedTuple):
    """What identifies a version's content. `origin` tells apart two stores' models of one name."""

    name: str
    version: int
    origin: str

    @property
    def reference(self) -> Reference:
        return Reference(self.name, self.version)


class LoadedModel:
    """A version in memory, with what serving it needs."""

    def __init__(self, identity: Identity, model: Model, metrics: ServerMetrics) -> None:
        self.identity = identity
        self.model = model
        self._metrics = metrics
        interval_model = model.parameters.interval_model
        self.size = model.parameters.weights.nbytes + (interval_model.inverse_factor.nbytes if interval_model else 0)

    @cached_property
    def metrics(self) -> VersionMetrics:
        return VersionMetrics(self._metrics, self.identity.name, self.identity.version)


class WithCanary(LoadedModel):
    """What a reference to the live version resolves to while a `canary` has a `share` of its traffic."""

    def __init__(self, live: LoadedModel, canary: LoadedModel, share: float) -> None:
        super().__init__(live.identity, live.model, live._metrics)
        self.live, self.canary, self.share = live, canary, share

    @cached_property
    def metrics(self) -> VersionMetrics:
        return self.live.metrics


class Cache:
    """A least-recently-used cache of loaded versions, which also remembers those that failed to load."""

    def __init__(self, store: Store, metrics: ServerMetrics) -> None:
        self._store = store
        self._metrics = metrics
        self._held: OrderedDict[Identity, LoadedModel] = OrderedDict()
        self._failures: dict[Identity, tuple[float, Unavailable]] = {}
        self._arranging = threading.Lock()
        # Requests for one version wait for a single read of it, and seldom for another version's.
        self._reading = [threading.Lock() for _ in range(32)]

    def peek(self, identity: Identity) -> LoadedModel | None:
        return self._held.get(identity)

    def held(self, identity: Identity) -> LoadedModel | None:
        """As `peek`, but it counts as a use."""
        with self._arranging:
            if identity in self._held:
                self._held.move_to_end(identity)
            return self._held.get(identity)

    def has_failed(self, identity: Identity) -> bool:
        return identity in self._failures

    def load(self, identity: Identity) -> LoadedModel:
        """Read a version unless it is held. One that has just failed is not read again for RETRY seconds."""
        with self._reading[hash(identity) % len(self._reading)]:
            if loaded := self.held(identity):
                return loaded
            when, error = self._failures.get(identity, (0, None))
            if error and monotonic() < when + RETRY:
                raise Unavailable(*error.args)
            try:
                loaded = LoadedModel(identity, self._store.load(identity.reference, training_data=False), self._metrics)
            except Unavailable as fault:
                self.failed(identity, fault)
                raise
            self._failures.pop(identity, None)
            with self._arranging:
                self._held[identity] = loaded
            return loaded

    def failed(self, identity: Identity, fault: Unavailable) -> None:
        """Count a failure to read, at most once in RETRY seconds, and log the first."""
        when, known = self._failures.get(identity, (0, None))
        if known is None:
            place = {"model": identity.name, "version": identity.version or None}
            logs.event("model_load_failed", logging.ERROR, **place, code=fault.code, reason=fault.message)
        if known is None or monotonic() >= when + RETRY:
            self._failures[identity] = (monotonic(), Unavailable(*fault.args))
            self._metrics.count(LOAD_FAILURES, identity.name)

    def trim(self, kept: Collection[Identity], exists: Callable[[Identity], bool]) -> None:
        """Drop deleted versions, then the least recently used of those not `kept`, but never the last one used."""
        for identity in list(self._failures):
            if not exists(identity):
                self._failures.pop(identity, None)
        count = size = 0
        with self._arranging:
            for identity in [identity for identity in reversed(self._held) if identity not in kept]:
                count, size = count + 1, size + self._held[identity].size
                if not exists(identity) or count > SPARE_VERSIONS or (count > 1 and size > SPARE_BYTES):
                    del self._held[identity]
