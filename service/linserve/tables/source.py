"""Parts whose headers are known, and the typed table that reading them gives."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from linserve.caching import cached_property
from linserve.errors import listed
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.convert.date_text import ORDER_FORMATS, DateFormats
from linserve.tables.convert.dates import check_date_format
from linserve.tables.convert.markers import Markers
from linserve.tables.convert.part_executor import LocalPartExecutor, PartExecutor
from linserve.tables.convert.units import PERCENT
from linserve.tables.formats.layout.last_row import check_no_sums
from linserve.tables.formats.parts import ColumnRequest, Heading, Part
from linserve.tables.formats.repeats import check_repeats
from linserve.tables.infer.column_types import Roles, TypeInference
from linserve.tables.infer.forms import ColumnForm, as_stored, forms_of
from linserve.tables.infer.sentinels import check_no_sentinels
from linserve.tables.infer.survey import KeptChunk, Survey, survey
from linserve.tables.numeric import NumericColumns, split_off_plain
from linserve.tables.read_options import InheritedReading
from linserve.tables.spool import Spool
from linserve.tables.table import Expected, Place, Table, type_given
from linserve.tables.typed import TypedTable, no_rows
from linserve.terms.names import fold
from linserve.terms.notes import Note


@dataclass(frozen=True)
class HeadedSource(ABC):
    """Reads a table wherever its rows are held. Until `_survey_parts` has run, only the first part need be known."""

    parts: Sequence[Heading]
    reading: InheritedReading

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
        types: Mapping[str, Expected] | None = None,
        as_typed: Sequence[str] = (),
        target: str | None = None,
    ) -> Table:
        names = list(dict.fromkeys([*required, *optional]))
        fixed: dict[str, Expected] = dict(types or {})
        fixed |= {name: "category" for name in as_typed if type_given(fixed.get(name)) != "category"}
        found, executor, plain = self._survey_parts(self._with_types(ColumnRequest(names), fixed))
        forms = self._forms(found, fixed)
        if not found.rows:
            raise no_rows(self.parts[0].label or "The table")
        roles = Roles(set(required), set(as_typed), set(fixed), self.parts[0].header, target)
        inference = TypeInference(found, executor, roles, self.markers, self.formats)
        typed = inference.columns(forms, plain)
        columns = {name: typed[name] for name in names}
        kept = {name: column for name, column in columns.items() if inference.is_kept(column)}
        check_repeats(self.parts, kept, self.reading, training=not self.reading.has_model)
        # A column for which the user lists any markers has them all.
        unmarked = [column for name, column in kept.items() if self.markers.of(name) is self.markers]
        check_no_sentinels(unmarked, fixed, inference.blocks, executor.map_blocks)
        notes = [*found.notes, *self._extra_columns(), *inference.notes]
        reading = self._resolved(found, forms)
        locate = partial(_locate, [chunk._replace(pieces={}) for chunk in found.chunks])
        table = TypedTable(found.rows, columns, inference.blocks, notes, reading, inference.fingerprint(), locate)
        if found.chunks[-1].positions.unit != "row" and reading.totals != "keep":
            check_no_sums(table, [name for name, column in columns.items() if column.type == "number"], executor)
        return table

    @cached_property
    def markers(self) -> Markers:
        return Markers(self.reading.missing_values, self.reading.marks_dates)

    @property
    def formats(self) -> DateFormats:
        return DateFormats(self.reading.date_format, self.reading.usual_date_format)

    @abstractmethod
    def _survey_parts(self, wanted: ColumnRequest) -> tuple[Survey, PartExecutor, Mapping[str, NumericColumns]]:
        """Survey every part, and keep its rows. The columns that need no survey come apart."""

    def _with_types(self, wanted: ColumnRequest, types: Mapping[str, Expected]) -> ColumnRequest:
        if self.reading.date_format is not None:
            check_date_format(self.reading.date_format)
        given = {name: types[name] for name in wanted.names if name in types}
        verbatim, numbers, dates = (
            {name for name in given if type_given(given[name]) == kind} for kind in ("category", "number", "date")
        )
        stored = {name for name in given if as_stored(given[name], self.reading)}
        return wanted._replace(
            verbatim=verbatim, numbers=numbers, dates=dates, stored=stored, digits_may_be_dates=self.formats.all_digits
        )

    def _forms(self, found: Survey, types: Mapping[str, Expected]) -> dict[str, ColumnForm]:
        return forms_of(found.profiles, types, self.reading, {part.reading.separator for part in self.parts})

    def _extra_columns(self) -> list[Note]:
        extra = self.all_names[len(self.names) :] if len(self.parts) > 1 else []
        message = f"Columns that {self.parts[0].label} lacks were not read: {listed(extra)}."
        return [Note("column_left_out", message)] if extra else []

    def _resolved(self, found: Survey, forms: Mapping[str, ColumnForm]) -> Reading:
        marks = {form.decimal for form in forms.values()} - {None}
        orders = {form.order for name, form in forms.items() if form.order and found.profiles[name].counts["unordered"]}
        has_totals = any(note.code == "total_row_skipped" for note in found.notes)
        percent = self.reading.percent or self.reading.usual_percent
        return msgspec.structs.replace(
            self.parts[0].reading,
            century_start=self.reading.century_start,
            percent=percent or ("points" if any(form.unit == PERCENT for form in forms.values()) else None),
            missing_values=self.reading.missing_values,
            time_format=self.reading.time_format,
            totals=self.reading.totals or self.reading.usual_totals or ("skip" if has_totals else None),
            decimal=self.reading.decimal or (marks.pop() if len(marks) == 1 else None),
            date_format=self.reading.date_format or (ORDER_FORMATS[orders.pop()] if len(orders) == 1 else None),
        )


@dataclass(frozen=True)
class PartSource(HeadedSource):
    """Parts that this process reads. Temporary files last until `stack` closes."""

    parts: Sequence[Part]
    stack: ExitStack
    in_memory: bool

    def surveyed(self, wanted: ColumnRequest, types: Mapping[str, Expected]) -> tuple[Survey, dict[str, ColumnForm]]:
        """The survey of a table to score, and how each of its columns is read."""
        check_repeats(self.parts, wanted.names, self.reading, training=False)
        spool = self._spool(limits.MEMORY_BYTES // 4)
        found = survey(self.parts, self._with_types(wanted, types), self.markers, self.formats, spool)
        return found, self._forms(found, types)

    def _survey_parts(self, wanted: ColumnRequest) -> tuple[Survey, PartExecutor, Mapping[str, NumericColumns]]:
        spool, plain = self._spool(limits.MEMORY_BYTES), dict[str, NumericColumns]()
        chunks = None
        is_simple = len(self.parts) == 1 and not self.markers.words and not self.parts[0].header.copies
        if is_simple and set(self.names).issuperset(wanted.names):
            plain, chunks = split_off_plain(self.parts[0], wanted)
        found = survey(self.parts, wanted.without(plain), self.markers, self.formats, spool, chunks)
        return found, LocalPartExecutor(found.by_part, spool), plain

    def _spool(self, budget: int) -> Spool:
        return Spool(self.stack, np.inf if self.in_memory else budget)


def _locate(chunks: Sequence[KeptChunk], row: int) -> Place:
    chunk = chunks[bisect_right(chunks, row, key=lambda chunk: chunk.start) - 1]
    return chunk.positions.place(row - chunk.start)
