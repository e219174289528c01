"""Parts whose headers are known, and the typed table that reading them gives."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial

import msgspec
import numpy as np
import xxhash

from linserve.errors import Invalid, TooLarge, listed, quoted
from linserve.features.inputs import InputType, Matrix, Vector
from linserve.features.names import fold
from linserve.features.notes import Note
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.carrying import Carried
from linserve.tables.categories import Levels, boolean_levels, levels_of
from linserve.tables.conversion import coder, complaint, figures, levels, spelled
from linserve.tables.dates import ORDER_FORMATS, DateFormats, check_date_format
from linserve.tables.extent import extent_of, merged
from linserve.tables.forms import Form, forms_of
from linserve.tables.markers import Markers
from linserve.tables.parts import Part, Piece, Wanted
from linserve.tables.spool import Kept, Spool, fetch_into
from linserve.tables.survey import KeptChunk, Survey, survey
from linserve.tables.table import Column, Place, Table
from linserve.tables.totals import check_no_sums
from linserve.tables.typed import TypedTable, fault_at, leading_cells, no_rows
from linserve.tables.usable import judged, leaving_out, names_an_identifier


@dataclass(frozen=True)
class PartSource:
    """Temporary files last until `stack` closes."""

    parts: Sequence[Part]
    reading: Carried
    stack: ExitStack
    in_memory: bool

    @property
    def names(self) -> Sequence[str]:
        return self.parts[0].header.names

    @property
    def all_names(self) -> list[str]:
        """`names`, and then those that only later parts have."""
        spellings: dict[str, str] = {}
        for name in (name for part in self.parts for name in part.header.names):
            spellings.setdefault(fold(name), name)
        return list(spellings.values())

    def read(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        types: Mapping[str, InputType] | None = None,
        as_typed: Sequence[str] = (),
        target: str | None = None,
    ) -> Table:
        names = list(dict.fromkeys([*required, *optional]))
        fixed: dict[str, InputType] = {**(types or {}), **dict.fromkeys(as_typed, "category")}
        spool = self.spool()
        found, forms = self.surveyed(Wanted(names), fixed, spool)
        if not found.rows:
            raise no_rows(self.parts[0].label or "The table")
        typist = _Typist(self, found, spool, set(required), set(as_typed), set(fixed), target)
        columns = {name: typist.column(name, forms[name]) for name in names}
        notes = [*found.notes, *self._extra_columns(), *typist.notes]
        reading = self._resolved(found, forms)
        locate = partial(_locate, [chunk._replace(pieces={}) for chunk in found.chunks])
        table = TypedTable(found.rows, columns, typist.blocks, notes, reading, typist.fingerprint(), locate)
        if found.chunks[-1].positions.unit != "row":
            check_no_sums(table, (name for name, column in columns.items() if column.type == "number"))
        return table

    @cached_property
    def markers(self) -> Markers:
        return Markers(self.reading.missing_values)

    @property
    def formats(self) -> DateFormats:
        return DateFormats(self.reading.date_format, self.reading.usual_date_format)

    def spool(self) -> Spool:
        return Spool(self.stack, np.inf if self.in_memory else limits.MEMORY_BYTES)

    def surveyed(self, wanted: Wanted, types: Mapping[str, InputType], spool: Spool) -> tuple[Survey, dict[str, Form]]:
        if self.reading.date_format is not None:
            check_date_format(self.reading.date_format)
        verbatim, numbers = ({n for n in wanted.names if types.get(n) == kind} for kind in ("category", "number"))
        wanted = wanted._replace(verbatim=verbatim, numbers=numbers, digits_may_be_dates=self.formats.all_digits)
        found = survey(self.parts, wanted, self.markers, self.formats, spool)
        separators = {part.reading.separator for part in self.parts}
        return found, forms_of(found.profiles, types, self.reading, separators)

    def _extra_columns(self) -> list[Note]:
        extra = self.all_names[len(self.names) :]
        message = f"Columns that {self.parts[0].label} lacks were not read: {listed(extra)}."
        return [Note("column_left_out", message)] if extra else []

    def _resolved(self, found: Survey, forms: Mapping[str, Form]) -> Reading:
        marks = {form.decimal for form in forms.values()} - {None}
        orders = {form.order for name, form in forms.items() if form.order and found.profiles[name].counts["unordered"]}
        return msgspec.structs.replace(
            self.parts[0].reading,
            missing_values=self.reading.missing_values,
            decimal=self.reading.decimal or (marks.pop() if len(marks) == 1 else None),
            date_format=self.reading.date_format or (ORDER_FORMATS[orders.pop()] if len(orders) == 1 else None),
        )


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


class _Typist:
    """Turns one surveyed column at a time into cells, and describes it."""

    def __init__(
        self,
        source: PartSource,
        found: Survey,
        spool: Spool,
        required: Collection[str],
        as_typed: Collection[str],
        fixed: Collection[str],
        target: str | None,
    ) -> None:
        self.blocks = [_KeptBlock(chunk.start, chunk.rows, {}) for chunk in found.chunks]
        self.notes: list[Note] = []
        self._found, self._spool, self._target = found, spool, target
        self._required, self._as_typed, self._fixed = required, as_typed, fixed
        self._unnamed = source.parts[0].header.unnamed
        self._formats = source.formats
        self._markers = source.markers
        self._digests: dict[str, bytes] = {}

    def column(self, name: str, form: Form) -> Column:
        optional = name not in self._required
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
            if optional and (name in self._unnamed or names_an_identifier(name)):
                return _unread(name, "it looks like an identifier")
            raise
        column = judged(column, self._found.rows, name in self._unnamed, partial(leading_cells, self.blocks))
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
        if form.boolean and name not in self._as_typed:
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
        return levels_of(name, texts, name in self._as_typed, name == self._target)

    def _typed(self, name: str, form: Form, found: Levels) -> tuple[Column, bytes]:
        digest = xxhash.xxh3_128("\0".join((form.type, *found.levels)).encode())
        extents = []
        for chunk, block in zip(self._found.chunks, self.blocks, strict=True):
            kept = chunk.pieces.pop(name)
            piece = kept.fetch()
            if form.type == "category":
                cells = levels(piece, coder(found.codes), self._markers)
            else:
                cells = figures(piece, form, self._markers, self._formats)
            extent = extent_of(cells[:, None])
            if np.isinf(extent.low[0]) or np.isinf(extent.high[0]):
                raise self._refusal(name, form, chunk, piece, cells)
            extents.append(extent)
            # A NaN has many bit patterns, and zero has two.
            digest.update(((np.where(np.isnan(cells), np.inf, cells) if extent.missing[0] else cells) + 0.0).data)
            unchanged = cells is piece.values and kept.values is not None
            block.columns[name] = kept.values if unchanged and kept.values is not None else self._spool.keep(cells)
        low, high, missing, whole = np.array(merged(extents), object)[:, 0]
        if form.type == "category":
            boolean = form.boolean and name not in self._as_typed
            return Column(name, "category", missing, np.nan, np.nan, False, found.levels, boolean), digest.digest()
        return Column(name, form.type, missing, low, high, whole, unit=form.unit), digest.digest()

    def _refusal(self, name: str, form: Form, chunk: KeptChunk, piece: Piece, cells: Vector) -> Invalid:
        row = int(np.isinf(cells).argmax())
        way_out = "" if name in self._fixed else " If the column is really text, list it in categorical or exclude."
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
        if form.type == "category" and counts["padded"] and name not in self._fixed:
            found.append(("codes_as_text", "has leading zeros, so its values were read as codes, not numbers"))
        return [Note(code, f"{quoted(name)} {words}.", name) for code, words in found]


def _unread(name: str, reason: str) -> Column:
    return replace(Column(name, "category", 0, np.nan, np.nan), left_out=leaving_out(name, reason))


def _locate(chunks: Sequence[KeptChunk], row: int) -> Place:
    chunk = chunks[bisect_right(chunks, row, key=lambda chunk: chunk.start) - 1]
    return chunk.positions.place(row - chunk.start)
