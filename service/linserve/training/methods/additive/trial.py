"""Curves fitted to part of a model's sample, and compared with its straight lines on the rest."""

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.model import Card
from linserve.solvers.additive.components import Specification
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.search import Search
from linserve.terms.encoding import Term
from linserve.terms.transforms import Category, IsMissing, Power
from linserve.training.blas_threads import one_blas_thread
from linserve.training.design.rows import Rows, level_slots
from linserve.training.methods.additive.observer import ObservationMaker

# Every so many rows, one is kept to compare the models on.
COMPARED_EVERY = 3
MOST_PAIRS = 8
# A gain counts when it is this many standard errors.
SIGNIFICANT = 2.5


def gain_in_a_trial(card: Card, rows: Rows, scores: Matrix) -> float | None:
    """The share by which curves lower the error of the model's `scores`, or None if they do not clearly."""
    family = card.family
    is_compared = np.random.default_rng(0).permutation(len(rows)) % COMPARED_EVERY == 0
    inputs = [replace(column, imputed=True) for column in card.inputs]
    observe = ObservationMaker.of(inputs, card.options.get("exposure"), rows)
    training, compared = observe(rows.where(~is_compared)), observe(rows.where(is_compared))
    with one_blas_thread(), np.errstate(all="ignore"):
        try:
            curved = Search(family, _specification(training, family, observe.exposure), training).finish().model
        except np.linalg.LinAlgError:
            return None
        losses = (
            compared.weights * family.loss(each, compared.y) for each in (scores[is_compared], curved.scores(compared))
        )
        ratio = _clear_ratio(*losses)
    return None if ratio is None else 1 - (ratio**0.5 if family.is_quadratic else ratio)


def _specification(rows: Observations, family: Family, exposure: str | None) -> Specification:
    inputs = [column for column in rows.encoding.inputs if column.name != exposure]
    counts = {c.name: np.bincount(level_slots(c, rows.column(c.name)), None, max(len(c.levels), 1) + 1) for c in inputs}
    parts = [(Category if column.type == "category" else Power)(column.name) for column in inputs]
    gaps = [IsMissing(column.name) for column in inputs if column.type != "category"]
    return Specification(
        {Term((part,)): () for part in (*parts, *gaps)},
        {name: each.astype(float) for name, each in counts.items()},
        family.link,
        most_pairs=MOST_PAIRS,
    )


def _clear_ratio(straight: Vector, curved: Vector) -> float | None:
    """The ratio of the mean losses, if the curves' is surely the lower."""
    gains = straight - curved
    is_clear = gains.mean() > SIGNIFICANT * gains.std() / len(gains) ** 0.5
    return float(curved.mean() / straight.mean()) if is_clear else None
