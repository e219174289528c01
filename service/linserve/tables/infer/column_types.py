"""Decide each column's levels across all files, convert it, and say whether it is usable."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.errors import Invalid, TooLarge, quoted
from linserve.tables import limits
from linserve.tables.convert.century import USUAL_START, start_around, years_of
from linserve.tables.convert.columns import ColumnConverter, ConvertedColumn, KeptBlock, Rule, typed_levels
from linserve.tables.convert.date_text import DateFormats
from linserve.tables.convert.markers import Markers
from linserve.tables.convert.part_executor import PartExecutor
from linserve.tables.convert.units import SECONDS
from linserve.tables.extent import merged
from linserve.tables.formats.header import Header
from linserve.tables.infer.categories import Levels, boolean_levels, levels_of
from linserve.tables.infer.counters import find_counters
from linserve.tables.infer.forms import ColumnForm
from linserve.tables.infer.survey import Survey
from linserve.tables.infer.usable import judged, leaving_out, names_an_identifier
from linserve.tables.numeric import NumericColumns, side_by_side
from linserve.tables.table import Block, Column
from linserve.tables.typed import leading_cells
from linserve.terms.names import fold
from linserve.terms.notes import Note


class Roles(NamedTuple):
    """What the caller and the header say about columns. `fixed` ones have their type given."""

    required: Collection[str]
    as_typed: Collection[str]
    fixed: Collection[str]
    header: Header
    target: str | None


class TypeInference:
    """Decides each column's type and levels across all parts, and then converts it.

    `blocks`, `notes` and the fingerprint are known once `columns` has been called.
    """

    def __init__(
        self, found: Survey, executor: PartExecutor, roles: Roles, markers: Markers, formats: DateFormats
    ) -> None:
        self.blocks: Sequence[Block] = ()
        self.notes: list[Note] = []
        self._found, self._executor, self._roles = found, executor, roles
        self._markers, self._formats = markers, formats
        self._digests: dict[str, bytes] = {}

    def columns(self, forms: Mapping[str, ColumnForm], plain: Mapping[str, NumericColumns]) -> dict[str, Column]:
        """`forms` are those of the surveyed columns."""
        texts = self._texts([name for name, form in forms.items() if form.type == "category" and not form.identifier])
        decided = {name: self._rule(name, form, texts.get(name)) for name, form in forms.items()}
        rules = {name: rule for name, rule in decided.items() if isinstance(rule, Rule)}
        self.blocks, parts = self._executor.convert(ColumnConverter(rules, self._markers, self._formats))
        for block in self.blocks if plain else ():
            assert isinstance(block, KeptBlock)
            rows = slice(block.start, block.start + block.rows)
            is_whole = block.rows == self._found.rows
            block.columns.update({name: each.cells if is_whole else each.cells[rows] for name, each in plain.items()})
            if is_whole:
                self.blocks = [KeptBlock(block.start, block.rows, block.columns, side_by_side(plain))]
        columns = {name: self._judged(each.column, each.digest) for name, each in plain.items()} | {
            name: self._column(name, rule, [part[name] for part in parts]) if isinstance(rule, Rule) else rule
            for name, rule in decided.items()
        }
        return columns | self._counters(columns)

    def fingerprint(self) -> str:
        """It covers the columns that a model can use, in any order."""
        return xxhash.xxh3_128_hexdigest(b"".join([n.encode() + self._digests[n] for n in sorted(self._digests)]))

    def _counters(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """The optional columns that only number the rows, as left out."""
        inputs = {name: c for name, c in columns.items() if name != self._roles.target and self.is_kept(c)}
        counters = find_counters(inputs, self._found.rows, self._leading_cells)
        names = [name for name in counters if name not in self._roles.required]
        for name in names:
            del self._digests[fold(name)]
        reason = "it only numbers the rows. Name it in features to use it"
        return {name: replace(columns[name], left_out=leaving_out(name, reason)) for name in names}

    def _texts(self, categories: Sequence[str]) -> dict[str, Counter[str]]:
        """The counted spellings of each category that has not too many."""
        texts = {name: own.copy() for name in categories if (own := self._found.profiles[name].texts) is not None}
        for part in self._executor.map_parts(partial(typed_levels, list(texts), self._markers)) if texts else ():
            for name in list(texts):
                texts[name].update(part[name])
                if part[name] is None or len(texts[name]) > limits.MAX_LEVELS:
                    del texts[name]
        return texts

    def _rule(self, name: str, form: ColumnForm, texts: Counter[str] | None) -> Rule | Column:
        """How the column is read; or, when it is not, the column as left out."""
        optional, as_typed = name not in self._roles.required, name in self._roles.as_typed
        if optional and name in self._roles.header.copies:
            return _unread(name, f"it is a copy of {quoted(self._roles.header.repeats[name])}, under the same name")
        if optional and self._found.profiles[name].counts["nested"]:
            return _unread(name, "it holds lists or objects, not single values")
        if form.type != "category" or form.identifier:
            found = Levels((), {})
        elif texts is not None:
            is_target = name == self._roles.target
            found = (
                boolean_levels(texts) if form.boolean and not as_typed else levels_of(name, texts, as_typed, is_target)
            )
        elif optional:
            return _unread(name, f"it is text with more than {limits.MAX_LEVELS:,} values")
        else:
            message = (
                f"{quoted(name)} has more than {limits.MAX_LEVELS:,} distinct values, the limit for a category. "
                "Leave it out, or group its rare values."
            )
            raise TooLarge(message, "too_many_levels", column=name)
        return Rule(form, found, name in self._roles.fixed)

    def _column(self, name: str, rule: Rule, parts: Sequence[ConvertedColumn | Invalid]) -> Column:
        optional, unnamed = name not in self._roles.required, name in self._roles.header.unnamed
        outcomes = []
        for part in parts:
            if isinstance(part, Invalid):
                if optional and (unnamed or names_an_identifier(name)):
                    return _unread(name, "it looks like an identifier")
                has_times = rule.form.unit == SECONDS and self._found.profiles[name].counts["time"]
                if optional and has_times and part.code != "ambiguous_number":
                    return _unread(name, f"not all of its times can be read. {part.message.removesuffix('.')}")
                raise part
            outcomes.append(part)
        column = self._judged(self._described(name, rule, outcomes), b"".join(part.digest for part in outcomes))
        if self.is_kept(column):
            self.notes += [*rule.levels.notes, *self._form_notes(name, rule.form)]
        return column

    def _judged(self, column: Column, digest: bytes) -> Column:
        """A column that is kept also joins the fingerprint."""
        name = column.name
        column = judged(column, self._found.rows, name in self._roles.header.unnamed, self._leading_cells)
        if not column.left_out or self.is_kept(column):
            kind = "\0".join((column.type, *column.levels)) if column.levels else column.type
            self._digests[fold(name)] = xxhash.xxh3_128_digest(kind.encode() + digest)
        return column

    def _leading_cells(self, name: str) -> Vector:
        return leading_cells(self.blocks, name)

    def is_kept(self, column: Column) -> bool:
        return column.name in self._roles.required or not column.left_out

    def _described(self, name: str, rule: Rule, outcomes: Sequence[ConvertedColumn]) -> Column:
        low, high, missing, whole = np.array(merged(part.extent for part in outcomes), object)[:, 0]
        if rule.form.type == "category":
            boolean = rule.form.boolean and name not in self._roles.as_typed
            return Column(name, "category", missing, np.nan, np.nan, False, rule.levels.levels, boolean)
        form = rule.form
        if form.type == "date":
            has_short_years = bool(self._found.profiles[name].short_years)
            start = form.century_start if has_short_years else _century_around(low, high)
            return Column(
                name, "date", missing, low, high, whole, century_start=None if start == USUAL_START else start
            )
        unit, decimal = None if form.fraction else form.unit, form.decimal if form.zero_groups else None
        return Column(name, "number", missing, low, high, whole, unit=unit, decimal=decimal, time_scale=form.time_scale)

    def _form_notes(self, name: str, form: ColumnForm) -> list[Note]:
        counts = self._found.profiles[name].counts
        found = []
        if form.fraction:
            found.append(("unit_removed", "was read as fractions, so that 25% is 0.25"))
        elif form.unit == SECONDS and counts["time"]:
            example = "03:45 is 225" if form.time_format == "mm:ss" else "09:30 is 34,200"
            found.append(("unit_removed", f"was read as times, and counts seconds, so that {example}"))
        elif form.unit:
            found.append(("unit_removed", f"was read as numbers in {quoted(form.unit)}"))
        if form.type == "number" and counts["either"] and (form.decimal == "," or counts["either_comma"]):
            found.append(("decimal_mark", f"was read with {form.decimal!r} as its decimal mark"))
        if form.type == "date":
            order = f", with the {form.order} first" if form.order and counts["unordered"] else ""
            found.append(("date_column", f"was read as dates{order}"))
            if self._found.profiles[name].short_years and (start := form.century_start):
                words = f"has two-digit years, read as {start} to {start + 99}. Set century_start to change that"
                found.append(("two_digit_years", words))
        if form.type == "category" and counts["padded"] and name not in self._roles.fixed:
            found.append(("codes_as_text", "has leading zeros, so its values were read as codes, not numbers"))
        return [Note(code, f"{quoted(name)} {words}.", name) for code, words in found]


def _century_around(low: float, high: float) -> int | None:
    """The century for two-digit years in later tables, where dates written in full begin before the usual one."""
    return start_around(*years_of(np.array([low, high])).tolist()) if low < 0 else None


def _unread(name: str, reason: str) -> Column:
    return Column(name, "category", 0, np.nan, np.nan, left_out=leaving_out(name, reason))
