"""Polling every model's state at a cost that does not grow with the number of models.

After a change, its writer leaves a notice in `changes/`, where only the latest few are kept. A reader lists
that folder and rereads the models that have a new notice. Notices are hints and the logs are the truth, so a
sweep also checks the models one at a time. It finds the change of a writer that died before leaving its notice,
and files that were copied in or removed by hand.
"""

import re
import secrets
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from linserve.errors import Unavailable
from linserve.options import NAME_PATTERN
from linserve.store.backends.base import Backend, Unreadable, each
from linserve.store.log import ModelLog
from linserve.store.state import State

KEPT_NOTICES = 32

_NOTICE = re.compile(r"\d{12}\.[0-9a-f]{8}\.[a-z0-9_][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Catalogue:
    """What a poll found, and where the next one carries on. Polls that find no change share one `states` object.

    `states` has the last readable state of every model, deleted and `unreadable` ones included, in order of name.
    `notices` is None before the first poll. `swept` is the model that the sweep checked last, "" at the start of a
    round, and `sweeps` counts its steps.
    """

    states: Mapping[str, State] = field(default_factory=dict)
    unreadable: Mapping[str, Unreadable] = field(default_factory=dict)
    notices: tuple[str, ...] | None = None
    swept: str = ""
    sweeps: int = 0

    @property
    def names(self) -> set[str]:
        return {*self.states, *self.unreadable}


class Watch:
    def __init__(self, backend: Backend, log: ModelLog) -> None:
        self._backend = backend
        self._log = log
        self._lock = threading.Lock()
        self._latest = Catalogue()

    def announce(self, name: str) -> None:
        notices = self._list_notices()
        number = int(notices[-1].partition(".")[0]) + 1 if notices else 1
        self._backend.create(f"changes/{number:012}.{secrets.token_hex(4)}.{name}", b"")
        each(self._backend, lambda notice: self._backend.delete(f"changes/{notice}"), notices[: 1 - KEPT_NOTICES])

    def poll(self) -> dict[str, State | Unreadable]:
        """Every model that has a log, deleted ones included, in order of name."""
        with self._lock:
            self._latest = latest = self.updated(self._latest)
        found: dict[str, State | Unreadable] = {**latest.states, **latest.unreadable}
        return dict(sorted(found.items())) if latest.unreadable else found

    def resume(self, catalogue: Catalogue) -> None:
        """Carry on from a poll, which may be another process's. A model that it saw is a fault if it vanishes."""
        if catalogue.states is not self._latest.states:
            self._log.expect(catalogue.states.values())
        self._latest = catalogue

    def updated(self, last: Catalogue, sweep: bool = True, changed: Collection[str] = ()) -> Catalogue:
        """Poll the store: one request if nothing has changed, and one more with a step of the `sweep`.

        The models in `changed` are reread even without a notice.
        """
        notices = self._list_notices()
        catalogue = replace(last, notices=notices)
        if _has_missed_notices(last.notices, notices):
            return self._reread_all(catalogue)
        new_notices = set(notices).difference(last.notices or ())
        catalogue = self._reread(catalogue, {*changed, *(notice.split(".")[2] for notice in new_notices)})
        return self._sweep(catalogue) if sweep else catalogue

    def _sweep(self, last: Catalogue) -> Catalogue:
        """Check the next model or, after the last, the list of models. One unannounced change casts doubt on all."""
        name = next((name for name in last.states if name > last.swept), "")
        if not name:
            suspects = set(self._list_names(last)) ^ last.names
        elif self._backend.is_disk or not self._log.is_latest(last.states[name]):
            suspects = {name}
        else:
            suspects = set()
        if unreadable := sorted(last.unreadable):
            suspects |= set(unreadable) if self._backend.is_disk else {unreadable[last.sweeps % len(unreadable)]}
        catalogue = self._reread(replace(last, swept=name, sweeps=last.sweeps + 1), suspects)
        if catalogue.states is last.states and catalogue.unreadable.keys() == last.unreadable.keys():
            return catalogue
        return self._reread_all(catalogue)

    def _reread_all(self, last: Catalogue) -> Catalogue:
        return self._reread(last, {*self._list_names(last), *last.names})

    def _reread(self, last: Catalogue, names: set[str]) -> Catalogue:
        due, changes = list(names), {}
        unreadable = {name: fault for name, fault in last.unreadable.items() if name not in names}
        for name, found in zip(due, each(self._backend, self._read, due), strict=True):
            if isinstance(found, Unreadable):
                unreadable[name] = found
            elif found != last.states.get(name, State(name)):
                changes[name] = found
        states = dict(sorted({**last.states, **changes}.items())) if changes else last.states
        return replace(last, states=states, unreadable=unreadable)

    def _read(self, name: str) -> State | Unreadable:
        try:
            return self._log.read(name)
        except Unreadable as fault:
            return type(fault)(*fault.args)  # A copy holds no traceback.

    def _list_notices(self) -> tuple[str, ...]:
        return tuple(notice for notice in self._backend.list("changes") if _NOTICE.fullmatch(notice))

    def _list_names(self, last: Catalogue) -> list[str]:
        names = [name for name in self._backend.list("models") if re.match(NAME_PATTERN, name)]
        if last.states and not names:
            raise Unavailable(
                f"The models in the store {self._backend.location} have vanished. "
                "Bring them back, or restart to begin an empty store.",
                "store_unavailable",
            )
        return names


def _has_missed_notices(before: tuple[str, ...] | None, now: tuple[str, ...]) -> bool:
    """Whether notices may have come and gone between two polls. A store restored from `models/` has none at first."""
    if before is None:
        return True
    return before[-1] not in now if before else len(now) >= KEPT_NOTICES
