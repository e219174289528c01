"""The registry: immutable versions, and aliases that point to them."""

import logging
import operator
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from linserve.errors import Conflict, Invalid, NotFound, Unavailable, quoted, suggestion
from linserve.features.notes import Note
from linserve.model import Card, Model
from linserve.model.parts import Sample
from linserve.options import parse_options
from linserve.options.declaration import DEFAULT_STORE
from linserve.store import appends
from linserve.store.backend import Backend, Damaged, Unreadable, each
from linserve.store.folder import Folder
from linserve.store.going_live import HELD_BACK, judge
from linserve.store.listing import Listed
from linserve.store.log import Log
from linserve.store.references import LIVE, Reference, checked_alias, checked_name, parse_reference
from linserve.store.s3 import Bucket
from linserve.store.state import State
from linserve.store.version_file import VersionFile, encode, stored_numbers, version_key
from linserve.store.watch import Watch

Part = TypeVar("Part")

# How long a claimed number may stay out of the log before its writer is taken for dead. Passing over
# a writer that is only slow is safe: it finds the log changed and takes a new number.
CLAIM_SECONDS = 1.0
LIVE_MOVED = "live_moved"
# These notes describe a version's arrival in one store, so they do not travel with a model that is saved again.
_STORE_NOTES = (HELD_BACK, "store_damaged", "rare_values_refused", appends.ROWS_LEFT_OUT)

logger = logging.getLogger("linserve.store")


class Store:
    """Models in a folder, or at `s3://bucket/prefix`. Any number of threads and processes may share one location.

    store = linserve.Store("models/store")
    store.save(model, name="houses")
    store.load("houses@1").predict(rows)
    """

    def __init__(self, location: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.location = os.fspath(location)
        self.backend = _backend(self.location)
        self._log = Log(self.backend)
        self._watch = Watch(self.backend, self._log)
        self._header = lru_cache(maxsize=10_000)(self._read_header)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    def states(self) -> dict[str, State | Unreadable]:
        """Every model's state, or the reason it cannot be read. After the first call this is cheap enough to poll."""
        found = self._watch.poll()
        return {name: state for name, state in found.items() if isinstance(state, Unreadable) or state.versions}

    def names(self) -> list[str]:
        return list(self.states())

    def state(self, name: str) -> State:
        """One model's aliases and versions, read afresh."""
        return self._existing(self._log.read(checked_name(name)))

    def load(self, ref: str | Reference, training_data: bool = True) -> Model:
        """A stored model. Without `training_data`, its sample and memory are not even read."""
        model, state = self._read(ref, lambda file: file.model(training_data))
        return replace(model, card=_as_of(model.card, state))

    def card(self, ref: str | Reference) -> Card:
        return _as_of(*self._read(ref, VersionFile.card))

    def sample(self, ref: str | Reference) -> Sample | None:
        """A version's sample of training rows, without its memory."""
        return self._read(ref, VersionFile.sample)[0]

    def models(self) -> list[Listed]:
        """Each model's live version, or its newest if none is live."""

        def line(item: tuple[str, State | Unreadable]) -> Listed:
            name, state = item
            if isinstance(state, Unreadable):
                return Listed(name=name, error=state.message)
            return self._listed(state, state.live or state.versions[-1], dict(state.aliases))

        return each(self.backend, line, list(self.states().items()))

    def versions(self, name: str) -> list[Listed]:
        """A model's versions, oldest first."""
        state = self.state(name)

        def line(version: int) -> Listed:
            return self._listed(state, version, {a: v for a, v in state.aliases.items() if v == version})

        return each(self.backend, line, state.versions)

    def save(
        self, model: Model, name: str | None = None, promote: str | None = None, *, extends: int | None = None
    ) -> Card:
        """Store the model as a new version, and return its card, whose `live` says whether it went live.

        `promote` is auto, always or never; left out, it is what a newly trained model was given, else auto.
        With `extends`, this is a Conflict unless that version is still the live one.
        """
        model, promote = _arriving(model, name, promote)
        name = model.card.name
        for _ in _attempts():
            state = self._log.salvage(name)
            if extends is not None and (state.live != extends or state.salvaged):
                raise Conflict(f"{name}@{extends} is no longer the live version.", LIVE_MOVED)
            if card := self._try_to_save(model, state, promote):
                break
        return card

    def promote(self, name: str, version: int, alias: str = LIVE) -> Card:
        """Point an alias to a version, and return that version's card."""
        checked_alias(alias)
        version = _whole(version, "version")
        return self._move(name, alias, f"promote {version} to {alias}", lambda state: state.promoted(version, alias))

    def rollback(self, name: str, from_version: int | None = None) -> Card:
        """Make live the version that was live before. `from_version` names the one to leave, so a retry is safe."""
        leaving = None if from_version is None else _whole(from_version, "from_version")
        return self._move(name, LIVE, "rollback", lambda state: state.after_rollback(leaving))

    def delete(self, ref: str | Reference, force: bool = False) -> list[int]:
        """Delete `name@3`, the alias in `name@staging`, or with `force` a whole model. Returns the versions deleted."""
        reference = parse_reference(ref)
        return self._remove(reference.name, f"delete {reference}", lambda state: state.after_delete(reference, force))

    def prune(self, name: str, keep: int) -> list[int]:
        """Delete all but the newest `keep` versions and those with an alias. Returns the versions deleted."""
        keep = _whole(keep, "keep")
        return self._remove(name, f"prune to {keep}", lambda state: state.pruned(keep))

    def rival(self, name: str) -> Model | None:
        """The live version, to judge a new one against; None if there is none or it is damaged."""
        return self._live(self._log.salvage(checked_name(name)))

    def _existing(self, state: State) -> State:
        if not state.versions:
            known = [name for name in self.backend.list("models") if name != state.name]
            near = suggestion(state.name, known)
            hint = near if near.startswith("Did") else "Train it, or see `linserve list`."
            raise NotFound(f"The store {self.location} has no model {quoted(state.name)}. {hint}", "unknown_model")
        return state

    def _read(self, ref: str | Reference, part: Callable[[VersionFile], Part]) -> tuple[Part, State]:
        reference = parse_reference(ref)
        state = self.state(reference.name)
        while True:
            version = state.resolve(reference)
            try:
                return part(VersionFile(self.backend, state.name, version)), state
            except Damaged:
                state = self.state(reference.name)
                if version in state.versions:  # Otherwise it was deleted while being read.
                    raise

    def _live(self, state: State) -> Model | None:
        if state.live is not None:
            with suppress(Damaged):
                return VersionFile(self.backend, state.name, state.live).model(training_data=False)
        return None

    def _read_header(self, name: str, version: int, origin: str) -> dict[str, Any]:
        return VersionFile(self.backend, name, version).header

    def _listed(self, state: State, version: int, aliases: dict[str, int]) -> Listed:
        try:
            details = self._header(state.name, version, state.origin)["headline"]
        except Unreadable as fault:
            details = {"error": fault.message}
        place = {"name": state.name, "version": version, "live": version == state.live, "aliases": aliases}
        return msgspec.convert(details | place | {"versions": len(state.versions)}, Listed)

    def _try_to_save(self, model: Model, state: State, promote: str) -> Card | None:
        """Claim a number and log it; None if `state`, which every decision here rests on, turns out stale."""
        live = self._live(state)
        notes = [*model.card.notes, *_damage_notes(state, live), *self._left_out(model.card, state)]
        version = state.highest + 1
        while True:
            judged = judge(model.with_card(version=version, notes=notes), live, state, promote)
            if self.backend.create(version_key(state.name, version), encode(judged)):
                break
            if version == state.highest + 1 and self._changes_soon(state):
                return None
            version += 1
        grown = state.with_version(version)
        if not self._commit(grown.promoted(version) if judged.card.live else grown, f"save {version}"):
            self._discard(state.name, [version])
            return None
        self._discard(state.name, list(range(state.highest + 1, version)))
        return judged.card

    def _left_out(self, card: Card, state: State) -> list[Note]:
        def append_of(version: int) -> Any:
            with suppress(Unreadable):
                return self._header(state.name, version, state.origin)["append"]

        candidates = appends.sidelined(card, state)
        return appends.missed(card, dict(zip(candidates, each(self.backend, append_of, candidates), strict=True)))

    def _changes_soon(self, state: State) -> bool:
        """Wait for whoever claimed the next number to log it, which keeps numbers consecutive."""
        deadline = time.monotonic() + CLAIM_SECONDS
        for _ in _attempts():
            if (changed := self._log.salvage(state.name).sequence != state.sequence) or time.monotonic() > deadline:
                break
        return changed

    def _move(self, name: str, alias: str, action: str, change: Callable[[State], State]) -> Card:
        for _ in _attempts():
            before = self._existing(self._log.salvage(checked_name(name)))
            after = change(before)
            try:
                card = VersionFile(self.backend, name, after.aliases[alias]).model(training_data=False).card
            except Damaged:
                if self._log.salvage(name).sequence == before.sequence:
                    raise
                continue
            left = self._live(before) if alias == LIVE else None
            if (after == before and not before.salvaged) or self._commit(after, action):
                break
        card = _as_of(card, after)
        return msgspec.structs.replace(card, notes=card.notes + (appends.dropped(card, left.card) if left else []))

    def _remove(self, name: str, action: str, change: Callable[[State], State]) -> list[int]:
        for _ in _attempts():
            before = self._existing(self._log.salvage(checked_name(name)))
            after = change(before)
            if (after == before and not before.salvaged) or self._commit(after, action):
                break
        # A number up to `highest` can never enter the log again, so this also clears what killed processes left.
        kept = set(after.versions)
        self._discard(name, [v for v in stored_numbers(self.backend, name) if v <= after.highest and v not in kept])
        return [version for version in before.versions if version not in kept]

    def _commit(self, state: State, action: str) -> bool:
        if not self._log.append(state, action):
            return False
        try:
            self._watch.announce(state.name)
        except Unavailable as fault:
            logger.warning("The change to %s is stored, but other servers may be slow to see it: %s", state.name, fault)
        return True

    def _discard(self, name: str, versions: list[int]) -> None:
        try:
            each(self.backend, self.backend.delete, [version_key(name, version) for version in versions])
        except Unavailable as fault:
            logger.warning("Unused files of %s stay until its next delete or prune: %s", name, fault)


def _backend(location: str) -> Backend:
    if location.startswith("s3://"):
        return Bucket(location)
    if "://" in location or "\0" in location or not location:
        raise Invalid(f"The store must be a folder or s3://bucket/prefix, not {quoted(location)}.", "invalid_store")
    return Folder(location)


def _attempts() -> Iterator[None]:
    """Endless tries, with a growing random pause. A try is lost only when another writer has made progress."""
    pause = 0.002
    while True:
        yield
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, 0.1)


def _arriving(model: Model, name: str | None, promote: str | None) -> tuple[Model, str]:
    card = model.card
    name = checked_name(card.name if name is None else name)
    if promote is None:
        promote = card.options.get("promote", "auto") if card.version is None else "auto"
    promote = parse_options({"promote": promote}).promote
    if name != card.name:
        model = replace(model, rivalry=None)
    options = card.options | {
        key: value for key, value in [("name", name), ("promote", promote)] if key in card.options
    }
    notes = [note for note in card.notes if note.code not in _STORE_NOTES]
    return model.with_card(name=name, options=options, notes=notes), promote


def _as_of(card: Card, state: State) -> Card:
    """A stored card with what has happened since: is it live, and is it still held back?"""
    held = card.version in state.waiting
    notes = [note for note in card.notes if held or note.code != HELD_BACK]
    return msgspec.structs.replace(card, live=card.version == state.live, notes=notes)


def _damage_notes(state: State, live: Model | None) -> Iterator[Note]:
    if state.salvaged:
        message = "The last entry of this model's log was damaged, so its aliases went back to how they were before it."
        yield Note("store_damaged", message)
    if state.live is not None and live is None:
        yield Note("store_damaged", f"Version {state.live} is damaged, so this one was not compared with it.")


def _whole(value: Any, what: str) -> int:
    with suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= 0:
            return operator.index(value)
    raise Invalid(f"{what} must be a whole number, 0 or more, not {quoted(value)}.", "invalid_option")
