"""Cells in, figures out: scores, their split by input, and the spread of new observations around them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.model.parts import Parameters
from linserve.model.scoring.linear import LinearMap
from linserve.terms.encoding import Encoding

# Leverage needs a figure per row and estimated slot; this many are held at a time.
LEVERAGE_BLOCK = 1 << 20


class Predictor:
    """Scores cells with a model's parameters.

    It checks nothing: a bad cell gives a figure that is not finite. `prediction.predict` is the checked way.
    """

    def __init__(self, encoding: Encoding, parameters: Parameters) -> None:
        self.encoding = encoding
        self.parameters = parameters
        self.linear = LinearMap(encoding, parameters.weights, parameters.intercept, parameters.shares)
        # `scores`, for a caller that silences numpy's warnings about a bad cell.
        self.raw_scores: Callable[[Matrix], Matrix] = self.linear if parameters.limits is None else self._limited_scores

    @np.errstate(all="ignore")
    def scores(self, cells: Matrix) -> Matrix:
        """The linear scores, (rows, outputs)."""
        return self.raw_scores(cells)

    @cached_property
    def baseline(self) -> Vector:
        """The mean score of the training rows, (outputs,)."""
        return self.parameters.intercept + self.parameters.means @ self.parameters.weights

    @np.errstate(all="ignore")
    def contributions(self, cells: Matrix, highest: float | None = None) -> NDArray[np.float64]:
        """How far each input moves each score from the baseline, (rows, inputs, outputs).

        Where a score is clamped or above `highest`, the inputs that pushed it there give up the excess in proportion.
        """
        contributions, limits = self.linear.by_input(cells) - self._mean_by_input, self.parameters.limits
        if limits is not None:
            scores = self.linear(cells)
            self._give_up(contributions, scores - self._clamped(scores, cells), limits.exposure)
        if highest is not None and (excess := contributions.sum(axis=1) + (self.baseline - highest)).max(initial=0) > 0:
            self._give_up(contributions, excess.clip(0))
        return contributions

    def prediction_std(self, cells: Matrix) -> Vector:
        """The standard deviation of a new observation around each row's prediction. It needs an `IntervalModel`.

        Its caller silences numpy's warnings about a bad cell.
        """
        interval_model = self.parameters.interval_model
        assert interval_model is not None
        step = LEVERAGE_BLOCK // (len(interval_model.slots) + 1)
        if len(cells) > step:
            return np.concatenate([self.prediction_std(cells[at : at + step]) for at in range(0, len(cells), step)])
        whitened = self._whitening(cells)
        leverage: Vector = np.vecdot(whitened, whitened)
        return interval_model.residual_std * np.sqrt(leverage + (1 + interval_model.base))

    def spread_work(self, rows: int) -> int:
        """Roughly how many figures `prediction_std` would move, counting the table that its first use builds."""
        slots = len(self.parameters.interval_model.slots) if self.parameters.interval_model else 0
        table = 0 if "_whitening" in vars(self) else 8 * self.encoding.width
        # A product moves a figure in about the time of 16 multiplications, and a look-up moves each twice.
        return slots * (table + rows * (3 + len(self.encoding.inputs) // 16 + 2 * len(self.linear.lookups)))

    def _give_up(self, contributions: NDArray[np.float64], excess: Matrix, exposure: str | None = None) -> None:
        is_pushing = contributions * excess[:, None] > 0
        is_pushing[:, [column.name == exposure for column in self.encoding.inputs]] = False
        total = contributions.sum(axis=1, keepdims=True, where=is_pushing)
        np.multiply(contributions, 1 - excess[:, None] / total, out=contributions, where=is_pushing)

    def _limited_scores(self, cells: Matrix) -> Matrix:
        return self._clamped(self.linear(cells), cells)

    def _clamped(self, scores: Matrix, cells: Matrix) -> Matrix:
        limits = self.parameters.limits
        assert limits is not None
        offset = 0.0 if limits.exposure is None else np.log(cells[:, self.encoding.position[limits.exposure], None])
        # The last term keeps a bad cell's score from becoming finite.
        clamped: Matrix = np.minimum(np.maximum(scores, limits.low + offset), limits.high + offset) + 0 * scores
        return clamped

    @cached_property
    def _mean_by_input(self) -> Matrix:
        encoding, parameters = self.encoding, self.parameters
        means = np.zeros((len(encoding.inputs), len(parameters.intercept)))
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            columns = [encoding.position[name] for name in term.inputs]
            means[columns] += parameters.means[span] @ parameters.weights[span] / len(columns)
        return means

    @cached_property
    def _whitening(self) -> LinearMap:
        """`(x - centres) @ inverse_factor` is linear in the slots too, so categories stay look-ups."""
        interval_model, width = self.parameters.interval_model, self.encoding.width
        assert interval_model is not None
        weights, centres = np.zeros((width, interval_model.inverse_factor.shape[1])), np.zeros(width)
        weights[interval_model.slots], centres[interval_model.slots] = (
            interval_model.inverse_factor,
            interval_model.centres,
        )
        return LinearMap(self.encoding, weights, np.zeros(weights.shape[1]), self.parameters.shares, centres)
