"""The choice of a model on a sample: its link, how far each input bends, and its pairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from linserve.families import Family
from linserve.families.links import IDENTITY
from linserve.solvers.additive.components import Component, Extrapolation, MainEffects, Specification
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.pairs import candidate_pairs, margins_of
from linserve.solvers.additive.posterior import Extension, Posterior, affordable
from linserve.solvers.additive.pruning import useless_components
from linserve.solvers.additive.selection import largest_gain, select

# A line is trusted furthest when nothing in the data bends, and least when a link would magnify it.
STRAIGHT_REACH, CURVED_REACH, LINKED_REACH = Extrapolation(0.25, 3.0), Extrapolation(0.5), Extrapolation(0.15)
# Fewer rows than this show less of an input's range, so their line reaches further, by up to this factor.
ROWS_FOR_A_RANGE, MOST_STRETCH = 300, 6
# Above this many rows, cross-products take most of the time, and single precision halves it.
DOUBLE_PRECISION_ROWS = 1000
LINES, BENDS, STEPS = ("straight", "levels", "gap"), ("smooth", "logarithm"), "steps"
MOST_STARTING_SHAPES, BATCH_SHAPES = 1200, 400
FIRST_UPDATES, LATER_UPDATES = 5, 2
PAIR_ROUNDS = 4
# Gains in log evidence. A component must gain the first, and the second for each row; a round of pairs, the third.
LEAST_GAIN, LEAST_GAIN_A_ROW, LEAST_ROUND_GAIN_A_ROW = 1.0, 0.0005, 0.004
# With about this many cells or fewer, one cannot tell a weak line from none, so lines stay near their ordinary fit.
SMALL_TABLE_CELLS = 1000
COMPARED_ROWS = 4000
# Another link must lower the error by this share, and by this many rows' worth more.
LINK_MARGIN, LINK_MARGIN_ROWS = 0.01, 4


def search(families: Sequence[Family], specification: Specification, sample: Observations) -> Posterior:
    """The model for the first of the families, unless another's main effects predict clearly better."""
    best = _main_effects(families[0], specification, sample)
    for family in families[1:]:
        other = _main_effects(family, specification, sample)
        if other.absolute_error() < (1 - LINK_MARGIN - LINK_MARGIN_ROWS / len(sample)) * best.absolute_error():
            best = other
    best.add_detail()
    best.add_pairs()
    best.prune()
    return best.posterior


def _main_effects(family: Family, specification: Specification, sample: Observations) -> "Search":
    """Straight lines, unless some input surely bends. Then all may, since averaging small bends beats choosing."""
    straight = Search(family, specification, sample, is_straight=True)
    return Search(family, specification, sample, is_straight=False) if straight.has_bend() else straight


class Search:
    """It starts with a fit of the main effects. Their `optional` components, and pairs, must each earn a place."""

    def __init__(self, family: Family, specification: Specification, sample: Observations, is_straight: bool) -> None:
        self._sample, self._most_pairs, self._is_straight = sample, specification.most_pairs, is_straight
        reach = _straight_reach(len(sample)) if is_straight else CURVED_REACH
        main = MainEffects(specification, sample, reach if family.link is IDENTITY else LINKED_REACH)
        bends = [each for each in main.components if each.kind in BENDS and each.size]
        most_shapes = affordable(MOST_STARTING_SHAPES, family)
        # An input that is constant within groups could bend to fit each of them.
        has_bends = not is_straight and sample.groups is None and sum(b.size for b in bends) <= most_shapes
        steps = [each for each in main.components if each.kind == STEPS and each.size]
        self._axes, self._optional = main.axes, steps if has_bends else bends + steps
        self._bends = bends
        components = [each for each in main.components if each.kind not in (*BENDS, STEPS) or not each.size]
        is_large = specification.is_automatic and len(sample) > DOUBLE_PRECISION_ROWS
        dtype = np.float32 if is_large else np.float64
        self._least_signal = SMALL_TABLE_CELLS / sample.cells.size if is_straight else 0.0
        self.posterior = Posterior(family, sample, components + (bends if has_bends else []), dtype, self._least_signal)
        self.posterior.fit(FIRST_UPDATES)

    def has_bend(self) -> bool:
        sure = _sure_gain(len(self._bends))
        return any(
            largest_gain(self.posterior, self.posterior.extension(batch)) >= sure for batch in _batches(self._bends)
        )

    def absolute_error(self) -> float:
        """On rows left out in turn. Squared errors would let a few rows of a skewed target decide."""
        (rows, scores), y = self.posterior.leave_one_out_scores(COMPARED_ROWS), self._sample.y
        # The approximation overshoots for a row of high leverage, and a log link magnifies that.
        errors = self.posterior.likelihood.family.mean(scores)[:, 0].clip(y.min(), y.max()) - y[rows]
        return float(self._sample.weights[rows] @ np.abs(errors))

    def add_detail(self) -> None:
        least = _sure_gain(len(self._optional)) if self._is_straight else LEAST_GAIN
        for batch in _batches(self._optional):
            self._add(self.posterior.extension(batch), least, least, len(batch))

    def add_pairs(self) -> None:
        margins = margins_of(self.posterior, self._axes) if self._most_pairs else []
        pairs = math.comb(len(margins), 2)
        for _ in range(PAIR_ROUNDS):
            chosen = sum(each.kind == "pair" for each in self.posterior.components)
            if chosen >= self._most_pairs or not (candidates := candidate_pairs(self.posterior, margins)):
                break
            # Once one pair is sure to interact, others are likelier to.
            least = _sure_gain(pairs ** (1 / 3))
            gain = self._add(candidates, least if chosen else _sure_gain(pairs), least, self._most_pairs - chosen)
            if gain < LEAST_ROUND_GAIN_A_ROW * len(self._sample):
                break

    def prune(self) -> None:
        """Pooling keeps a little of every bend and line. Where the data show that there is none, it goes."""
        is_small = self._least_signal > 1
        self.posterior.silence(useless_components(self.posterior.model, BENDS if is_small else (*BENDS, *LINES)))

    def _add(self, candidates: Extension, first: float, least: float, most: int) -> float:
        useful = LEAST_GAIN_A_ROW * len(self._sample)
        if gain := select(self.posterior, candidates, max(first, useful), max(least, useful), most):
            self.posterior.fit(LATER_UPDATES)
        return gain


def _straight_reach(rows: int) -> Extrapolation:
    stretch = min(max(ROWS_FOR_A_RANGE / rows, 1), MOST_STRETCH)
    return Extrapolation(stretch * STRAIGHT_REACH.range, stretch * STRAIGHT_REACH.tail)


def _sure_gain(candidates: float) -> float:
    """A gain that the best of so many useless candidates seldom reaches."""
    return LEAST_GAIN + math.log(max(candidates, 3))


def _batches(components: Sequence[Component]) -> Iterator[list[Component]]:
    batch: list[Component] = []
    for component in components:
        batch.append(component)
        if component is components[-1] or sum(each.size for each in batch) > BATCH_SHAPES:
            yield batch
            batch = []
