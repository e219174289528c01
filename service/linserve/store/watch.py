"""Following every model's state at a cost that does not grow with the number of models.

After a change, its writer leaves a notice in `changes/`, where only the latest few are kept. A reader lists
that folder and reads again the models it has not seen a notice for. Notices are hints and the logs are the
truth: each poll also reads one model in turn, which finds the change of a writer that died before its notice.
"""

import re
import secrets
import threading

from linserve.errors import Unavailable
from linserve.options import NAME_PATTERN
from linserve.store.backends.base import Backend, Unreadable, each
from linserve.store.log import Log
from linserve.store.state import State

KEPT_NOTICES = 32

_NOTICE = re.compile(r"\d{12}\.[0-9a-f]{8}\.[a-z0-9_][a-z0-9_-]{0,63}")


class Watch:
    def __init__(self, backend: Backend, log: Log) -> None:
        self._backend = backend
        self._log = log
        self._lock = threading.Lock()
        self._states: dict[str, State | Unreadable] = {}
        self._notices: list[str] = []
        self._turns: list[str] = []

    def announce(self, name: str) -> None:
        notices = self._list_notices()
        number = int(notices[-1].partition(".")[0]) + 1 if notices else 1
        self._backend.create(f"changes/{number:012}.{secrets.token_hex(4)}.{name}", b"")
        for notice in notices[: 1 - KEPT_NOTICES]:
            self._backend.delete(f"changes/{notice}")

    def poll(self) -> dict[str, State | Unreadable]:
        """Every model that has a log, deleted ones included, in order of name."""
        with self._lock:
            notices = self._list_notices()
            due = self._due(notices)
            states = self._states | dict(zip(due, each(self._backend, self._read, due), strict=True))
            self._states = states if len(states) == len(self._states) else dict(sorted(states.items()))
            self._notices = notices
            return self._states

    def _due(self, notices: list[str]) -> list[str]:
        if not self._notices or self._notices[-1] not in notices:
            # This is the first poll, or notices have come and gone unseen.
            return list({*self._list_names(), *self._states})
        due = {notice.split(".")[2] for notice in set(notices) - set(self._notices)}
        due |= {name for name, state in self._states.items() if isinstance(state, Unreadable)}
        if not self._turns:
            self._turns = self._list_names()
            due |= set(self._turns) ^ set(self._states)
        if self._turns:
            due.add(self._turns.pop())
        return list(due)

    def _read(self, name: str) -> State | Unreadable:
        try:
            return self._log.read(name)
        except Unreadable as fault:
            return fault.with_traceback(None)

    def _list_notices(self) -> list[str]:
        return [notice for notice in self._backend.list("changes") if _NOTICE.fullmatch(notice)]

    def _list_names(self) -> list[str]:
        names = [name for name in self._backend.list("models") if re.match(NAME_PATTERN, name)]
        if self._states and not names:
            raise Unavailable(
                f"The models in the store {self._backend.location} have vanished. "
                "Bring them back, or restart to begin an empty store.",
                "store_unavailable",
            )
        return names
