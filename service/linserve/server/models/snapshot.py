"""This process's latest sight of the store: every model's versions and aliases."""

import logging
import threading
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import NamedTuple

from linserve.errors import Malformed, NotFound, Unavailable, listed, quoted, suggestion
from linserve.server import logs
from linserve.server.models.changes import SLOTS, Changes
from linserve.store import State, Store, Unreadable

# How long a request waits for another thread's look at a slow store before it makes do with the last one.
PATIENCE = 5
MOST_SUGGESTED = 30


class Sight(NamedTuple):
    """`states` keeps the last readable state of a model that is now `unreadable`, and all of them in an `outage`.

    `stamps` are the shared change stamps as they were just before the store was read, at time `taken`.
    """

    states: Mapping[str, State]
    unreadable: Mapping[str, Unreadable]
    outage: Unavailable | None
    stamps: Sequence[int]
    taken: float

    def state(self, name: str) -> State:
        if name in self.states:
            return self.states[name]
        if fault := self.unreadable.get(name) or self.outage:
            raise Unavailable(*fault.args)
        # Comparing spellings is slow enough that a stream of unknown names must not do it against thousands.
        known = list(self.states)
        near = known if len(known) <= MOST_SUGGESTED else [n for n in known if n[:2] == name[:2]] or known
        hint = suggestion(name, near[:MOST_SUGGESTED]) if known else "Train one with POST /train or `linserve train`."
        raise NotFound(f"There is no model {quoted(name)}. {hint}", "unknown_model")

    def only_name(self) -> str:
        """The model that a request naming none means, when no default is set."""
        names = list({**self.states, **self.unreadable})
        if len(names) == 1:
            return names[0]
        if names:
            raise Malformed(f'Say which model to use, as in "model": one of {listed(names)}.', "model_required")
        if self.outage:
            raise Unavailable(*self.outage.args)
        raise NotFound("There are no models yet. Train one with POST /train or `linserve train`.", "unknown_model")


class Follower:
    def __init__(self, store: Store, changes: Changes) -> None:
        self._store = store
        self._changes = changes
        self._looking = threading.Lock()
        unseen = Unavailable("The store has not answered yet. Try again shortly.", "store_unavailable")
        self.sight = Sight({}, {}, unseen, [-1] * SLOTS, 0)
        self.synced = monotonic()

    def look(self) -> Sight:
        """A sight taken after this call began. Callers that arrive together share one."""
        asked = monotonic()
        if self._looking.acquire(timeout=PATIENCE):
            try:
                if self.sight.taken < asked:
                    self.sight = self._take(self.sight)
            finally:
                self._looking.release()
        return self.sight

    def _take(self, last: Sight) -> Sight:
        stamps, taken = self._changes.stamps.tolist(), monotonic()
        try:
            found = self._store.states()
        except Unavailable as error:
            if not (last.outage and last.taken):
                logs.event("store_lost", logging.ERROR, code=error.code, reason=error.message)
            return last._replace(outage=Unavailable(*error.args), stamps=stamps, taken=taken)
        if last.outage and last.taken:
            logs.event("store_back", seconds=round(taken - self.synced, 1))
        self.synced = taken
        self._changes.announce_store_seen()
        unreadable = {name: fault for name, fault in found.items() if isinstance(fault, Unreadable)}
        readable = found | {name: last.states.get(name) for name in unreadable}
        states = {name: state for name, state in readable.items() if isinstance(state, State)}
        return Sight(states, unreadable, None, stamps, taken)
