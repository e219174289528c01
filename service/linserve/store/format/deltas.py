"""Delta encoding of what a version keeps of its training rows: the sample, the row hashes and the appended tables.

A small append changes little of these. So a version may store only how they differ from a *base*, which is a copy of
an earlier version's. Predicting needs none of them, and never reads a base.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.model import Model
from linserve.model.hashing import Hashes
from linserve.model.parts import RowHashes, Sample
from linserve.store.format import sections
from linserve.store.format.sections import Section

# A delta is used while the versions since its base, counted as at least this many, could all hold it in less room than
# a new base takes. That keeps the total near its minimum.
FEWEST_SHARERS = 16


class TrainingRows(NamedTuple):
    sample: Sample | None
    row_hashes: RowHashes | None
    unlisted_tables: Hashes | None

    @staticmethod
    def of(model: Model) -> "TrainingRows":
        return TrainingRows(model.sample, model.row_hashes, model.unlisted_tables)

    def sections(self) -> dict[str, Section]:
        tables = self.unlisted_tables
        parts = {
            "sample": self.sample and sections.from_sample(self.sample),
            "row_hashes": self.row_hashes and sections.from_row_hashes(self.row_hashes),
            "unlisted_tables": None if tables is None else Section({}, {"hashes": tables}),
        }
        return {name: section for name, section in parts.items() if section}


def delta(rows: TrainingRows, base: TrainingRows, versions_since: int) -> dict[str, Section] | None:
    """Sections with what `rows` add to `base`. None if they do not continue it, or if that saves too little."""
    if not (rows.sample and base.sample and rows.row_hashes and base.row_hashes) or base.unlisted_tables is None:
        return None
    kept = np.zeros(len(base.sample.row), bool)
    kept[np.intersect1d(base.sample.row, rows.sample.row[~rows.sample.held_out], return_indices=True)[1]] = True
    count = int(kept.sum())
    hashes = _after(base.row_hashes.up_to(rows.row_hashes.limit), rows.row_hashes.hashes)
    tables = _after(base.unlisted_tables, rows.unlisted_tables)
    if hashes is None or tables is None or not _same_rows(base.sample.take(kept), rows.sample.take(slice(count))):
        return None
    added = TrainingRows(
        rows.sample.take(slice(count, None)), replace(rows.row_hashes, hashes=hashes), tables
    ).sections()
    added["sample"] = Section(added["sample"].fields, {**added["sample"].arrays, "kept": np.packbits(kept)})
    return added if max(versions_since, FEWEST_SHARERS) * _size(added) <= _size(rows.sections()) else None


def whole_sample(base: Sample, added: Section, model: Model) -> Sample:
    """The base's rows are scored again, because each version has other coefficients."""
    earlier = base.take(np.unpackbits(added.arrays["kept"], count=len(base.row)).view(bool))
    scores = model.predictor.scores(np.column_stack([earlier.columns[column.name] for column in model.card.inputs]))
    first = sections.from_sample(replace(earlier, scores=scores, held_out=np.zeros(len(scores), bool)))
    arrays = {name: np.concatenate([array, added.arrays[name]]) for name, array in first.arrays.items()}
    return sections.to_sample(Section(added.fields, arrays))


def whole_hashes(base: RowHashes, added: RowHashes) -> RowHashes:
    return replace(added, hashes=np.concatenate([base.up_to(added.limit), added.hashes]))


def _after(start: Any, whole: Any) -> NDArray[Any] | None:
    """What follows `start` in the array `whole`, if it begins with that."""
    return whole[len(start) :] if np.array_equal(start, whole[: len(start)]) else None


def _same_rows(a: Sample, b: Sample) -> bool:
    """Whether they differ only in their scores, and `b` has none held out. A new level changes the others' codes."""
    first, second = (sections.from_sample(sample).arrays for sample in (a, b))
    names = first.keys() - {"scores", "held_out"}
    is_equal = first.keys() == second.keys() and all(first[name].tobytes() == second[name].tobytes() for name in names)
    return is_equal and not b.held_out.any()


def _size(parts: dict[str, Section]) -> int:
    return sum(array.nbytes for section in parts.values() for array in section.arrays.values())
