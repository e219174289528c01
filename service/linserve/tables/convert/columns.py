"""Convert one file's columns to cells. It needs no other file, so it can run on a cluster's worker."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, quoted
from linserve.tables import limits
from linserve.tables.convert.date_text import DateFormats
from linserve.tables.convert.markers import Markers
from linserve.tables.convert.pieces import complaint, figures, levels, spelled
from linserve.tables.extent import Extent, extent_of, merged
from linserve.tables.formats.parts import Piece
from linserve.tables.infer.categories import Levels
from linserve.tables.infer.forms import ColumnForm
from linserve.tables.infer.survey import KeptChunk
from linserve.tables.spool import Kept, Spilled, Spool, fetch_into
from linserve.tables.typed import fault_at


class Rule(NamedTuple):
    """How a column is read in every part. `is_fixed` says that its type was given."""

    form: ColumnForm
    levels: Levels
    is_fixed: bool


class ConvertedColumn(NamedTuple):
    """What one column of one part holds."""

    extent: Extent
    digest: bytes


ConvertedColumns = dict[str, ConvertedColumn | Invalid]


@dataclass(frozen=True)
class KeptBlock:
    """`together` names some of the `columns` that are already side by side, and has their cells."""

    start: int
    rows: int
    columns: dict[str, Kept]
    together: tuple[list[str], Matrix] | None = None

    def cells(self, names: Sequence[str]) -> Matrix:
        if self.together and names == self.together[0]:
            return self.together[1]
        kept: list[Any] = list(map(self.columns.__getitem__, names))
        if kept and Spilled not in set(map(type, kept)):
            return np.concatenate(kept, dtype=np.float64).reshape(len(names), self.rows).T
        by_column = np.empty((len(names), self.rows))
        for column, cells in zip(kept, by_column, strict=True):
            fetch_into(column, cells)
        return by_column.T


class ConvertedPart(NamedTuple):
    """One part's blocks of cells, and what its columns hold."""

    blocks: list[KeptBlock]
    outcomes: ConvertedColumns


@dataclass(frozen=True)
class ColumnConverter:
    """Converts a part's columns to cells, by rules that all parts share."""

    rules: Mapping[str, Rule]
    markers: Markers
    formats: DateFormats

    def convert(self, chunks: Sequence[KeptChunk], spool: Spool) -> ConvertedPart:
        """The chunks lose their pieces as these become cells, so that the two are not held at once."""
        blocks = [KeptBlock(chunk.start, chunk.rows, {}) for chunk in chunks]
        return ConvertedPart(blocks, {name: self._column(name, chunks, blocks, spool) for name in self.rules})

    def _column(
        self, name: str, chunks: Sequence[KeptChunk], blocks: Sequence[KeptBlock], spool: Spool
    ) -> ConvertedColumn | Invalid:
        (form, found, _), markers = self.rules[name], self.markers.of(name)
        digest, extents = xxhash.xxh3_128(), []
        for chunk, block in zip(chunks, blocks, strict=True):
            kept = chunk.pieces.pop(name)
            piece = kept.fetch()
            if form.identifier:
                cells = levels(piece, _hashed, markers)
            elif form.type == "category":
                cells = levels(piece, lambda text: found.codes.get(text, np.nan), markers)
            else:
                cells = figures(piece, form, markers, self.formats)
            extent = extent_of(cells[:, None])
            if np.isinf(extent.low[0]) or np.isinf(extent.high[0]):
                return self._refusal(name, chunk, piece, cells)
            extents.append(extent)
            digest.update(for_hashing(cells, bool(extent.missing[0])).data)
            unchanged = kept.values if cells is piece.values else None
            block.columns[name] = spool.keep(cells) if unchanged is None else unchanged
        return ConvertedColumn(merged(extents), digest.digest())

    def _refusal(self, name: str, chunk: KeptChunk, piece: Piece, cells: Vector) -> Invalid:
        rule, row = self.rules[name], int(np.isinf(cells).argmax())
        way_out = "" if rule.is_fixed else " If the column is really text, list it in categorical or exclude."
        message, code = complaint(piece, row, rule.form, self.formats, way_out)
        return fault_at(chunk.positions.place(row), f"{quoted(name)} {message}", code, name)


def _hashed(text: str) -> float:
    """53 bits, which a cell holds exactly."""
    return float(xxhash.xxh3_64_intdigest(text.encode()) >> 11)


def for_hashing(cells: Matrix, has_gaps: bool) -> Matrix:
    """A NaN has many bit patterns, and zero has two."""
    return (np.where(np.isnan(cells), np.inf, cells) if has_gaps else cells) + 0.0


def typed_levels(names: Sequence[str], markers: Markers, chunks: Sequence[KeptChunk]) -> dict[str, Counter[str] | None]:
    """The numbers and dates among each category's cells, counted as text; None when there are too many."""
    return {name: _typed_levels(name, markers.of(name), chunks) for name in names}


def _typed_levels(name: str, markers: Markers, chunks: Sequence[KeptChunk]) -> Counter[str] | None:
    texts: Counter[str] = Counter()
    for chunk in chunks:
        if chunk.pieces[name].values is not None:
            piece = chunk.pieces[name].fetch()
            values = piece.typed(markers)
            assert values is not None
            distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
            if len(distinct) <= limits.MAX_LEVELS:
                texts.update({spelled(x, piece): n for x, n in zip(distinct, counts.tolist(), strict=True)})
            if max(len(distinct), len(texts)) > limits.MAX_LEVELS:
                return None
    return texts
