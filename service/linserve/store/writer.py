"""Changing a store. Each change is decided on one state, and decided again if another writer changes it first."""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from linserve.errors import Conflict, Unavailable
from linserve.model import Card, Model
from linserve.store.backends.base import Backend, Damaged
from linserve.store.format.version_file import Versions
from linserve.store.log import ModelLog
from linserve.store.promotion import appends
from linserve.store.promotion.gate import judge
from linserve.store.state import State
from linserve.store.traffic import highest_recorded
from linserve.store.watch import Watch

# How long a claimed number may stay out of the log before its writer is taken for dead. Passing over
# a writer that is only slow is safe: it finds the log changed, and takes a new number.
CLAIM_SECONDS = 1.0
# Deleting needs room for a log entry, so this much is set aside for the day the disk is full.
RESERVE_KEY, RESERVE_BYTES = "reserve", 128 << 10
LIVE_MOVED = "live_moved"

logger = logging.getLogger("linserve.store")


class Writer:
    def __init__(self, backend: Backend, log: ModelLog, versions: Versions, watch: Watch) -> None:
        self._backend = backend
        self._log = log
        self._versions = versions
        self._watch = watch

    def save(self, model: Model, promote: str, extends: int | None, keep: int | None) -> Card:
        pauses = _pauses()
        while True:
            state = self._log.salvage(model.card.name)
            if extends is not None and (state.live != extends or state.salvaged):
                raise Conflict(f"{state.name}@{extends} is no longer the live version.", LIVE_MOVED)
            # In a restored backup the traffic may be newer than the log, and its records must not pass to this version.
            state = replace(state, highest=max(state.highest, highest_recorded(self._backend, state.name)))
            if card := self._try_to_save(model, state, promote, extends, keep):
                self._set_room_aside()
                return card
            time.sleep(next(pauses))

    def change(
        self, name: str, action: str, decide: Callable[[State], State], always: bool = False
    ) -> tuple[State, State]:
        """Log what `decide` makes of the model's state, if that differs or `always`. Returns both states."""
        pauses = _pauses()
        while True:
            before = self._log.salvage(name)
            try:
                after = decide(before)
            except Damaged:
                if not self._has_moved(before):  # Otherwise what it read may just have been deleted.
                    raise
            else:
                if after == before and not (before.salvaged or always):
                    # This may repeat a change that landed, but whose writer failed before leaving a notice.
                    self._announce(name)
                    return before, after
                if self._commit(after, action):
                    return before, after
            time.sleep(next(pauses))

    def collect(self, state: State) -> None:
        with _optional(f"Unused files of {state.name} stay until its next delete or prune"):
            self._versions.remove_unused(state)
        self._set_room_aside()

    def _try_to_save(
        self, model: Model, state: State, promote: str, extends: int | None, keep: int | None
    ) -> Card | None:
        """Claim a number and log it; None if `state`, on which every decision here rests, turns out stale."""
        live = self._versions.live(state)
        model = model.with_card(notes=[*model.card.notes, *appends.missed(model, state, self._versions)])
        # Pruning bounds the store already, so those versions need no deltas.
        version, earlier = state.highest + 1, extends if keep is None else None
        while not self._versions.claim(
            judged := judge(model.with_card(version=version), live, state, promote), earlier
        ):
            if version == state.highest + 1 and self._wait_for_next_entry(state):
                return None
            version += 1
        grown = state.with_version(version)
        grown = grown.promoted(version) if judged.card.live else grown
        after = grown if keep is None else grown.pruned(keep)
        if self._commit(after, f"save {version}"):
            if after.versions != grown.versions:
                self.collect(after)
            return judged.card
        # A writer that salvaged a damaged log may have taken the object in.
        if version not in (present := self._log.salvage(state.name)).versions:
            self._versions.remove(state.name, version)
        if earlier and earlier not in present.versions:
            self.collect(present)  # A base may have been written after its version was deleted.
        return None

    def _wait_for_next_entry(self, state: State) -> bool:
        """Wait for whoever claimed the next number to log it, which keeps numbers consecutive."""
        deadline, pauses = time.monotonic() + CLAIM_SECONDS, _pauses()
        while not self._has_moved(state):
            if time.monotonic() > deadline:
                return False
            time.sleep(next(pauses))
        return True

    def _has_moved(self, state: State) -> bool:
        return self._log.salvage(state.name).sequence != state.sequence

    def _commit(self, state: State, action: str) -> bool:
        try:
            logged = self._log.append(state, action)
        except Unavailable as fault:
            if fault.code != "store_full":
                raise
            self._backend.delete(RESERVE_KEY)
            logged = self._log.append(state, action)
        if logged:
            self._announce(state.name)
        return logged

    def _announce(self, name: str) -> None:
        with _optional(f"The change to {name} is stored, but servers may be slow to see it"):
            self._watch.announce(name)

    def _set_room_aside(self) -> None:
        if self._backend.is_disk:
            with suppress(Unavailable):
                # Random bytes, because a compressing file system gives zeros no room.
                self._backend.create(RESERVE_KEY, os.urandom(RESERVE_BYTES))


@contextmanager
def _optional(consequence: str) -> Iterator[None]:
    """For what follows a logged change: the change has happened, so a fault here must not report it as failed."""
    try:
        yield
    except Unavailable as fault:
        logger.warning("%s: %s", consequence, fault)


def _pauses() -> Iterator[float]:
    """Random and growing. Tries need no limit, because one is lost only when another writer has made progress."""
    longest = 0.002
    while True:
        yield random.uniform(0, longest)
        longest = min(2 * longest, 0.1)
