"""A table's rows as the additive solver's observations."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Indices, Vector
from linserve.solvers.additive.knots import fences
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Encoding
from linserve.terms.inputs import Input
from linserve.training.design.designer import offset_of
from linserve.training.design.rows import Rows

OUTLYING_TARGETS = 0.001
PERIODS = 20


class ObservationMaker(Struct, frozen=True):
    """Turns labelled rows into the solver's `Observations`.

    A target beyond the `fences` counts as the nearer of `extremes`. `trusts_inputs` is as in `Observations`.
    """

    encoding: Encoding
    exposure: str | None
    fences: tuple[float, float] = (-math.inf, math.inf)
    extremes: tuple[float, float] = (-math.inf, math.inf)
    trusts_inputs: bool = False

    @staticmethod
    def of(inputs: Sequence[Input], exposure: str | None, sample: Rows) -> "ObservationMaker":
        """A maker in which the sample's means stand in for gaps."""
        numbers = ((c, cells) for c, cells in zip(inputs, sample.cells.T, strict=True) if c.type != "category")
        return ObservationMaker(
            Encoding(inputs, (), {c.name: _mean(cells) for c, cells in numbers if c.imputed}), exposure
        )

    def without_outliers(self, rows: Rows) -> "ObservationMaker":
        """This maker with fences around a sample's targets, unless the inputs account for the targets beyond them.

        In that case the extreme inputs are taken to be real too.
        """
        low, high = fences(np.sort(rows.y), OUTLYING_TARGETS)
        is_outlier = (rows.y < low) | (rows.y > high)
        extremes = float(rows.y[~is_outlier].min()), float(rows.y[~is_outlier].max())
        if is_outlier.any():
            excess = np.abs(rows.y - rows.y.clip(*extremes))
            if (np.abs(self._deleted_residuals(rows)) < excess / 2)[is_outlier].all():
                return replace(self, trusts_inputs=True)
        return replace(self, fences=(low, high), extremes=extremes)

    def __call__(self, rows: Rows) -> Observations:
        y = np.where((rows.y < self.fences[0]) | (rows.y > self.fences[1]), rows.y.clip(*self.extremes), rows.y)
        weights = rows.weights_or_ones
        offset = offset_of(self.encoding, self.exposure, rows)
        return Observations(self.encoding, rows.cells, y, weights, 0.0 if offset is None else offset)

    def sample(self, rows: Rows, stands_for: Vector) -> Observations:
        """The rows on which a model is chosen, each of which stands for so many of the table's."""
        found = self(rows)
        groups = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
        weights, periods = stands_for * found.weights, None if rows.order is None else _periods(rows.order)
        return replace(
            found,
            weights=weights,
            stands_for=stands_for,
            groups=groups,
            periods=periods,
            trusts_inputs=self.trusts_inputs,
        )

    def _deleted_residuals(self, rows: Rows) -> Vector:
        """Each row's error under a least-squares fit of the other rows' numbers."""
        numbers = rows.cells[:, [column.type != "category" for column in self.encoding.inputs]]
        centred = np.nan_to_num(numbers - [_mean(cells) for cells in numbers.T])
        basis = np.linalg.qr(np.column_stack([np.ones(len(rows)), centred]))[0]
        residuals: Vector = (rows.y - basis @ (rows.y @ basis)) / (1 - np.vecdot(basis, basis)).clip(0)
        return residuals


def _periods(times: Vector) -> Indices:
    """Stretches of time with about as many rows each."""
    return np.sort(times).searchsorted(times) * PERIODS // len(times)


def _mean(cells: Vector) -> float:
    seen = cells[~np.isnan(cells)]
    return float(seen.mean()) if len(seen) else 1.0
