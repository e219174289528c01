"""Numeric X and its y, read in place: one pass checks, measures and hashes them, and blocks are views."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xxhash
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix
from linserve.cpus import usable_cpus
from linserve.errors import Invalid, quoted
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.data import Arrays
from linserve.tables.extent import Extent, extent_of, merged, number_columns
from linserve.tables.infer.sentinels import check_no_sentinels
from linserve.tables.infer.usable import judged
from linserve.tables.plain_numbers import plain_numbers
from linserve.tables.table import Expected, Place, Source, Table, type_given
from linserve.tables.threads import map_on_threads
from linserve.tables.typed import TypedTable, fault_at, leading_cells

# A stripe stays in the processor's cache for the pass. The fingerprint depends on its size.
STRIPE_CELLS = 2**18
THREADS = 4
# Up to this size, copying X and y side by side costs less than measuring them apart.
FEW_CELLS = 2**13


@lru_cache(maxsize=4)
def input_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, width + 1))


class ArraySource(Struct, frozen=True):
    """`general` opens the same data for the options that need typed columns, such as categories."""

    X: NDArray[Any]
    y: Any
    names: list[str]
    reading: Reading
    general: Callable[[], Source]

    def read(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        types: Mapping[str, Expected] | None = None,
        as_typed: Sequence[str] = (),
        target: str | None = None,
    ) -> Table:
        not_numbers = {*as_typed, *(name for name, kind in (types or {}).items() if type_given(kind) != "number")}
        if self.reading.missing_values or not_numbers - {Arrays.target}:
            return self.general().read(required, optional, types=types, as_typed=as_typed, target=target)
        if not_numbers or plain_numbers(self.y) is None:
            labels = self.general().read([Arrays.target], types=types, as_typed=as_typed, target=target)
            return self._with_labels(labels, [*required, *optional], types or {})
        return self._table([*required, *optional], types or {})

    def _with_labels(self, labels: Table, names: Sequence[str], types: Mapping[str, Expected]) -> Table:
        """X is still read in place when y, such as the classes of a classifier, has to be typed."""
        codes = np.concatenate([block.cells([Arrays.target])[:, 0] for block in labels.blocks])
        table = replace(self, y=codes)._table(names, types)
        columns = {name: labels.columns.get(name, column) for name, column in table.columns.items()}
        fingerprint = xxhash.xxh3_128_hexdigest((table.fingerprint + labels.fingerprint).encode())
        return replace(table, columns=columns, notes=labels.notes, fingerprint=fingerprint)

    def _table(self, names: Sequence[str], types: Mapping[str, Expected]) -> TypedTable:
        rows, step = len(self.y), limits.block_rows_in_memory(len(self.names))
        blocks = [_View(at, self.X[at : at + step], self.y[at : at + step], self.names) for at in range(0, rows, step)]
        if len(blocks) > 1:
            limits.reuse_block_memory()
        extent, fingerprint = self._measure()
        found = dict(zip(self.names, number_columns(self.names, extent), strict=True))
        columns = {name: found[name] for name in names}
        # No name here is an identifier's, so a column that varies is usable.
        for column in [column for column in columns.values() if not -math.inf < column.low < column.high < math.inf]:
            if math.isinf(column.low) or math.isinf(column.high):
                raise self._infinite(column.name)
            columns[column.name] = judged(column, rows, False, partial(leading_cells, blocks))
        check_no_sentinels(columns.values(), types, blocks)
        return TypedTable(rows, columns, blocks, (), self.reading, fingerprint, _place)

    def _measure(self) -> tuple[Extent, str]:
        step = max(1, STRIPE_CELLS // self.X.shape[1])
        if self.X.size <= FEW_CELLS and len(self.y) <= step:
            extent = extent_of(np.concatenate([self.X, self.y[:, None]], axis=1, dtype=np.float64))
            digests = [_digest(self.X)]
        else:
            stripes = _each_measured([self.X[at : at + step] for at in range(0, len(self.y), step)])
            of_y = extent_of(self.y[:, None].astype(np.float64, copy=False))
            pairs = zip(merged(extent for extent, _ in stripes), of_y, strict=True)
            extent, digests = Extent._make(map(np.concatenate, pairs)), [digest for _, digest in stripes]
        return extent, xxhash.xxh3_128_hexdigest(b"".join([*digests, _digest(self.y), "\0".join(self.names).encode()]))

    def _infinite(self, name: str) -> Invalid:
        row = int(np.isinf(self.y if name == Arrays.target else self.X[:, self.names.index(name)]).argmax())
        message = f"{quoted(name)} is infinite. Fix the value, or make it NaN to mark it missing."
        return fault_at(_place(row), message, "not_finite", name)


class _View(Struct, frozen=True, eq=False):
    start: int
    X: NDArray[Any]
    y: NDArray[Any]
    names: list[str]

    @property
    def rows(self) -> int:
        return len(self.y)

    def cells(self, names: Sequence[str]) -> Matrix:
        if names == self.names[:-1]:
            cells = self.X[:]
        elif names == self.names[-1:]:
            cells = self.y[:, None]
        else:
            position = {name: index for index, name in enumerate(self.names)}
            whole = np.column_stack([self.X, self.y]) if Arrays.target in names else self.X
            cells = whole.take([position[name] for name in names], axis=1)
        cells = cells.astype(np.float64, copy=False)
        cells.flags.writeable = False
        return cells


def _each_measured(stripes: list[NDArray[Any]]) -> list[tuple[Extent, bytes]]:
    if len(stripes) == 1:
        return [_measured(stripes[0])]
    return list(map_on_threads(_measured, stripes, min(THREADS, usable_cpus()), len(stripes)))


def _measured(stripe: NDArray[Any]) -> tuple[Extent, bytes]:
    cells = np.ascontiguousarray(stripe, np.float64)
    return extent_of(cells), _digest(cells)


def _digest(values: NDArray[Any]) -> bytes:
    return xxhash.xxh3_128_digest(np.ascontiguousarray(values, np.float64).data)


def _place(row: int) -> Place:
    return Place(f"row {row}", row=row)
