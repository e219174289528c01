"""A version as one object: a sealed header, then sections that can each be read and checked alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np

from linserve.caching import cached_property
from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.model.parts import AppendState, RowHashes, Sample
from linserve.options.declaration import NO_ORDER
from linserve.store.backends.base import Backend, Damaged, each, numbered
from linserve.store.format import deltas, sections
from linserve.store.format.deltas import TrainingRows
from linserve.store.format.envelope import checksum, damaged, seal, sealed_size, too_new, unseal
from linserve.store.format.oldest import oldest_format
from linserve.store.format.sections import Section
from linserve.store.listing import headline
from linserve.store.state import State

# The folders of a model's versions, and of the bases of their deltas. A base has the number of the version it copies.
VERSIONS, BASES = "versions", "bases"
# What follows a section's name if it holds a delta.
DELTA = "_delta"
# The names under which the append state is stored. Each release knows one more of them than the one before.
APPEND_SECTIONS = ("memory", "append_state", "summaries")
# One request of this size brings the header, and usually the card and parameters too.
_FIRST_READ = 16 << 10

Part = TypeVar("Part")


class Versions:
    """The version objects of one backend, whether or not a log has made them visible."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # As JSON text, a header takes a quarter of the memory that its dicts do.
        self._cached_header = lru_cache(maxsize=10_000)(self._header_text)

    def numbers(self, name: str, folder: str = VERSIONS) -> list[int]:
        stems = (file.removesuffix(".linserve") for file in self.backend.list(f"models/{name}/{folder}"))
        return [int(stem) for stem in stems if stem.isdecimal()]

    def open(self, name: str, version: int) -> "VersionFile":
        return VersionFile(self.backend, name, version)

    def live(self, state: State) -> Model | None:
        """The live version with its sample, if that is readable; None if there is none, or it cannot be served."""
        model = None
        if state.live is not None:
            with suppress(Damaged):
                file = self.open(state.name, state.live)
                model = file.model(training_data=False)
                model = replace(model, sample=file.sample(model))
        return model

    def claim(self, model: Model, extends: int | None = None) -> bool:
        """Write a model under the name and number on its card, unless that number is taken.

        If it `extends` a version by an append, its training rows may be stored as a delta.
        """
        assert model.card.version is not None
        delta = None if extends is None else self._delta(model, extends)
        return self.backend.create(version_key(model.card.name, model.card.version), _encode(model, delta))

    def replace(self, model: Model) -> None:
        assert model.card.version is not None
        self.backend.replace(version_key(model.card.name, model.card.version), _encode(model))

    def remove(self, name: str, version: int, folder: str = VERSIONS) -> None:
        self.backend.delete(version_key(name, version, folder))

    def remove_unused(self, state: State) -> None:
        """Remove the objects of deleted versions and their bases, and those that killed writers left.

        Even a stale `state` is safe to go by. A number up to `highest` can never enter the log again, and a new
        version's base is that of a stored version or a copy of one.
        """
        name, kept = state.name, set(state.versions)

        def unlisted(folder: str) -> set[int]:
            return {number for number in self.numbers(name, folder) if number <= state.highest} - kept

        each(self.backend, lambda version: self.remove(name, version), sorted(unlisted(VERSIONS)))
        if bases := unlisted(BASES):
            used = each(
                self.backend, lambda version: self.header(name, version, state.origin).get("base"), state.versions
            )
            each(self.backend, lambda base: self.remove(name, base, BASES), sorted(bases.difference(used)))

    def header(self, name: str, version: int, origin: str) -> dict[str, Any]:
        """A version's header, cached. The log's `origin` tells it from that of an emptied store's version."""
        header: dict[str, Any] = msgspec.json.decode(self._cached_header(name, version, origin))
        return header

    def _header_text(self, name: str, version: int, origin: str) -> bytes:
        return msgspec.json.encode(self.open(name, version).header)

    def _delta(self, model: Model, extends: int) -> tuple[int, dict[str, Section]] | None:
        """A base and the model's delta from it. It is the extended version's base or, failing that, a new one."""
        name, version, rows = model.card.name, model.card.version or 0, TrainingRows.of(model)
        # The first few appends stay whole. So do rows that have ids, which an erasure must reach.
        if rows.unlisted_tables is None or rows.row_hashes is None or rows.row_hashes.ids is not None:
            return None
        with suppress(Damaged):
            file = self.open(name, extends)
            if file.base and (added := deltas.delta(rows, file.base.training_rows(), version - file.header["base"])):
                return file.header["base"], added
            if added := deltas.delta(rows, base := file.training_rows(), 1):
                key = version_key(name, extends, BASES)
                data = _assemble({"name": name, "version": extends}, base.sections(), 1)
                # An earlier append to that version may have written the base, which may have been damaged since.
                if self.backend.create(key, data) or self.backend.get(key) == data:
                    return extends, added
        return None


def version_key(name: str, version: int, folder: str = VERSIONS) -> str:
    return f"models/{name}/{folder}/{numbered(version)}.linserve"


def _append_section(card: Card, state: AppendState, has_delta: bool) -> str:
    """Where an older release would append wrongly, the summaries have a name that it does not know, so it refuses to.

    Release 0.3.0 cannot read a delta, and would lose the row that is set aside for a number which differs only there.
    Release 0.2.0 finds a repeated table only among those that the card lists, holds rows out only at random, and has
    only classical standard errors.
    """
    oldest, older, newest = APPEND_SECTIONS
    if has_delta or state.layout.get("lone_numbers"):
        return newest
    options = card.options
    is_plain = (
        card.provenance.tables == len(card.provenance.fingerprints)
        and options.get("group_by") is None
        and options.get("order_by") in (None, NO_ORDER)
        and options.get("std_errors") in (None, "classical")
    )
    return oldest if is_plain else older


def _encode(model: Model, delta: tuple[int, dict[str, Section]] | None = None) -> bytes:
    card, rows, tables = model.card, TrainingRows.of(model), model.card.provenance.fingerprints
    header = {
        "name": card.name,
        "version": card.version,
        "headline": headline(card),
        "append": {"first_table": tables[0], "last_table": tables[-1]} if len(tables) > 1 else None,
        "has_ids": model.row_hashes is not None and model.row_hashes.ids is not None,
    }
    parts = {"card": sections.from_card(card), "parameters": sections.from_parameters(model.parameters)}
    if delta:
        header["base"] = delta[0]
        parts |= {name + DELTA: section for name, section in delta[1].items()}
    else:
        # Release 0.3.0 searches the hashes without sorting them.
        ordered = rows.row_hashes and replace(rows.row_hashes, hashes=np.sort(rows.row_hashes.hashes))
        parts |= rows._replace(row_hashes=ordered).sections()
    if (state := model.append_state) is not None:
        parts[_append_section(card, state, bool(delta))] = sections.from_append_state(state)
    return _assemble(header, parts, oldest_format(model))


def _assemble(header: dict[str, Any], parts: dict[str, Section], format: int) -> bytes:
    body: list[bytes | memoryview] = []
    index, offset = {}, 0
    for part, section in parts.items():
        pieces = sections.pack(section)
        length = sum(map(len, pieces))
        index[part] = {"offset": offset, "length": length, "checksum": checksum(*pieces)}
        body += pieces
        offset += length
    return b"".join([seal(header | {"sections": index}, format), *body])


class VersionFile:
    """Opening reads the header. A section is fetched, and checked, when it is asked for."""

    def __init__(self, backend: Backend, name: str, version: int, folder: str = VERSIONS) -> None:
        self._backend, self._name, self._version = backend, name, version
        self._key = version_key(name, version, folder)
        what = f"Version {name}@{version}" if folder == VERSIONS else f"A file of {name}'s training rows"
        self._what = f"{what} ({self._key} in the store)"
        self._read_header()

    @cached_property
    def base(self) -> "VersionFile | None":
        return VersionFile(self._backend, self._name, self.header["base"], BASES) if "base" in self.header else None

    def checksum(self) -> str:
        """Of the header, which has that of each section."""
        return checksum(self._bytes(0, self._body))

    def card(self) -> Card:
        card = self._decoded("card", sections.to_card)
        # Release 0.2.0 kept the imputed means only with the parameters.
        lacks_means = not card.imputed_means and any(c.imputed and c.type != "category" for c in card.inputs)
        return self.model(training_data=False).card if lacks_means else card

    def sample(self, model: Model | None = None) -> Sample | None:
        """`model` is this version, if the caller has read it already."""
        if self.base and (earlier := self.base.sample()):
            return deltas.whole_sample(
                earlier, self._section("sample" + DELTA), model or self.model(training_data=False)
            )
        return self._optional("sample", sections.to_sample)

    def row_hashes(self) -> RowHashes | None:
        if self.base and (earlier := self.base.row_hashes()):
            return deltas.whole_hashes(earlier, sections.to_row_hashes(self._section("row_hashes" + DELTA)))
        return self._optional("row_hashes", sections.to_row_hashes)

    def unlisted_tables(self) -> Hashes | None:
        if self.base and (earlier := self.base.unlisted_tables()) is not None:
            return np.concatenate([earlier, self._section("unlisted_tables" + DELTA).arrays["hashes"]])
        return self._optional("unlisted_tables", lambda section: section.arrays["hashes"])

    def training_rows(self, model: Model | None = None) -> TrainingRows:
        return TrainingRows(self.sample(model), self.row_hashes(), self.unlisted_tables())

    def learned_ids(self) -> Hashes | None:
        return rows.ids if self.header.get("has_ids") and (rows := self.row_hashes()) else None

    def model(self, training_data: bool) -> Model:
        model = Model(self._decoded("card", sections.to_card), self._decoded("parameters", sections.to_parameters))
        if not training_data:
            return model
        part = next((name for name in APPEND_SECTIONS if name in self.header["sections"]), None)
        append_state = self._decoded(part, sections.to_append_state) if part else None
        return replace(model, append_state=append_state, **self.training_rows(model)._asdict())

    def _read_header(self) -> None:
        self._front = self._fetch(0, _FIRST_READ)
        self._body = sealed_size(self._front)
        self.header: dict[str, Any] = unseal(self._bytes(0, self._body), self._what)
        if (self.header["name"], self.header["version"]) != (self._name, self._version):
            raise damaged(self._what, f"holds {self.header['name']}@{self.header['version']} instead")

    def _optional(self, part: str, decode: Callable[[Section], Part]) -> Part | None:
        return self._decoded(part, decode) if part in self.header["sections"] else None

    def _decoded(self, part: str, decode: Callable[[Section], Part]) -> Part:
        """A family or a term that this release does not know is refused, and never served as something else."""
        try:
            return decode(self._section(part))
        except msgspec.ValidationError as error:
            raise too_new(self._what, f"holds something that this linserve does not know ({error})") from None

    def _section(self, part: str) -> Section:
        while True:
            place, front = self.header["sections"][part], self._front
            data = self._bytes(self._body + place["offset"], place["length"])
            if checksum(data) == place["checksum"]:
                return sections.unpack(data)
            # An erasure may have replaced the object since its header was read.
            self._read_header()
            if self._front == front:
                raise damaged(self._what)

    def _bytes(self, start: int, length: int) -> bytes:
        if start + length <= len(self._front) or len(self._front) < _FIRST_READ:
            return self._front[start : start + length]
        return self._fetch(start, length)

    def _fetch(self, start: int, length: int) -> bytes:
        data = self._backend.get(self._key, start, length)
        if data is None:
            raise damaged(self._what, "is missing")
        return data
