"""Surveyed columns become cells, one column at a time, each with its description and notes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from linserve.errors import Invalid, TooLarge, quoted
from linserve.features.inputs import Matrix, Vector
from linserve.features.names import fold
from linserve.features.notes import Note
from linserve.tables import limits
from linserve.tables.categories import Levels, boolean_levels, levels_of
from linserve.tables.conversion import complaint, figures, levels, spelled
from linserve.tables.dates import DateFormats
from linserve.tables.extent import extent_of, merged
from linserve.tables.forms import Form
from linserve.tables.markers import Markers
from linserve.tables.parts import Piece
from linserve.tables.spool import Kept, Spool, fetch_into
from linserve.tables.survey import KeptChunk, Survey
from linserve.tables.table import Column
from linserve.tables.typed import fault_at, leading_cells
from linserve.tables.usable import judged, leaving_out, names_an_identifier


class Roles(NamedTuple):
    """What the caller and the header say about columns. `fixed` ones have their type given."""

    required: Collection[str]
    as_typed: Collection[str]
    fixed: Collection[str]
    unnamed: Collection[str]
    target: str | None


@dataclass(frozen=True)
class _KeptBlock:
    start: int
    rows: int
    columns: dict[str, Kept]

    def cells(self, names: Sequence[str]) -> Matrix:
        cells = np.empty((self.rows, len(names)), order="F")
        for index, name in enumerate(names):
            fetch_into(self.columns[name], cells[:, index])
        return cells


class Typist:
    """`blocks`, `notes` and the fingerprint grow with each call of `column`."""

    def __init__(self, found: Survey, spool: Spool, roles: Roles, markers: Markers, formats: DateFormats) -> None:
        self.blocks = [_KeptBlock(chunk.start, chunk.rows, {}) for chunk in found.chunks]
        self.notes: list[Note] = []
        self._found, self._spool, self._roles = found, spool, roles
        self._markers, self._formats = markers, formats
        self._digests: dict[str, bytes] = {}

    def column(self, name: str, form: Form) -> Column:
        optional = name not in self._roles.required
        if optional and self._found.profiles[name].counts["nested"]:
            return _unread(name, "it holds lists or objects, not single values")
        found = self._levels(name, form) if form.type == "category" else Levels((), {})
        if found is None:
            if optional:
                return _unread(name, f"it is text with more than {limits.MAX_LEVELS:,} values")
            message = (
                f"{quoted(name)} has more than {limits.MAX_LEVELS:,} distinct values, the limit for a category. "
                "Leave it out, or group its rare values."
            )
            raise TooLarge(message, "too_many_levels", column=name)
        try:
            column, digest = self._typed(name, form, found)
        except Invalid:
            if optional and (name in self._roles.unnamed or names_an_identifier(name)):
                return _unread(name, "it looks like an identifier")
            raise
        column = judged(column, self._found.rows, name in self._roles.unnamed, partial(leading_cells, self.blocks))
        if not (optional and column.left_out):
            self._digests[fold(name)] = digest
            self.notes += [*found.notes, *self._form_notes(name, form)]
        return column

    def fingerprint(self) -> str:
        """It covers the columns that a model can use, in any order."""
        return xxhash.xxh3_128_hexdigest(b"".join(n.encode() + digest for n, digest in sorted(self._digests.items())))

    def _levels(self, name: str, form: Form) -> Levels | None:
        """None when there are too many."""
        profile = self._found.profiles[name]
        if profile.texts is None:
            return None
        if form.boolean and name not in self._roles.as_typed:
            return boolean_levels(profile.texts)
        texts = Counter(profile.texts)
        for chunk in self._found.chunks:
            if chunk.pieces[name].values is not None:
                piece = chunk.pieces[name].fetch()
                values = piece.typed(self._markers)
                assert values is not None
                distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
                if len(distinct) <= limits.MAX_LEVELS:
                    texts.update({spelled(x, piece): n for x, n in zip(distinct, counts.tolist(), strict=True)})
                if max(len(distinct), len(texts)) > limits.MAX_LEVELS:
                    return None
        return levels_of(name, texts, name in self._roles.as_typed, name == self._roles.target)

    def _typed(self, name: str, form: Form, found: Levels) -> tuple[Column, bytes]:
        digest = xxhash.xxh3_128("\0".join((form.type, *found.levels)).encode())
        extents = []
        for chunk, block in zip(self._found.chunks, self.blocks, strict=True):
            kept = chunk.pieces.pop(name)
            piece = kept.fetch()
            if form.type == "category":
                cells = levels(piece, lambda text: found.codes.get(text, np.nan), self._markers)
            else:
                cells = figures(piece, form, self._markers, self._formats)
            extent = extent_of(cells[:, None])
            if np.isinf(extent.low[0]) or np.isinf(extent.high[0]):
                raise self._refusal(name, form, chunk, piece, cells)
            extents.append(extent)
            # A NaN has many bit patterns, and zero has two.
            digest.update(((np.where(np.isnan(cells), np.inf, cells) if extent.missing[0] else cells) + 0.0).data)
            unchanged = kept.values if cells is piece.values else None
            block.columns[name] = self._spool.keep(cells) if unchanged is None else unchanged
        low, high, missing, whole = np.array(merged(extents), object)[:, 0]
        if form.type == "category":
            boolean = form.boolean and name not in self._roles.as_typed
            return Column(name, "category", missing, np.nan, np.nan, False, found.levels, boolean), digest.digest()
        return Column(name, form.type, missing, low, high, whole, unit=form.unit), digest.digest()

    def _refusal(self, name: str, form: Form, chunk: KeptChunk, piece: Piece, cells: Vector) -> Invalid:
        row = int(np.isinf(cells).argmax())
        way_out = (
            "" if name in self._roles.fixed else " If the column is really text, list it in categorical or exclude."
        )
        message, code = complaint(piece, row, form, self._formats, way_out)
        return fault_at(chunk.positions.place(row), f"{quoted(name)} {message}", code, name)

    def _form_notes(self, name: str, form: Form) -> list[Note]:
        counts = self._found.profiles[name].counts
        found = []
        if form.unit:
            found.append(("unit_removed", f"was read as numbers in {quoted(form.unit)}"))
        if form.type == "number" and counts["either"] and (form.decimal == "," or counts["either_comma"]):
            found.append(("decimal_mark", f"was read with {form.decimal!r} as its decimal mark"))
        if form.type == "date":
            order = f", with the {form.order} first" if form.order and counts["unordered"] else ""
            found.append(("date_column", f"was read as dates{order}, and counts days since 1970-01-01"))
        if form.type == "category" and counts["padded"] and name not in self._roles.fixed:
            found.append(("codes_as_text", "has leading zeros, so its values were read as codes, not numbers"))
        return [Note(code, f"{quoted(name)} {words}.", name) for code, words in found]


def _unread(name: str, reason: str) -> Column:
    return Column(name, "category", 0, np.nan, np.nan, left_out=leaving_out(name, reason))
