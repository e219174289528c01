"""Polling the store once for a whole server.

Whichever worker finds a poll due makes it, and shares the result through the run folder. The others adopt that,
as does a worker that replaces a dead one, which therefore knows which models ought to be there and since when the
store has been silent. If the result cannot be shared, as on a full disk, each worker finds its own poll due.
"""

import fcntl
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from linserve.errors import Unavailable
from linserve.server import logs
from linserve.server.models.changes import SLOTS, Changes
from linserve.server.models.shared_value import SharedValue
from linserve.server.models.snapshot import StoreSnapshot
from linserve.server.processes.run_folder import claim, shared_file
from linserve.store import State, Store
from linserve.store.watch import Catalogue

# S3 charges for each request. With a step of the sweep in every fourth poll, an idle server makes 0.8 a second.
FOLDER_INTERVAL, S3_INTERVAL, S3_SWEEP_EVERY = 0.5, 1.5, 4
# How long a request waits for another's poll of a slow store before it makes do with the last snapshot.
PATIENCE = 5


class _Poll(NamedTuple):
    """The outcome of a server's `number`th poll, and when it `ended`. `StoreSnapshot` explains the other fields."""

    number: int
    catalogue: Catalogue
    outage: Unavailable | None
    stamps: list[int]
    taken: float
    synced: float
    demanded: float
    ended: float


class Poller:
    """Polls the store once for all the workers.

    Make it before the workers are forked, so that its files stay shared even if the run folder is removed.
    """

    def __init__(self, store: Store, changes: Changes, run_dir: Path, interval: float | None) -> None:
        self._watch = store.watch
        self._changes = changes
        self._interval = interval or (FOLDER_INTERVAL if store.backend.is_disk else S3_INTERVAL)
        self._sweep_every = 1 if store.backend.is_disk else S3_SWEEP_EVERY
        self._lock_file = shared_file(run_dir / "poll.lock")
        # The states are large and seldom change, so they are shared apart, and a poll names them by their checksum.
        self._shared_poll = SharedValue[tuple[_Poll, int]](shared_file(run_dir / "poll"))
        self._shared_states = SharedValue[Mapping[str, State]](shared_file(run_dir / "states"))
        self._polling, self._sharing = threading.Lock(), threading.Lock()
        unseen = Unavailable("The store has not answered yet. Try again shortly.", "store_unavailable")
        self._last = _Poll(0, Catalogue(), unseen, [-1] * SLOTS, 0, monotonic(), -math.inf, -self._interval)
        self.snapshot = StoreSnapshot({}, {}, unseen, self._last.stamps, 0, self._last.synced, -math.inf)

    def poll_if_due(self) -> StoreSnapshot:
        """The server's latest snapshot. It never waits for a poll that another thread or worker is making."""
        return self._poll_unless(lambda last: monotonic() < last.ended + self._interval, patience=0)

    def poll(self) -> StoreSnapshot:
        """A snapshot taken after this call began. Callers that arrive together share one."""
        asked = monotonic()
        return self._poll_unless(lambda last: last.taken >= asked, PATIENCE, on_demand=True)

    def catch_up(self, slot: int) -> StoreSnapshot:
        """A snapshot that includes every change announced in `slot` before this call."""
        asked, stamp = monotonic(), self._changes.stamps[slot]
        return self._poll_unless(lambda last: last.stamps[slot] == stamp or last.taken >= asked, PATIENCE)

    def _poll_unless(
        self, is_fresh: Callable[[_Poll], bool], patience: float, on_demand: bool = False
    ) -> StoreSnapshot:
        deadline = monotonic() + patience
        while not is_fresh(self._adopt()):
            with self._try_lock() as is_locked:
                if is_locked:
                    if not is_fresh(last := self._adopt()):
                        self._publish(self._poll_after(last, on_demand))
                    break
            if monotonic() >= deadline:
                break
            time.sleep(0.002)
        return self.snapshot

    @contextmanager
    def _try_lock(self) -> Iterator[bool]:
        """A record lock excludes other processes and dies with its holder, but does not exclude its threads."""
        with ExitStack() as stack:
            if is_locked := self._polling.acquire(blocking=False):
                stack.callback(self._polling.release)
                if is_locked := claim(self._lock_file):
                    stack.callback(fcntl.lockf, self._lock_file, fcntl.LOCK_UN)
            yield is_locked

    def _poll_after(self, last: _Poll, on_demand: bool) -> _Poll:
        stamps, taken = self._changes.stamps.tolist(), monotonic()
        # A change made through this server is reread even if its writer could leave no notice.
        slots = {slot for slot, stamp in enumerate(stamps) if stamp != last.stamps[slot]}
        changed = [name for name in last.catalogue.states if Changes.slot(name) in slots] if slots else []
        # An outage may be one that only the sweep can see, so it is not over until the sweep says so.
        sweep = last.outage is not None or last.number % self._sweep_every == 0
        try:
            catalogue, outage, synced = self._watch.updated(last.catalogue, sweep, changed), None, taken
        except Unavailable as error:
            catalogue, outage, synced = last.catalogue, Unavailable(*error.args), last.synced
        demanded = taken if on_demand else last.demanded
        return _Poll(last.number + 1, catalogue, outage, stamps, taken, synced, demanded, monotonic())

    def _publish(self, poll: _Poll) -> None:
        with self._sharing:
            self._shared_states.write(poll.catalogue.states)
            stateless = poll._replace(catalogue=replace(poll.catalogue, states={}))
            self._shared_poll.write((stateless, self._shared_states.checksum))
            self._install(poll)

    def _adopt(self) -> _Poll:
        """Take over the shared poll if it is newer than this process's, and return the newer."""
        with self._sharing:
            poll, checksum = self._shared_poll.read() or (self._last, None)
            if poll.taken > self._last.taken:
                states = self._shared_states.read()
                if states is not None and self._shared_states.checksum == checksum:
                    self._install(poll._replace(catalogue=replace(poll.catalogue, states=states)))
            return self._last

    def _install(self, poll: _Poll) -> None:
        last, catalogue = self._last, poll.catalogue
        was_lost = last.number and last.outage
        if poll.outage and not was_lost:
            logs.event("store_lost", logging.ERROR, code=poll.outage.code, reason=poll.outage.message)
        elif was_lost and not poll.outage:
            logs.event("store_back", seconds=round(poll.taken - last.synced, 1))
        if not poll.outage:
            self._changes.announce_store_seen()
        self._watch.resume(catalogue)
        states = self.snapshot.states
        if catalogue.states is not last.catalogue.states:
            states = {name: state for name, state in catalogue.states.items() if state.versions}
        self._last = poll
        self.snapshot = StoreSnapshot(
            states, catalogue.unreadable, poll.outage, poll.stamps, poll.taken, poll.synced, poll.demanded
        )
