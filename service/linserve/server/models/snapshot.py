"""The store as a server last saw it: every model's versions and aliases."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from linserve.errors import Malformed, NotFound, Unavailable, listed, quoted, suggestion
from linserve.store import State, Unreadable

MOST_SUGGESTED = 30


class StoreSnapshot(NamedTuple):
    """The result of one poll of the store.

    `states` keeps the last readable state of a model that is now `unreadable`, and all of them in an `outage`.

    `stamps` are the shared change stamps as they were just before the store was polled, at time `taken`.
    `synced` is when the last successful poll began, or else the server did, and `demanded` when the last one began
    that a request asked for. Times are on the monotonic clock.
    """

    states: Mapping[str, State]
    unreadable: Mapping[str, Unreadable]
    outage: Unavailable | None
    stamps: Sequence[int]
    taken: float
    synced: float
    demanded: float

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

    def only_name(self, among: Container[str] | None = None) -> str:
        """The model that a request naming none means, when no default is set."""
        names = [name for name in {**self.states, **self.unreadable} if among is None or name in among]
        if len(names) == 1:
            return names[0]
        if names:
            raise Malformed(f'Say which model to use, as in "model": one of {listed(names)}.', "model_required")
        if self.outage:
            raise Unavailable(*self.outage.args)
        raise NotFound("There are no models yet. Train one with POST /train or `linserve train`.", "unknown_model")
