"""Each model's log. Entry n+1 is claimed by create-if-absent, so of two changes to state n exactly one happens.

An entry holds the whole resulting state, so a reader needs only the last. Entries are never removed: that
would let a slow writer claim a number again.
"""

import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec

from linserve.model.card import timestamp
from linserve.store.backends.base import Backend, Damaged, Unreadable, numbered
from linserve.store.canary import Canary
from linserve.store.format.envelope import damaged, seal, unseal
from linserve.store.format.version_file import Versions
from linserve.store.recording import Recording
from linserve.store.state import State
from linserve.store.traffic import has_traffic, recording_set_in


class ModelLog:
    def __init__(self, backend: Backend, versions: Versions) -> None:
        self._backend = backend
        self._versions = versions
        self._seen: dict[str, int] = {}

    def read(self, name: str) -> State:
        """The present state, which has no versions if the model was deleted or never existed."""
        return self._entry(name, self._last(name))

    def is_latest(self, state: State) -> bool:
        """Whether the log still ends at the entry that `state` was read from. This takes one request."""
        return self._backend.last_number(_folder(state.name), state.sequence) == state.sequence

    def expect(self, states: Iterable[State]) -> None:
        """Note that these logs exist, so that a missing one is reported and not taken for a model that never was."""
        for state in states:
            self._seen[state.name] = max(state.sequence, self._seen.get(state.name, 0))

    def salvage(self, name: str) -> State:
        """As `read`, but past damage: the last intact state, with the versions that have an object now."""
        last = self._last(name)
        for sequence in range(last, -1, -1):
            with suppress(Damaged):
                state = self._entry(name, sequence)
                break
        if 0 < last == state.sequence:
            return state if state.recording else self.with_unlogged_recording(state)
        present = self._versions.numbers(name)
        # With no log, one object is a first save in progress. More are the versions of a log that was lost.
        if last == 0 and len(present) < 2:
            return state
        # Each lost entry may have given out a number whose object is gone too.
        highest = max([state.highest + last - state.sequence, *present])
        for version in present:
            if version > state.highest:
                state = state.with_version(version)
        state = state.without(set(state.versions) - set(present))
        # A lost entry may have ended the canary.
        return replace(self.with_unlogged_recording(state), highest=highest, sequence=last, salvaged=True, canary=None)

    def with_unlogged_recording(self, state: State) -> State:
        """With the recording setting of a later entry, which is damaged or was not in the backup that was restored.

        Without it, the model's traffic would be out of reach, and then be removed as that of a deleted model.
        """
        later = range(state.sequence + 1, sys.maxsize)
        recording = recording_set_in(self._backend, state.name, later) if state.versions else None
        return replace(state, recording=recording) if recording else state

    def append(self, state: State, action: str) -> bool:
        """Record a changed state; False if another writer has changed the state that it came from."""
        sequence, marker = state.sequence + 1, secrets.token_hex(8)
        entry = {
            "action": action,
            "time": timestamp(),
            "sequence": sequence,
            "marker": marker,
            "origin": state.origin or marker,
            "highest": state.highest,
            "aliases": dict(state.aliases),
            "rolled_back": state.rolled_back,
            "versions": _runs(state.versions),
            "waiting": _runs(state.waiting),
            "history": _runs(state.history),
            "recording": msgspec.to_builtins(state.recording),
            "canary": msgspec.to_builtins(state.canary),
        }
        created = self._backend.create(_key(state.name, sequence), seal(entry))
        if created:
            self._seen[state.name] = sequence
        return created

    def _last(self, name: str) -> int:
        seen = self._seen.get(name, 0)
        if last := self._backend.last_number(_folder(name), seen):
            self._seen[name] = last
        elif seen:
            raise Unreadable(
                f"The log of model {name!r} has vanished from the store. Bring it back, or restart to go on without.",
                "store_unavailable",
            )
        return last

    def _entry(self, name: str, sequence: int) -> State:
        if not sequence:
            return State(name)
        entry = self._document(name, sequence)
        return State(
            name=name,
            versions=_numbers(entry["versions"]),
            aliases=entry["aliases"],
            history=_numbers(entry["history"]),
            waiting=_numbers(entry["waiting"]),
            rolled_back=entry["rolled_back"],
            highest=entry["highest"],
            origin=entry["origin"],
            marker=entry["marker"],
            sequence=sequence,
            recording=self._recording(name, entry),
            # Release 0.2.0 leaves it out, so any change by that release ends a canary.
            canary=msgspec.convert(entry.get("canary"), Canary | None),
        )

    def _document(self, name: str, sequence: int) -> Any:
        key = _key(name, sequence)
        what = f"The log of model {name!r} ({key} in the store)"
        entry = unseal(self._backend.get(key) or b"", what)
        if entry["sequence"] != sequence:
            raise damaged(what, f"holds entry {entry['sequence']} instead")
        return entry

    def _recording(self, name: str, entry: Any) -> Recording | None:
        """Release 0.2.0 leaves the setting out of its entries, so the last one that was written still holds."""
        if "recording" not in entry and has_traffic(self._backend, name):
            for sequence in range(entry["sequence"] - 1, 0, -1):
                if "recording" in entry or not entry["versions"]:
                    break
                try:
                    entry = self._document(name, sequence)
                except Damaged:
                    if lost := recording_set_in(self._backend, name, range(sequence, sequence + 1)):
                        return lost
        recording: Recording | None = msgspec.convert(entry.get("recording"), Recording | None)
        return recording


def _folder(name: str) -> str:
    return f"models/{name}/log"


def _key(name: str, sequence: int) -> str:
    return f"{_folder(name)}/{numbered(sequence)}"


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    """1, 2, 3, 7 as [[1, 3], [7, 7]], which keeps an entry short however many versions there are."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return runs


def _numbers(runs: list[list[int]]) -> tuple[int, ...]:
    return tuple(chain.from_iterable(range(first, last + 1) for first, last in runs))
