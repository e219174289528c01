"""The numbers that a model holds beside its card."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import Deferrable
from linserve.model.conformal import ConformalIntervals
from linserve.terms.encoding import Term


@dataclass(frozen=True)
class IntervalModel:
    """What exact prediction intervals need; only unpenalised, converged least squares has it.

    With x a row's values in the estimated `slots`, the variance of a new observation is
    `residual_std**2 * (1 + base + |(x - centres) @ inverse_factor|**2)`. Centring first keeps the
    leverage accurate on inputs with a large offset, such as timestamps.
    """

    slots: NDArray[np.intp]
    centres: Vector
    inverse_factor: Matrix
    base: float
    residual_std: float
    degrees_of_freedom: int


@dataclass(frozen=True)
class ScoreLimits:
    """The range to which a score is clamped, before the logarithm of any `exposure` input is added.

    Under a log link, the effects of inputs that never went together could otherwise multiply to any size.
    """

    low: float
    high: float
    exposure: str | None


@dataclass(frozen=True)
class Parameters:
    """All that predicting needs: `scores = intercept + (slot values) @ weights`, in the data's own units.

    `weights` is (slots, outputs) and `intercept` is (outputs,). There is one output for a regression,
    one for two classes (the log-odds of the second), and one per class beyond that (softmax).
    `means` is each slot's mean value over the training rows, which `explain` measures from.
    `shares` is the share of training rows that fall in each slot of its term (1 for a numeric term):
    an unseen level scores at the mean of its term's weights under these shares.
    A model with curves has `std_errors`, shaped as `weights`: a 95% band is each weight plus or minus 1.96 of them.
    """

    terms: tuple[Term, ...]
    fills: Mapping[str, float]
    intercept: Vector
    weights: Matrix
    means: Vector
    shares: Vector
    interval_model: IntervalModel | None = None
    std_errors: Matrix | None = None
    conformal: Deferrable[ConformalIntervals] = Deferrable()  # noqa: RUF009 (a descriptor)
    limits: ScoreLimits | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """With `conformal` computed, so that a copy holds none of the rows behind it."""
        return Parameters, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def has_intervals(self) -> bool:
        return self.interval_model.degrees_of_freedom >= 1 if self.interval_model else self.conformal is not None


@dataclass(frozen=True)
class Sample:
    """A bounded, uniform sample of the training rows in file order, for plots and drift.

    `columns` maps each input to its cells, `target` holds a class as its index in the card's `classes`,
    and `row` counts from 0. `scores` (rows, outputs) come from the stored model, except that a `held_out`
    row has the score of the fit that never saw it. Rows of a separate test table come last. Rows that the fit
    dropped as incomplete, or set aside as singletons, are sampled too. `weights` is None if the rows have none, or if
    release 0.3.0 sampled them.
    """

    row: NDArray[np.int64]
    columns: Mapping[str, Vector]
    target: Vector
    scores: Matrix
    held_out: NDArray[np.bool_]
    weights: Vector | None = None

    def take(self, rows: NDArray[np.bool_] | slice) -> "Sample":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.row[rows], columns, self.target[rows], self.scores[rows], self.held_out[rows], weights)


@dataclass(frozen=True)
class RowHashes:
    """What tells a version's training rows from others, so that a comparison can leave them out.

    `hashes` are those of each row's target and `columns`, with an appended table's last. Only those up to `limit` are
    kept. If the version was trained on labelled traffic, `ids` has the hash of each row's id, in the order of the rows.
    Release 0.3.0 sorted them instead.
    """

    columns: tuple[str, ...]
    hashes: NDArray[np.uint64]
    limit: int
    ids: NDArray[np.uint64] | None = None

    def up_to(self, limit: int) -> NDArray[np.uint64]:
        return self.hashes if limit >= self.limit else self.hashes[self.hashes <= limit]


@dataclass(frozen=True)
class AppendState:
    """What `append` needs in place of the old rows: a `layout` that is stored as JSON, and named `terms` and `arrays`.

    Two versions' append states can reveal an appended row, so they stay out of cards and exports.
    """

    layout: Mapping[str, Any]
    terms: Mapping[str, tuple[Term, ...]]
    arrays: Mapping[str, NDArray[Any]]
