"""A model's versions and aliases at one moment, and the changes that may follow. No I/O happens here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from linserve.errors import Conflict, NotFound, listed, quoted, suggestion
from linserve.store.canary import Canary
from linserve.store.recording import Recording
from linserve.store.references import LIVE, Reference

MAX_HISTORY = 1000


@dataclass(frozen=True)
class State:
    """`marker` differs after every change, and `(origin, version)` identifies a version's content for good.

    `highest` is the greatest number ever given out, and `history` the versions that were live before the
    present one, oldest first. `waiting` versions have never been live. `rolled_back` holds from a rollback
    until the next promotion. `sequence` is the number of the log entry that this state was read from;
    it is `salvaged` if that entry is damaged and the state was pieced together from what came before.
    """

    name: str
    versions: tuple[int, ...] = ()
    aliases: Mapping[str, int] = field(default_factory=dict)
    history: tuple[int, ...] = ()
    waiting: tuple[int, ...] = ()
    rolled_back: bool = False
    highest: int = 0
    origin: str = ""
    marker: str = ""
    sequence: int = 0
    salvaged: bool = False
    recording: Recording | None = None
    canary: Canary | None = None

    @property
    def live(self) -> int | None:
        return self.aliases.get(LIVE)

    @property
    def _rollback_history(self) -> tuple[int, ...]:
        """The history up to the version that a rollback would return to."""
        end = len(self.history)
        while end and self.history[end - 1] == self.live:
            end -= 1
        return self.history[:end]

    def resolve(self, reference: Reference) -> int:
        """The number of the version that `reference` means."""
        if reference.version is not None:
            return self._known(reference.version)
        alias = reference.alias or LIVE
        if alias in self.aliases:
            return self.aliases[alias]
        if alias == LIVE:
            newest = f"{self.name}@{self.versions[-1]}"
            raise NotFound(
                f"Model {quoted(self.name)} has no live version. Ask for {newest}, or run `linserve promote {newest}`.",
                "no_live_version",
            )
        raise NotFound(
            f"Model {quoted(self.name)} has no alias {quoted(alias)}. {suggestion(alias, self.aliases)}",
            "unknown_alias",
        )

    def with_version(self, version: int) -> "State":
        return replace(self, versions=(*self.versions, version), waiting=(*self.waiting, version), highest=version)

    def promoted(self, version: int, alias: str = LIVE) -> "State":
        moved = replace(self, aliases={**self.aliases, alias: self._known(version)})
        if alias != LIVE:
            return moved
        history = self.history if self.live is None or self.live == version else (*self.history, self.live)
        waiting = _less(self.waiting, {version})
        return replace(moved, history=history[-MAX_HISTORY:], waiting=waiting, rolled_back=False, canary=None)

    def with_canary(self, version: int, share: float) -> "State":
        live = self.resolve(Reference(self.name))
        if self._known(version) == live and share:
            message = f"{self.name}@{version} is live already. A canary is another version."
            raise Conflict(message, "already_live")
        return replace(self, canary=Canary(version, share) if share else None)

    def expecting(self, alias: str, version: int | None) -> "State":
        """This state, if the alias points to `version`. 0 means that it points nowhere, and None accepts any."""
        if version not in (None, found := self.aliases.get(alias, 0)):
            raise Conflict(
                f"The {alias} version of {quoted(self.name)} is {found or 'unset'}, not {version or 'unset'}, "
                "so nothing was changed.",
                "version_mismatch",
            )
        return self

    def after_rollback(self, from_version: int | None, to_version: int | None = None) -> "State":
        after = replace(self._rolled_back(from_version), canary=None)
        if to_version not in (None, after.live):
            raise Conflict(
                f"A rollback of {quoted(self.name)} would now return to version {after.live}, not {to_version}, "
                "so nothing was changed.",
                "version_mismatch",
            )
        return after

    def _rolled_back(self, from_version: int | None) -> "State":
        live = self.resolve(Reference(self.name))
        if self.salvaged:
            # The change to undo is the unreadable one, and salvaging has left it out already.
            return replace(self, rolled_back=True)
        self.expecting(LIVE, from_version)
        if not (history := self._rollback_history):
            if self.canary:
                return self  # Ending the canary is all that there is to undo.
            raise Conflict(
                f"No stored version of {quoted(self.name)} was live before version {live}. Promote one by its number.",
                "no_earlier_version",
            )
        return replace(self, aliases={**self.aliases, LIVE: history[-1]}, history=history[:-1], rolled_back=True)

    def after_delete(self, reference: Reference, force: bool) -> "State":
        if reference.version is None and reference.alias is None:
            if not force:
                raise Conflict(
                    f"This would delete {quoted(self.name)} with all its versions ({len(self.versions)}). "
                    f"Confirm with --force (force=true over HTTP), or name one, as in {self.name}@{self.versions[0]}.",
                    "force_required",
                )
            return self.without(self.versions)
        version = self.resolve(reference)
        if reference.alias not in (None, LIVE):
            return replace(self, aliases={a: v for a, v in self.aliases.items() if a != reference.alias})
        if holders := [alias for alias, held in self.aliases.items() if held == version]:
            doomed = "the whole model" if LIVE in holders else f"the alias, as {self.name}@{holders[0]}"
            raise Conflict(
                f"{self.name}@{version} is in use as {listed(holders)}. "
                f"Promote another version in its place first, or delete {doomed}.",
                "version_in_use",
            )
        if self.canary and self.canary.version == version:
            message = f"{self.name}@{version} is the canary. End that first, with a share of 0."
            raise Conflict(message, "version_in_use")
        return self.without([version])

    def pruned(self, keep: int) -> "State":
        """Only the newest `keep` versions, those with an alias, the canary, and the one a rollback would return to."""
        older = self.versions[: max(len(self.versions) - keep, 0)]
        canary = [self.canary.version] if self.canary else []
        return self.without(set(older) - {*self.aliases.values(), *canary, *self._rollback_history[-1:]})

    def without(self, versions: Collection[int]) -> "State":
        gone = set(versions)
        aliases = {alias: version for alias, version in self.aliases.items() if version not in gone}
        left = _less(self.versions, gone)
        return replace(
            self,
            versions=left,
            recording=self.recording if left else None,
            canary=self.canary if self.canary and self.canary.version in left and LIVE in aliases else None,
            aliases=aliases,
            history=_less(self.history, gone),
            waiting=_less(self.waiting, gone),
            rolled_back=self.rolled_back and LIVE in aliases,
        )

    def _known(self, version: int) -> int:
        if version not in self.versions:
            newest = ", ".join(map(str, self.versions[-5:]))
            raise NotFound(
                f"Model {quoted(self.name)} has no version {version}. Its newest: {newest}.", "unknown_version"
            )
        return version


def _less(versions: tuple[int, ...], gone: set[int]) -> tuple[int, ...]:
    return tuple(version for version in versions if version not in gone)
