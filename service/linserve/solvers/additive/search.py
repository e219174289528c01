"""The choice of a model on a sample: its link, how far each input bends, and its pairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from linserve.families import Family
from linserve.families.links import IDENTITY
from linserve.solvers.additive.components import Component, MainEffects, Specification
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.pairs import candidate_pairs, margins_of
from linserve.solvers.additive.posterior import Posterior
from linserve.solvers.additive.selection import select

# How far a straight line carries on beyond the data, as a share of their range. Other links magnify it.
IDENTITY_REACH, OTHER_REACH = 0.5, 0.15
# Above this many rows, cross-products take most of the time, and single precision halves it.
DOUBLE_PRECISION_ROWS = 1000
# Every input starts with its bends unless they would make more columns than this. Then each must earn them.
MOST_STARTING_SHAPES = 1200
BATCH_SHAPES = 400
BENDS = ("smooth", "logarithm")
FIRST_UPDATES, LATER_UPDATES = 6, 3
PAIR_ROUNDS = 3
# Gains in log evidence. A component must gain the first, and the second for each row; a round of pairs, the third.
LEAST_GAIN, LEAST_GAIN_A_ROW, LEAST_ROUND_GAIN_A_ROW = 1.0, 0.0005, 0.004
COMPARED_ROWS = 4000
# A later family must have this share of the first one's error, or less.
LINK_MARGIN = 0.99


class Search:
    """It starts with the main effects, which are enough to choose a link. `finish` adds the rest."""

    def __init__(self, family: Family, specification: Specification, sample: Observations) -> None:
        self._specification, self._sample = specification, sample
        self._main = MainEffects(specification, sample, IDENTITY_REACH if family.link is IDENTITY else OTHER_REACH)
        components = self._main.components
        is_large = specification.is_automatic and len(sample) > DOUBLE_PRECISION_ROWS
        dtype = np.float32 if is_large else np.float64
        is_wide = sum(each.size for each in components if each.kind in BENDS) > MOST_STARTING_SHAPES
        self._optional = {"steps", *(BENDS if is_wide else ())}
        self.posterior = self._fitted(family, dtype)

    def _fitted(self, family: Family, dtype: type[np.floating]) -> Posterior:
        components = [each for each in self._main.components if each.kind not in self._optional]
        posterior = Posterior(family, self._sample, components, dtype)
        posterior.fit(FIRST_UPDATES)
        return posterior

    def absolute_error(self) -> float:
        """On rows left out in turn. Squared errors would let a few rows of a skewed target decide."""
        rows, scores = self.posterior.leave_one_out_scores(COMPARED_ROWS)
        errors = self.posterior.likelihood.family.mean(scores)[:, 0] - self._sample.y[rows]
        return float(self._sample.weights[rows] @ np.abs(errors))

    def finish(self) -> Posterior:
        posterior, rows = self.posterior, len(self._sample)
        optional = [each for each in self._main.components if each.kind in self._optional and each.size]
        for batch in _batches(sorted(optional, key=lambda each: each.kind == "steps")):
            if select(posterior, batch, max(LEAST_GAIN, LEAST_GAIN_A_ROW * rows), len(batch)):
                posterior.fit(LATER_UPDATES - 1)
        if self._specification.most_pairs:
            self._add_pairs()
        return posterior

    def _add_pairs(self) -> None:
        posterior, rows = self.posterior, len(self._sample)
        margins = margins_of(posterior, self._main.axes)
        # The more pairs there are to choose from, the better the best of them looks by chance.
        least_gain = max(LEAST_GAIN + math.log(max(math.comb(len(margins), 2), 1)) / 2, LEAST_GAIN_A_ROW * rows)
        for _ in range(PAIR_ROUNDS):
            room = self._specification.most_pairs - sum(each.kind == "pair" for each in posterior.components)
            candidates = candidate_pairs(posterior, margins) if room else []
            if gain := select(posterior, candidates, least_gain, room) if candidates else 0.0:
                posterior.fit(LATER_UPDATES)
            if gain < LEAST_ROUND_GAIN_A_ROW * rows:
                break


def best_start(families: Sequence[Family], specification: Specification, sample: Observations) -> Search:
    """The search for the first family, unless another predicts clearly better."""
    first, *others = (Search(family, specification, sample) for family in families)
    return next((other for other in others if other.absolute_error() < LINK_MARGIN * first.absolute_error()), first)


def _batches(components: Sequence[Component]) -> Iterator[list[Component]]:
    batch: list[Component] = []
    for component in components:
        batch.append(component)
        if component is components[-1] or sum(each.size for each in batch) > BATCH_SHAPES:
            yield batch
            batch = []
