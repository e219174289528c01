"""The registry: immutable versions, and aliases that point to them."""

import operator
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from linserve.errors import Conflict, Invalid, NotFound, quoted
from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.model.parts import Sample
from linserve.options import parse_fields
from linserve.options.declaration import DEFAULT_STORE
from linserve.store.backends.base import Backend, Damaged, Unreadable, each
from linserve.store.backends.folder import Folder
from linserve.store.backends.s3 import Bucket
from linserve.store.canary import Canary, CanaryOptions, CanaryStatus, check_canary
from linserve.store.format.version_file import VersionFile, Versions
from linserve.store.listing import Listed
from linserve.store.log import ModelLog
from linserve.store.promotion import appends
from linserve.store.promotion.gate import as_of, prepared_for_saving
from linserve.store.recording import Recording
from linserve.store.references import LIVE, Reference, checked_alias, checked_name, parse_reference
from linserve.store.state import State
from linserve.store.traffic import TrafficFiles, recorded_names, remove_deleted
from linserve.store.watch import Watch
from linserve.store.writer import Writer

Part = TypeVar("Part")


class Store:
    """Models in a folder, or at `s3://bucket/prefix`. Any number of threads and processes may share one location.

    >>> store = linserve.Store("models/store")
    >>> store.save(model, name="houses")
    >>> store.load("houses@1").predict(rows)
    """

    def __init__(self, location: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.location = os.fspath(location)
        self.backend = _backend(self.location)
        self._versions = Versions(self.backend)
        self._log = ModelLog(self.backend, self._versions)
        self.watch = Watch(self.backend, self._log)
        self._writer = Writer(self.backend, self._log, self._versions, self.watch)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def __fspath__(self) -> str:
        """So that a Store serves wherever a location is asked for, as in `linserve.train(..., store=store)`."""
        return self.location

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        """Another process gets the location only, not this one's locks and connections."""
        return Store, (self.location,)

    def states(self) -> dict[str, State | Unreadable]:
        """Every model's state, or the reason it cannot be read. After the first call this is cheap enough to poll."""
        found = self.watch.poll()
        return {name: state for name, state in found.items() if isinstance(state, Unreadable) or state.versions}

    def names(self) -> list[str]:
        return list(self.states())

    def state(self, name: str) -> State:
        """One model's aliases and versions, read afresh."""
        return self._existing(self._log.read(checked_name(name)))

    def load(self, ref: str | Reference, training_data: bool = True) -> Model:
        """A stored model. Without `training_data`, its sample and append state are not even read."""
        model, state = self._read(ref, lambda file: file.model(training_data))
        return replace(model, card=as_of(model.card, state))

    def card(self, ref: str | Reference) -> Card:
        return as_of(*self._read(ref, VersionFile.card))

    def sample(self, ref: str | Reference) -> Sample | None:
        """A version's sample of training rows, without its append state."""
        return self._read(ref, VersionFile.sample)[0]

    def checksum(self, ref: str | Reference) -> str:
        """Of a version's content, which changes only when a row is erased from it."""
        return self._read(ref, VersionFile.checksum)[0]

    def with_training_rows(self, model: Model) -> Model:
        """A stored model with its sample and row hashes, but not its append state, which may be large."""
        return replace(model, **self._read(model.card.reference, lambda file: file.training_rows(model))[0]._asdict())

    def rewrite(self, name: str, version: int, change: Callable[[Model], Model]) -> None:
        """Replace a version's object, in order to erase training rows. The change must not affect its answers."""
        try:
            model = self._versions.open(checked_name(name), version).model(training_data=True)
            if (changed := change(model)) is not model:
                self._versions.replace(changed)
        except Damaged:
            if version in self._log.read(name).versions:
                raise
        if version not in self._log.read(name).versions:  # It was deleted meanwhile.
            self._versions.remove(name, version)

    def learned_ids(self, name: str, version: int) -> Hashes | None:
        """The hashed ids of the labelled traffic that a version was trained on. None if it saw none."""
        return self._versions.open(checked_name(name), version).learned_ids()

    def remove_unused(self, name: str) -> None:
        """Remove the objects that killed writers left. They hold training rows, as versions do."""
        self._versions.remove_unused(self.state(name))

    def models(self) -> list[Listed]:
        """Each model's live version, or its newest if none is live."""

        def line(item: tuple[str, State | Unreadable]) -> Listed:
            name, state = item
            if isinstance(state, Unreadable):
                return Listed(name=name, error=state.message)
            return self._listed(state, state.live or state.versions[-1], dict(state.aliases), state.canary)

        return each(self.backend, line, list(self.states().items()))

    def versions(self, name: str) -> list[Listed]:
        """A model's versions, oldest first."""
        state = self.state(name)

        def line(version: int) -> Listed:
            canary = state.canary if state.canary and state.canary.version == version else None
            return self._listed(state, version, {a: v for a, v in state.aliases.items() if v == version}, canary)

        return each(self.backend, line, state.versions)

    def save(
        self,
        model: Model,
        name: str | None = None,
        promote: str | None = None,
        *,
        extends: int | None = None,
        keep_versions: int | None = None,
    ) -> Card:
        """Store the model as a new version, and return its card, whose `live` says whether it went live.

        `promote` is auto, always or never; left out, it is what a newly trained model was given, else auto.
        With `extends`, this is a Conflict unless that version is still the live one. With `keep_versions`,
        the same change prunes the model to so many.
        """
        keep = None if keep_versions is None else _whole(keep_versions, "keep_versions", least=1)
        return self._writer.save(*prepared_for_saving(model, name, promote), extends, keep)

    def promote(self, name: str, version: int, alias: str = LIVE, *, from_version: int | None = None) -> Card:
        """Point an alias to a version, and return that version's card.

        With `from_version`, this is a Conflict unless the alias still points there; 0 means that it is not set.
        """
        number, alias = _whole(version, "version"), checked_alias(alias)
        leaving = None if from_version is None else _whole(from_version, "from_version")
        action = f"promote {number} to {alias}"
        return self._move(name, alias, action, lambda state: state.expecting(alias, leaving).promoted(number, alias))

    def rollback(self, name: str, from_version: int | None = None, *, to_version: int | None = None) -> Card:
        """Make live the version that was live before.

        This is a Conflict unless it leaves `from_version` and returns to `to_version`, so a retry is safe.
        """
        leaving = None if from_version is None else _whole(from_version, "from_version")
        returning = None if to_version is None else _whole(to_version, "to_version")
        return self._move(name, LIVE, "rollback", lambda state: state.after_rollback(leaving, returning))

    def canary(self, name: str) -> CanaryStatus:
        return _canary_of(self.state(name))

    def start_canary(self, name: str, version: int, share: float, *, from_version: int | None = None) -> CanaryStatus:
        """Have a version answer this share of the live version's traffic, until a promotion or a rollback.

        A version that would break the live one's callers is a Conflict, as is a live one other than `from_version`.
        """
        options = parse_fields(CanaryOptions, {"version": version, "share": share, "from_version": from_version})
        if options.version is None or options.share is None:
            raise Invalid('Give a version and its share, as in {"version": 2, "share": 0.1}.', "missing_option")
        canary = Canary(options.version, options.share)

        def decide(before: State) -> State:
            after = self._existing(before).expecting(LIVE, options.from_version)
            after = after.with_canary(canary.version, canary.share)
            if after.canary and (live := self._versions.live(before)):
                check_canary(self._versions.open(name, canary.version).model(training_data=False), live)
            elif after.canary:
                raise Conflict(f"{name}@{before.live} is live, but damaged. Promote a version in its place.", "damaged")
            return after

        action = f"canary {canary.version} at {canary.share:g}"
        return _canary_of(self._writer.change(checked_name(name), action, decide)[1])

    def stop_canary(self, name: str) -> CanaryStatus:
        change = self._writer.change(
            checked_name(name), "end canary", lambda s: replace(self._existing(s), canary=None)
        )
        return _canary_of(change[1])

    def delete(self, ref: str | Reference, force: bool = False) -> list[int]:
        """Delete `name@3`, the alias in `name@staging`, or with `force` a whole model. Returns the versions deleted."""
        reference = parse_reference(ref)
        return self._remove(reference.name, f"delete {reference}", lambda state: state.after_delete(reference, force))

    def prune(self, name: str, keep: int) -> list[int]:
        """Delete all but the newest `keep` versions, those with an alias, the canary and the rollback target.

        Returns the versions deleted.
        """
        count = _whole(keep, "keep", least=1)
        return self._remove(name, f"prune to {count}", lambda state: state.pruned(count))

    def traffic_files(self, name: str) -> TrafficFiles | None:
        """None if the model has never been recorded or sent an outcome."""
        state = self.state(name)
        if state.recording:
            return TrafficFiles(self.backend, name, state.recording)
        return self.change_recording(name) if self._log.with_unlogged_recording(state).recording else None

    def change_recording(self, name: str, change: Callable[[Recording], Recording] = lambda same: same) -> TrafficFiles:
        """Change a model's recording setting, which it is first given if it has none."""

        def decide(state: State) -> State:
            return replace(self._existing(state), recording=change(state.recording or Recording(state.sequence + 1)))

        before, after = self._writer.change(checked_name(name), "recording", decide, always=True)
        assert after.recording is not None
        files = TrafficFiles(self.backend, name, after.recording)
        files.copy_setting(before.sequence + 1)
        return files

    def still_records(self, files: TrafficFiles) -> bool:
        """Call this after writing to `files`. If their model has been deleted meanwhile, it removes them."""
        state = self._log.read(files.name)
        if state.recording and state.recording.generation == files.recording.generation:
            return True
        remove_deleted(self.backend, state, files.recording)
        return False

    def remove_deleted_traffic(self) -> None:
        """Finish deletions that were cut short, or that release 0.2.0 made."""
        for name in recorded_names(self.backend):
            with suppress(Unreadable):
                remove_deleted(self.backend, self._log.read(name))

    def _existing(self, state: State) -> State:
        if state.versions:
            return state
        hint = "Train it, or list the models."
        for near in get_close_matches(state.name, self.backend.list("models"), n=2):
            with suppress(Unreadable):
                if self._log.read(near).versions:
                    hint = f"Did you mean {quoted(near)}?"
                    break
        raise NotFound(f"There is no model {quoted(state.name)} in the store. {hint}", "unknown_model")

    def _read(self, ref: str | Reference, part: Callable[[VersionFile], Part]) -> tuple[Part, State]:
        reference = parse_reference(ref)
        state = self.state(reference.name)
        while True:
            version = state.resolve(reference)
            try:
                return part(self._versions.open(state.name, version)), state
            except Damaged:
                state = self.state(reference.name)
                if version in state.versions:  # Otherwise it was deleted while being read.
                    raise

    def _listed(self, state: State, version: int, aliases: dict[str, int], canary: Canary | None) -> Listed:
        try:
            details = self._versions.header(state.name, version, state.origin)["headline"]
        except Unreadable as fault:
            details = {"error": fault.message}
        place = {"name": state.name, "version": version, "live": version == state.live, "aliases": aliases}
        return msgspec.convert(details | place | {"versions": len(state.versions), "canary": canary}, Listed)

    def _move(self, name: str, alias: str, action: str, change: Callable[[State], State]) -> Card:
        cards = []

        def decide(before: State) -> State:
            after = change(self._existing(before))
            # Reading the parameters too proves that the version can be served.
            card = as_of(self._versions.open(name, after.aliases[alias]).model(training_data=False).card, after)
            if alias == LIVE and before.live is not None:
                with suppress(Unreadable):
                    card = appends.noting_dropped(card, before.live, self._versions)
            cards.append(card)
            return after

        self._writer.change(checked_name(name), action, decide)
        return cards[-1]

    def _remove(self, name: str, action: str, change: Callable[[State], State]) -> list[int]:
        before, after = self._writer.change(checked_name(name), action, lambda state: change(self._existing(state)))
        self._writer.collect(after)
        if not after.versions:
            # Unlike unused files, callers' values that remain are a failure, so the fault is raised.
            remove_deleted(self.backend, after, before.recording)
        return sorted(set(before.versions) - set(after.versions))


def _canary_of(state: State) -> CanaryStatus:
    return CanaryStatus(state.name, state.live, *(msgspec.structs.astuple(state.canary) if state.canary else ()))


def _backend(location: str) -> Backend:
    if location.startswith("s3://"):
        return Bucket(location)
    if "://" in location or "\0" in location or not location:
        raise Invalid(f"The store must be a folder or s3://bucket/prefix, not {quoted(location)}.", "invalid_store")
    return Folder(location)


def _whole(value: Any, what: str, least: int = 0) -> int:
    with suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= least:
            return operator.index(value)
    raise Invalid(f"{what} must be a whole number, {least} or more, not {quoted(value)}.", "invalid_option")
