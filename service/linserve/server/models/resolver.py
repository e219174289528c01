"""From a model reference to a loaded version, as the store has it now."""

from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from linserve.errors import LinserveError, NotFound, Unavailable, listed
from linserve.model import Model
from linserve.server import logs
from linserve.server.models.cache import Cache, Identity, Loaded, WouldBlock
from linserve.server.models.changes import ANY_MODEL, Changes
from linserve.server.models.snapshot import Follower, Sight
from linserve.server.monitoring.metrics import Metrics
from linserve.server.settings import Settings
from linserve.store import LIVE, Reference, Store, parse_reference

# However many requests name what does not exist, they cause one look at the store in this many seconds.
LOOK_AGAIN = 0.1
# Loading a large store takes several turns, so that changes are noticed meanwhile.
LOADING_TURN = 0.5


class Models:
    """Live versions are loaded ahead of use, and others when they are asked for."""

    def __init__(self, store: Store, settings: Settings, changes: Changes, metrics: Metrics) -> None:
        self.follower = Follower(store, changes)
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
        # References already resolved since the last sync, each with the change stamp that it rests on.
        self._resolved: dict[str | None, tuple[Loaded, int, int]] = {}

    def find(self, reference: str | None) -> Model:
        """The model that a reference means, or the default one. It may wait for the store."""
        return self.loaded(reference, may_block=True).model

    def names(self) -> list[str]:
        return list(self.sight().states)

    def sight(self) -> Sight:
        """The store as last seen, which includes every change made through this server."""
        return self._sight_for(ANY_MODEL, may_block=True)

    def loaded(self, text: str | None, may_block: bool) -> Loaded:
        resolved = self._resolved
        if (known := resolved.get(text)) and self._stamps[known[1]] == known[2]:
            return known[0]
        reference = self._default if text is None else parse_reference(text)
        slot = Changes.slot(reference.name) if reference else ANY_MODEL
        sight = self._sight_for(slot, may_block)
        try:
            loaded = self._resolve(sight, reference, may_block)
        except NotFound:
            # It may have been stored a moment ago, by another server or the command line.
            if sight.outage or monotonic() < sight.taken + LOOK_AGAIN:
                raise
            sight = self._look(may_block)
            loaded = self._resolve(sight, reference, may_block)
        resolved[text] = (loaded, slot, sight.stamps[slot])
        return loaded

    def why_unready(self) -> str | None:
        return f"These required models are not loaded: {listed(self._missing)}." if self._missing else None

    def aliases(self, sight: Sight) -> Iterator[tuple[str, Identity, str | None]]:
        """Each alias, the version that answers for it, and when that was created, if it has been read yet."""
        for name, state in sight.states.items():
            for alias, version in state.aliases.items():
                identity = Identity(name, version, state.origin)
                if self._cache.has_failed(identity):
                    identity = self._serving.get((name, alias), identity)
                loaded = self._cache.peek(identity)
                yield alias, identity, loaded.model.card.created if loaded else self._created.get(identity)

    def sync(self) -> None:
        """Catch up with the store: load what has gone live, and only then drop what is no longer needed."""
        sight = self.follower.look()
        self._resolved = {}
        required = {reference: self._preload(sight, reference) for reference in self._required}
        self._missing = [reference for reference, loaded in required.items() if loaded is None]
        if sight.outage:
            return
        for name, fault in sight.unreadable.items():
            self._cache.failed(Identity(name, 0, ""), fault)
        self._load_aliases(sight)
        for name, alias in list(self._serving):
            if name not in sight.states or alias not in sight.states[name].aliases:
                self._serving.pop((name, alias), None)
        live = {identity for (_, alias), identity in self._serving.copy().items() if alias == LIVE}
        self._kept = live | {loaded.identity for loaded in required.values() if loaded}
        self._cache.trim(self._kept, self._exists)

    def _load_aliases(self, sight: Sight) -> None:
        deadline = monotonic() + LOADING_TURN
        created = {}
        for name, state in sight.states.items():
            for alias, version in state.aliases.items():
                identity = Identity(name, version, state.origin)
                if identity in self._created:
                    created[identity] = self._created[identity]
                if monotonic() > deadline:
                    continue
                if alias == LIVE and self._serving.get((name, LIVE)) != identity:
                    self._preload(sight, Reference(name))
                elif alias != LIVE and identity not in created:
                    created[identity] = self._date_of(identity)
        self._created = created

    def _date_of(self, identity: Identity) -> str:
        with suppress(LinserveError):
            return self._store.card(identity.reference).created
        return ""

    def _preload(self, sight: Sight, reference: Reference) -> Loaded | None:
        with suppress(LinserveError):
            return self._resolve(sight, reference, may_block=True, retry=True)
        return None

    def _sight_for(self, slot: int, may_block: bool) -> Sight:
        sight = self.follower.sight
        return sight if sight.stamps[slot] == self._stamps[slot] else self._look(may_block)

    def _look(self, may_block: bool) -> Sight:
        if not may_block:
            raise WouldBlock
        return self.follower.look()

    def _resolve(self, sight: Sight, reference: Reference | None, may_block: bool, retry: bool = False) -> Loaded:
        """A version that fails to load is tried again for a request only when no earlier one can stand in."""
        reference = reference or Reference(sight.only_name())
        state = sight.state(reference.name)
        wanted = Identity(state.name, state.resolve(reference), state.origin)
        place = (state.name, reference.alias or LIVE) if reference.version is None else None
        before = self._serving.get(place) if place else None
        loaded = self._cache.held(wanted)
        if loaded is None:
            stand_in = self._cache.held(before) if before and self._exists(before) else None
            if stand_in and not retry and (sight.outage or self._cache.has_failed(wanted)):
                return stand_in
            try:
                loaded = self._load(wanted, sight, may_block)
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

    def _load(self, identity: Identity, sight: Sight, may_block: bool) -> Loaded:
        if sight.outage:
            raise Unavailable(*sight.outage.args)
        if not may_block:
            raise WouldBlock
        loaded = self._cache.load(identity)
        self._cache.trim(self._kept, self._exists)
        return loaded

    def _exists(self, identity: Identity) -> bool:
        """Version 0 stands for a model's log, which matters for as long as it is unreadable."""
        sight = self.follower.sight
        if not identity.version:
            return identity.name in sight.unreadable
        state = sight.states.get(identity.name)
        return state is not None and state.origin == identity.origin and identity.version in state.versions
