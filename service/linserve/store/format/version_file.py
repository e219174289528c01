"""A version as one object: a sealed header, then sections that can each be read and checked alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.model.parts import Sample
from linserve.options.declaration import NO_ORDER
from linserve.store.backends.base import Backend, Damaged
from linserve.store.format import sections
from linserve.store.format.envelope import checksum, damaged, seal, sealed_size, too_new, unseal
from linserve.store.format.oldest import oldest_format
from linserve.store.listing import headline
from linserve.store.state import State

# One request of this size brings the header, and usually the card and parameters too.
_FIRST_READ = 16 << 10

Part = TypeVar("Part")


class Versions:
    """The version objects of one backend, whether or not a log has made them visible."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # As JSON text, a header takes a quarter of the memory that its dicts do.
        self._cached_header = lru_cache(maxsize=10_000)(self._header_text)

    def numbers(self, name: str) -> list[int]:
        stems = (file.removesuffix(".linserve") for file in self.backend.list(f"models/{name}/versions"))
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
                model = replace(model, sample=file.sample())
        return model

    def claim(self, model: Model) -> bool:
        """Write a model under the name and number on its card, unless that number is taken."""
        assert model.card.version is not None
        return self.backend.create(version_key(model.card.name, model.card.version), _encode(model))

    def remove(self, name: str, version: int) -> None:
        self.backend.delete(version_key(name, version))

    def header(self, name: str, version: int, origin: str) -> dict[str, Any]:
        """A version's header, cached. The log's `origin` tells it from that of an emptied store's version."""
        header: dict[str, Any] = msgspec.json.decode(self._cached_header(name, version, origin))
        return header

    def _header_text(self, name: str, version: int, origin: str) -> bytes:
        return msgspec.json.encode(self.open(name, version).header)


def version_key(name: str, version: int) -> str:
    return f"models/{name}/versions/{version:010}.linserve"


def _append_section(card: Card) -> str:
    """Where release 0.2.0 would append wrongly, the summaries have a name that it does not know, so it refuses to.

    It finds a repeated table only among those that the card lists, holds rows out only at random, and has only
    classical standard errors.
    """
    options = card.options
    is_plain = (
        card.provenance.tables == len(card.provenance.fingerprints)
        and options.get("group_by") is None
        and options.get("order_by") in (None, NO_ORDER)
        and options.get("std_errors") in (None, "classical")
    )
    return "memory" if is_plain else "append_state"


def _encode(model: Model) -> bytes:
    card = model.card
    parts = {"card": sections.from_card(card), "parameters": sections.from_parameters(model.parameters)}
    if model.sample is not None:
        parts["sample"] = sections.from_sample(model.sample)
    if model.append_state is not None:
        parts[_append_section(model.card)] = sections.from_append_state(model.append_state)
    if model.unlisted_tables is not None:
        parts["unlisted_tables"] = sections.Section({}, {"hashes": model.unlisted_tables})
    if model.row_hashes is not None:
        parts["row_hashes"] = sections.from_row_hashes(model.row_hashes)
    body: list[bytes | memoryview] = []
    index, offset = {}, 0
    for part, section in parts.items():
        pieces = sections.pack(section)
        length = sum(map(len, pieces))
        index[part] = {"offset": offset, "length": length, "checksum": checksum(*pieces)}
        body += pieces
        offset += length
    tables = card.provenance.fingerprints
    header = {
        "name": card.name,
        "version": card.version,
        "headline": headline(card),
        "append": {"first_table": tables[0], "last_table": tables[-1]} if len(tables) > 1 else None,
        "has_ids": model.row_hashes is not None and model.row_hashes.ids is not None,
        "sections": index,
    }
    return b"".join([seal(header, oldest_format(model)), *body])


class VersionFile:
    """Opening reads the header. A section is fetched, and checked, when it is asked for."""

    def __init__(self, backend: Backend, name: str, version: int) -> None:
        self._backend = backend
        self._key = version_key(name, version)
        self._what = f"Version {name}@{version} ({self._key} in the store)"
        self._front = self._fetch(0, _FIRST_READ)
        self._body = sealed_size(self._front)
        self.header: dict[str, Any] = unseal(self._bytes(0, self._body), self._what)
        if (self.header["name"], self.header["version"]) != (name, version):
            raise damaged(self._what, f"holds {self.header['name']}@{self.header['version']} instead")

    def card(self) -> Card:
        card = self._decoded("card", sections.to_card)
        # Release 0.2.0 kept the imputed means only with the parameters.
        lacks_means = not card.imputed_means and any(c.imputed and c.type != "category" for c in card.inputs)
        return self.model(training_data=False).card if lacks_means else card

    def sample(self) -> Sample | None:
        return sections.to_sample(self._section("sample")) if "sample" in self.header["sections"] else None

    def unlisted_tables(self) -> Hashes | None:
        is_stored = "unlisted_tables" in self.header["sections"]
        return self._section("unlisted_tables").arrays["hashes"] if is_stored else None

    def learned_ids(self) -> Hashes | None:
        return sections.to_row_hashes(self._section("row_hashes")).ids if self.header.get("has_ids") else None

    def model(self, training_data: bool) -> Model:
        card, parameters = self._decoded("card", sections.to_card), self._decoded("parameters", sections.to_parameters)
        if not training_data:
            return Model(card, parameters)
        summaries = _append_section(card)
        append_state = (
            self._decoded(summaries, sections.to_append_state) if summaries in self.header["sections"] else None
        )
        hashes = (
            sections.to_row_hashes(self._section("row_hashes")) if "row_hashes" in self.header["sections"] else None
        )
        return Model(card, parameters, self.sample(), append_state, hashes, self.unlisted_tables())

    def _decoded(self, part: str, decode: Callable[[sections.Section], Part]) -> Part:
        """A family or a term that this release does not know is refused, and never served as something else."""
        try:
            return decode(self._section(part))
        except msgspec.ValidationError as error:
            raise too_new(self._what, f"holds something that this linserve does not know ({error})") from None

    def _section(self, part: str) -> sections.Section:
        place = self.header["sections"][part]
        data = self._bytes(self._body + place["offset"], place["length"])
        if checksum(data) != place["checksum"]:
            raise damaged(self._what)
        return sections.unpack(data)

    def _bytes(self, start: int, length: int) -> bytes:
        if start + length <= len(self._front) or len(self._front) < _FIRST_READ:
            return self._front[start : start + length]
        return self._fetch(start, length)

    def _fetch(self, start: int, length: int) -> bytes:
        data = self._backend.get(self._key, start, length)
        if data is None:
            raise damaged(self._what, "is missing")
        return data
