"""From a model reference to a loaded version, as the store has it now."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic

from linserve.errors import LinserveError, NotFound, Unavailable, listed
from linserve.model import Model
from linserve.server import logs
from linserve.server.models.cache import Cache, Identity, LoadedModel, WithCanary, WouldBlock
from linserve.server.models.changes import ANY_MODEL, Changes
from linserve.server.models.poller import Poller
from linserve.server.models.snapshot import StoreSnapshot
from linserve.server.monitoring.metrics import ServerMetrics
from linserve.server.settings import Settings
from linserve.store import LIVE, Reference, Store, parse_reference
from linserve.store.recording import Recording

# However many requests name what does not exist, they cause one poll of the store in this many seconds.
POLL_AGAIN = 0.1
# Loading a large store takes several turns, so that changes are noticed meanwhile.
LOADING_TURN = 0.5
# With no change in the store, unfinished and failed loads are taken up again after this many seconds.
REFRESH = 0.5


class Models:
    """Resolves references. Live versions and canaries are loaded ahead of use, and others on request."""

    def __init__(
        self, store: Store, settings: Settings, changes: Changes, metrics: ServerMetrics, run_dir: Path
    ) -> None:
        self.poller = Poller(store, changes, run_dir, settings.poll_interval)
        self._store = store
        self._cache = Cache(store, metrics)
        self._stamps = changes.stamps
        self._default = parse_reference(settings.default_model) if settings.default_model else None
        self._required = [parse_reference(text) for text in settings.required_models]
        self._missing = self._required
        # The version that each alias in use last loaded. It goes on serving if the alias moves to a damaged one.
        self._serving: dict[tuple[str, str], Identity] = {}
        self._kept: set[Identity] = set()
        self._created: dict[Identity, str] = {}
        # References already resolved since the last refresh, each with the change stamp that it rests on.
        self._resolved: dict[str | None, tuple[LoadedModel, int, int]] = {}
        self._applied, self._refresh_due = self.poller.snapshot, 0.0

    def find(self, reference: str | None) -> Model:
        """The model that a reference means, or the default one. It may wait for the store."""
        return self.loaded(reference, may_block=True).model

    def names(self) -> list[str]:
        return list(self.snapshot().states)

    def snapshot(self, may_block: bool = True) -> StoreSnapshot:
        """The store as last seen, which includes every change made through this server."""
        return self._snapshot_for(ANY_MODEL, may_block)

    def loaded(self, text: str | None, may_block: bool) -> LoadedModel:
        resolved = self._resolved
        if (known := resolved.get(text)) and self._stamps[known[1]] == known[2]:
            return known[0]
        reference = self._default if text is None else parse_reference(text)
        slot = Changes.slot(reference.name) if reference else ANY_MODEL
        snapshot = self._snapshot_for(slot, may_block)
        try:
            loaded = self._resolve(snapshot, reference, may_block)
        except NotFound:
            # It may have been stored a moment ago, by another server or the command line.
            if snapshot.outage or monotonic() < snapshot.demanded + POLL_AGAIN:
                raise
            if not may_block:
                raise WouldBlock from None
            snapshot = self.poller.poll()
            loaded = self._resolve(snapshot, reference, may_block)
        if reference is None or (reference.version is None and reference.alias in (None, LIVE)):
            loaded = self._with_canary(snapshot, loaded, may_block)
        resolved[text] = (loaded, slot, snapshot.stamps[slot])
        return loaded

    def recording(self, loaded: LoadedModel) -> Recording | None:
        """The setting of a version's model, if that is being recorded."""
        state = self.poller.snapshot.states.get(loaded.identity.name)
        return state.recording if state and state.recording and state.recording.share else None

    def aliases_of(self, name: str, may_block: bool) -> Collection[str]:
        """A model's aliases, or none if the snapshot has no such model."""
        state = self._snapshot_for(Changes.slot(name), may_block).states.get(name)
        return state.aliases if state else ()

    def why_unready(self) -> str | None:
        if self._missing:
            return f"These required models are not loaded: {listed(self._missing)}."
        snapshot = self.poller.snapshot
        # Only a worker that started during the outage, so replicas that can still answer stay in service.
        if snapshot.outage and not self._serving and any(state.live for state in snapshot.states.values()):
            return "The store is lost, and this worker has loaded no model. The log has the cause under store_lost."
        return None

    def aliases(self, snapshot: StoreSnapshot) -> Iterator[tuple[str, Identity, str | None]]:
        """Each alias, the version that answers for it, and when that was created, if it has been read yet."""
        for name, state in snapshot.states.items():
            for alias, version in state.aliases.items():
                identity = Identity(name, version, state.origin)
                if self._cache.has_failed(identity):
                    identity = self._serving.get((name, alias), identity)
                loaded = self._cache.peek(identity)
                yield alias, identity, loaded.model.card.created if loaded else self._created.get(identity)

    def sync_if_due(self) -> None:
        """Poll the store if that is due, and bring the loaded versions into line with it. Most calls do nothing."""
        snapshot = self.poller.poll_if_due()
        if snapshot.states is not self._applied.states or monotonic() >= self._refresh_due:
            self.refresh(snapshot)

    def refresh(self, snapshot: StoreSnapshot) -> None:
        """Load what has gone live, and only then drop what is no longer needed."""
        self._applied, self._refresh_due = snapshot, monotonic() + REFRESH
        self._resolved = {}
        required = {reference: self._preload(snapshot, reference) for reference in self._required}
        self._missing = [reference for reference, loaded in required.items() if loaded is None]
        if snapshot.outage:
            return
        for name, fault in snapshot.unreadable.items():
            self._cache.failed(Identity(name, 0, ""), fault)
        self._load_aliases(snapshot)
        for name, alias in list(self._serving):
            if name not in snapshot.states or alias not in snapshot.states[name].aliases:
                self._serving.pop((name, alias), None)
        live = {identity for (_, alias), identity in self._serving.copy().items() if alias == LIVE}
        tried = (Reference(name, state.canary.version) for name, state in snapshot.states.items() if state.canary)
        needed = [*required.values(), *(self._preload(snapshot, reference) for reference in tried)]
        self._kept = live | {loaded.identity for loaded in needed if loaded}
        self._cache.trim(self._kept, self._exists)

    def _with_canary(self, snapshot: StoreSnapshot, live: LoadedModel, may_block: bool) -> LoadedModel:
        """A canary that cannot be loaded takes no traffic. Nor does one beside a stand-in, which it may not suit."""
        state = snapshot.state(live.identity.name)
        if state.canary and state.live == live.identity.version:
            with suppress(Unavailable, NotFound):
                canary = self._resolve(snapshot, Reference(state.name, state.canary.version), may_block)
                return WithCanary(live, canary, state.canary.share)
        return live

    def _load_aliases(self, snapshot: StoreSnapshot) -> None:
        deadline = monotonic() + LOADING_TURN
        created = {}
        for name, state in snapshot.states.items():
            for alias, version in state.aliases.items():
                identity = Identity(name, version, state.origin)
                if identity in self._created:
                    created[identity] = self._created[identity]
                if monotonic() > deadline:
                    continue
                if alias == LIVE and self._serving.get((name, LIVE)) != identity:
                    self._preload(snapshot, Reference(name))
                elif alias != LIVE and identity not in created:
                    created[identity] = self._date_of(identity)
        self._created = created

    def _date_of(self, identity: Identity) -> str:
        with suppress(LinserveError):
            return self._store.card(identity.reference).created
        return ""

    def _preload(self, snapshot: StoreSnapshot, reference: Reference) -> LoadedModel | None:
        with suppress(LinserveError):
            return self._resolve(snapshot, reference, may_block=True, retry=True)
        return None

    def _snapshot_for(self, slot: int, may_block: bool) -> StoreSnapshot:
        snapshot = self.poller.snapshot
        if snapshot.stamps[slot] == self._stamps[slot]:
            return snapshot
        if not may_block:
            raise WouldBlock
        return self.poller.catch_up(slot)

    def _resolve(
        self, snapshot: StoreSnapshot, reference: Reference | None, may_block: bool, retry: bool = False
    ) -> LoadedModel:
        """A version that fails to load is tried again for a request only when no earlier one can stand in."""
        reference = reference or Reference(snapshot.only_name())
        state = snapshot.state(reference.name)
        wanted = Identity(state.name, state.resolve(reference), state.origin)
        place = (state.name, reference.alias or LIVE) if reference.version is None else None
        before = self._serving.get(place) if place else None
        loaded = self._cache.held(wanted)
        if loaded is None:
            stand_in = self._cache.held(before) if before and self._exists(before) else None
            if stand_in and not retry and (snapshot.outage or self._cache.has_failed(wanted)):
                return stand_in
            try:
                loaded = self._load(wanted, snapshot, may_block)
            except Unavailable:
                if stand_in:
                    return stand_in
                raise
        if place and before != wanted:
            self._serving[place] = wanted
            if place[1] == LIVE:
                self._kept.add(wanted)
            if before:
                logs.event("model_switched", model=state.name, alias=place[1], version=wanted.version)
        return loaded

    def _load(self, identity: Identity, snapshot: StoreSnapshot, may_block: bool) -> LoadedModel:
        if snapshot.outage:
            raise Unavailable(*snapshot.outage.args)
        if not may_block:
            raise WouldBlock
        loaded = self._cache.load(identity)
        self._cache.trim(self._kept, self._exists)
        return loaded

    def _exists(self, identity: Identity) -> bool:
        """Version 0 stands for a model's log, which matters for as long as it is unreadable."""
        snapshot = self.poller.snapshot
        if not identity.version:
            return identity.name in snapshot.unreadable
        state = snapshot.states.get(identity.name)
        return state is not None and state.origin == identity.origin and identity.version in state.versions
