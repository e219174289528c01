"""Hashes by which a version's training rows are recognised later, in any order, format or table.

A row's hash covers its target and a few inputs. Numbers count in 32 bits, so that a file which was saved again with
fewer digits still matches, and levels count by their text.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model import Model
from linserve.model.card import Label
from linserve.model.hashing import Hashes, hash_texts, splitmix
from linserve.model.parts import RowHashes, Sample
from linserve.tables import CellReader
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input
from linserve.training.design.reader import TargetReader
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.sample import sample_size

HASHED_INPUTS = 8
# A larger table keeps the smallest hashes, which are a random sample of its rows.
MOST_HASHES = 250_000
NO_LIMIT = 2**64 - 1


class RowHasher:
    """Hashes rows that are given as the cells of some of a model's inputs, and its encoded target."""

    def __init__(self, inputs: Sequence[Input], classes: Sequence[Label] | None, columns: Sequence[str]) -> None:
        by_name = {column.name.casefold(): column for column in inputs}
        self.inputs: list[Input] = [by_name[name.casefold()] for name in columns]
        levels = [*(column.levels for column in self.inputs), list(map(str, classes or ()))]
        # From the end, a gap is looked up at -2 and an unseen level at -1.
        self._levels = [hash_texts([*texts, "\0gap", "\0unseen"]) if texts else None for texts in levels]

    @staticmethod
    def of(model: Model) -> "RowHasher":
        columns = model.row_hashes.columns if model.row_hashes else _most_varied(model.sample)
        return RowHasher(model.card.inputs, model.card.classes, columns)

    @np.errstate(over="ignore")
    def __call__(self, cells: Matrix, y: Vector) -> Hashes:
        hashes = np.zeros(len(y), np.uint64)
        for values, levels in zip([*cells.T, y], self._levels, strict=True):
            hashes *= np.uint64(0xD6E8FEB86659FD93)
            if levels is None:
                # Zero has two bit patterns, and a NaN has many.
                numbers = values.astype(np.float32)
                numbers += 0
                if (gaps := np.isnan(numbers)).any():
                    numbers[gaps] = np.nan
                hashes += numbers.view(np.uint32)
            else:
                hashes += levels[np.where(np.isnan(values), -2, values).astype(np.intp)]
        return splitmix(hashes)

    def of_sample(self, sample: Sample) -> Hashes:
        columns = np.array([sample.columns[column.name] for column in self.inputs])
        return self(columns.reshape(len(self.inputs), len(sample.target)).T, sample.target)


def _most_varied(sample: Sample | None) -> tuple[str, ...]:
    """The inputs that have the most distinct values in the sample, and so tell rows apart best."""
    columns = sample.columns if sample else {}
    # Without return_counts, np.unique imports numpy.ma, which takes longer than the hashing of most tables.
    variety = {name: len(np.unique(values, return_counts=True)[0]) for name, values in columns.items()}
    return tuple(sorted(variety, key=lambda name: (-variety[name], name))[:HASHED_INPUTS])


def known_rows(model: Model) -> RowHashes | None:
    """The stored hashes, or those of a sample that holds every training row. None if there is neither."""
    card = model.card
    if model.row_hashes:
        return model.row_hashes
    if model.sample is None or card.rows.read > sample_size(max(len(card.inputs), 1)):
        return None
    hashes = RowHasher.of(model).of_sample(model.sample)
    # The rows of a separate test table are in the sample too.
    trained = hashes[~model.sample.held_out] if card.options.get("test_data") else hashes
    return RowHashes(_most_varied(model.sample), np.sort(trained), NO_LIMIT)


def hash_training_rows(
    plan: Plan, sample: Sample, table: Table, mapper: Mapper, earlier: Model | None
) -> RowHashes | None:
    """The hashes of the `earlier` version's rows, if the new model extends one, and then those of `table`."""
    before = known_rows(earlier) if earlier else RowHashes(_most_varied(sample), np.zeros(0, np.uint64), NO_LIMIT)
    if before is None:
        return None
    own = plan.target
    hasher, target = RowHasher(plan.inputs, own.classes, before.columns), TargetReader(table, own)
    # Twice the expected share is kept at first, so that memory stays bounded.
    limit = min(before.limit, NO_LIMIT * 2 * MOST_HASHES // max(table.rows, 1))
    found = mapper.map(partial(_hash_block, hasher, CellReader(table, hasher.inputs), target, limit), table.blocks)
    rows = replace(before, hashes=np.concatenate([before.up_to(limit), *found]), limit=limit)
    if len(rows.hashes) <= MOST_HASHES:
        return rows
    limit = max(int(np.partition(rows.hashes, MOST_HASHES)[MOST_HASHES]) - 1, 0)
    return replace(rows, hashes=rows.up_to(limit), limit=limit)


def _hash_block(hasher: RowHasher, inputs: CellReader, target: TargetReader, limit: int, block: Block) -> Hashes:
    y = target(block)
    hashes = hasher(inputs.cells(block), y)
    kept: Hashes = hashes[(hashes <= limit) & ~np.isnan(y)]
    return kept
