"""The sample of rows that a new model keeps, with their scores."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.model.parts import Sample
from linserve.terms.inputs import Input
from linserve.training.design.rows import Rows
from linserve.training.fitted import Fits
from linserve.training.validation.holdout import Measurement
from linserve.training.validation.metrics import checked_scores


def sample_of(fits: Fits, test: Measurement, earlier: Rows | None) -> Sample:
    """The `earlier` rows of an append, then this table's, then those of a separate test table.

    Rows that the fit skipped are among them, since requests will be like those too.
    """
    stored = fits.stored
    own, is_separate = fits.sampled, stored.plan.options.test_data is not None
    if fits.skipped:
        skipped = Rows.join(fits.skipped)
        own = Rows.join([own, skipped.where(np.isfinite(stored.predictor.scores(skipped.cells).sum(axis=1)))])
        own = own.take(own.row.argsort())
    rows = Rows(own.cells, own.y, own.weights, own.row + stored.split.first_row)
    if earlier is not None or is_separate:
        parts = earlier, rows, test.sampled if is_separate else None
        rows = Rows.join([Rows(part.cells, part.y, part.weights, part.row) for part in parts if part is not None])
    is_same = len(rows.row) == len(fits.sampled.row)
    scores = fits.sampled_scores.copy() if is_same else checked_scores(stored.predictor, rows)
    held_out = np.zeros(len(scores), bool)
    if test.sampled:
        measured = test.sampled if is_separate else own
        places = np.arange(len(measured)) if is_separate else own.row.searchsorted(test.sampled.row)
        held_out[len(rows) - len(measured) + places] = True
        scores[held_out] = test.scores
    return Sample(rows.row, _Columns(stored.plan.inputs, rows.cells), rows.y, scores, held_out, rows.weights)


class _Columns(Mapping[str, Vector]):
    """A matrix's columns by name. There may be thousands, and a model that is not stored never asks for them."""

    def __init__(self, inputs: Sequence[Input], cells: Matrix) -> None:
        self._inputs, self._cells = inputs, cells

    @cached_property
    def _position(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self._inputs)}

    def __getitem__(self, name: str) -> Vector:
        return self._cells[:, self._position[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._position)

    def __len__(self) -> int:
        return len(self._inputs)
