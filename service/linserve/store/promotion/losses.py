"""Per-row losses of a model's predictions on a version's stored rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model import Card, Model
from linserve.model.card import INTERCEPT
from linserve.model.metric_names import finite
from linserve.terms.levels import Recoding

# A numeric target may be this many times larger or smaller than before, as prices are after a few years.
DRIFT = 1.25


class Loss(NamedTuple):
    """All that the gate knows about a kind of model. Predictions are (rows, outputs), in the target's own units.

    `predict` turns scores into predictions, and `constant(y, weights)` gives the best one for all rows alike.
    `per_row(predictions, y)` is 0 for a perfect prediction, as a unit deviance is. A loss below `negligible` does not
    matter, and `drift` is the factor by which predictions may be rescaled.
    """

    predict: Callable[[Matrix], Matrix]
    per_row: Callable[[Matrix, Vector], Vector]
    constant: Callable[[Vector, Vector], Vector]
    negligible: float
    drift: float

    def on(self, rows: "StoredRows", predictions: Matrix) -> Vector:
        """Each row's loss times its weight."""
        return rows.weights * self.per_row(predictions, rows.y)

    def of_constant(self, rows: "StoredRows") -> Vector:
        """The null model's loss on each row."""
        return self.on(rows, np.tile(self.constant(rows.y, rows.weights), (len(rows.y), 1)))

    def floor(self, null_losses: Vector) -> float:
        """What is added to both sides of a ratio, so that nearly perfect fits are not compared by their rounding."""
        return max(self.negligible, 1e-6 * float(null_losses.mean()), 1e-300)

    def limited(self, factor: float) -> float:
        """The nearest factor that `drift` allows."""
        return float(np.clip(np.nan_to_num(factor, nan=1), 1 / self.drift, self.drift))

    def after_drift(self, rows: "StoredRows", predictions: Matrix) -> Vector:
        """The losses, with the predictions rescaled toward the targets by at most `drift` if that lowers them."""
        weighted = rows.weights * predictions[:, 0]
        factor = self.limited(float(np.vdot(weighted, rows.y) / np.vdot(weighted, predictions[:, 0])))
        return min(self.on(rows, predictions), self.on(rows, factor * predictions), key=np.sum)


def loss_of(card: Card, other: Card | None = None) -> Loss:
    """The loss by which a model is compared with an `other`. This is the gate's only use of a model's family."""
    family = card.family.shared_with((other or card).family)
    link = family.link

    def per_row(predictions: Matrix, y: Vector) -> Vector:
        return family.loss(link.score(np.clip(predictions, *link.bounds)), y)

    if not family.has_classes:
        return Loss(card.family.mean, per_row, family.best_constant, 0, DRIFT)
    # Training rows flatter a log loss by about this much, even when the loss itself is near 0.
    negligible = 0.03 + (term_count(card) + 1) / (card.rows.used or math.inf)
    return Loss(family.mean, per_row, family.best_constant, negligible, 1)


def training_costs(card: Card) -> tuple[float, float] | None:
    """The mean loss over all the training rows, of the model and of the best constant. None if the card lacks them."""
    train = card.metrics.train
    cost, deviance, null_deviance, r2 = (finite(train.get(key)) for key in ("cost", "deviance", "null_deviance", "r2"))
    if not cost or card.options.get("intercept") != "fit":
        return None
    if deviance and null_deviance:
        return cost, cost * null_deviance / deviance
    # Least squares states the ratio of its two losses as r2.
    return (cost, cost / (1 - r2)) if card.family.is_quadratic and r2 is not None and r2 < 1 else None


def term_count(card: Card) -> float:
    """The parameters besides the intercept. A model with curves counts its effective degrees of freedom."""
    if card.effects:
        return sum(effect.degrees_of_freedom for effect in card.effects)
    return sum(c.estimate != 0 and c.term != INTERCEPT for c in card.coefficients)


def has_many_terms(card: Card) -> bool:
    """Whether the loss on its own rows says little of the loss on new ones."""
    return 4 * term_count(card) > card.rows.used


class StoredRows(NamedTuple):
    """Rows of a version's sample, whose `weights` average 1.

    `out_of_sample` predicts a `held_out` row by the fit that never saw it.
    """

    owner: Card
    cells: Matrix
    y: Vector
    weights: Vector
    out_of_sample: Matrix
    held_out: np.ndarray

    @staticmethod
    def of(model: Model) -> "StoredRows | None":
        sample, card = model.sample, model.card
        if sample is None or not card.inputs:
            return None
        cells = np.column_stack([sample.columns[column.name] for column in card.inputs])
        weights = np.ones(len(cells)) if sample.weights is None else _averaging_one(sample.weights)
        rows = StoredRows(card, cells, sample.target, weights, loss_of(card).predict(sample.scores), sample.held_out)
        if card.holdout and card.holdout.is_shifted and not has_many_terms(card):
            # The other fit had to extrapolate to a later time or to new groups, which a rival may have seen.
            return rows._replace(out_of_sample=rows.predicted_by(model), held_out=np.zeros(len(cells), bool))
        return rows

    def where(self, kept: np.ndarray) -> "StoredRows":
        weights = _averaging_one(self.weights[kept])
        return StoredRows(
            self.owner, self.cells[kept], self.y[kept], weights, self.out_of_sample[kept], self.held_out[kept]
        )

    def within(self, other: "StoredRows") -> "StoredRows":
        """These rows, with each date or number clipped to its range in `other`."""
        is_level = [column.type == "category" for column in self.owner.inputs]
        clipped = np.clip(self.cells, np.fmin.reduce(other.cells), np.fmax.reduce(other.cells))
        return self._replace(cells=np.where(is_level | np.isnan(clipped), self.cells, clipped))

    def predicted_by(self, model: Model) -> Matrix:
        """The predictions of a model with the same inputs in the same order. A row that it refuses is not finite."""
        cells = self.cells.copy()
        for codes, own, other in zip(cells.T, self.owner.inputs, model.card.inputs, strict=True):
            if own.levels != other.levels:
                codes[:] = Recoding(own.levels, other.levels)(codes)
        return loss_of(model.card).predict(model.predictor.scores(cells))

    def scored_by(self, loss: Loss, *models: Model) -> "StoredRows":
        """The rows on which each of these models has a finite loss."""
        return self.where(np.isfinite(sum(loss.per_row(self.predicted_by(model), self.y) for model in models)))


def _averaging_one(weights: Vector) -> Vector:
    return np.asarray(weights * len(weights) / weights.sum())
