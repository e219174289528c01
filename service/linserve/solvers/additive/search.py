"""The choice of a model on a sample: its link, how far each input bends, and its pairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from linserve.arrays import Vector
from linserve.families import Family
from linserve.families.links import IDENTITY
from linserve.solvers.additive.components import BENDS, LINES, STEPS, Component, MainEffects, Specification
from linserve.solvers.additive.knots import Extrapolation, straight_reach
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.ordinary import is_surely_no_worse, ordinary_fit
from linserve.solvers.additive.pairs import candidate_pairs, margins_of
from linserve.solvers.additive.posterior import Extension, Posterior, affordable
from linserve.solvers.additive.pruning import useless_components
from linserve.solvers.additive.selection import largest_gain, select

# Beside a bend, a line is trusted less than `straight_reach` says, and least when a link would magnify it.
CURVED_REACH, LINKED_REACH = Extrapolation(0.5), Extrapolation(0.15)
# Above this many rows, cross-products take most of the time, and single precision halves it.
DOUBLE_PRECISION_ROWS = 1000
MOST_STARTING_SHAPES, BATCH_SHAPES = 1200, 400
FIRST_UPDATES, LATER_UPDATES = 5, 2
PAIR_ROUNDS = 4
# Gains in log evidence. A component must gain the first, and the second for each row; a round of pairs, the third.
LEAST_GAIN, LEAST_GAIN_A_ROW, LEAST_ROUND_GAIN_A_ROW = 1.0, 0.0005, 0.004
# Another link must lower the error by this share, and by this many standard errors.
LINK_MARGIN, LINK_STD_ERRORS = 0.01, 3


class Search:
    """The search for a model. It starts with the main effects, and `finish` adds the steps and pairs that help.

    The effects are straight unless some input surely bends. Then all may, since averaging small bends beats choosing.
    """

    def __init__(self, family: Family, specification: Specification, sample: Observations) -> None:
        self.family, self._specification, self._sample = family, specification, sample
        is_requested = family.link is specification.link
        # Straight lines see every value, as an ordinary fit does. An outlier that spoils one shows as a bend.
        reach = straight_reach(len(sample)) if is_requested else LINKED_REACH
        main = MainEffects(specification, sample, reach, keeps_outliers=is_requested)
        has_rival = specification.is_automatic and is_requested
        self._ordinary = ordinary_fit(family, main.components, sample) if has_rival else None
        self._fit_main_effects(main, is_straight=True)
        if self._has_bend(_of_kinds(main, BENDS)):
            if is_requested:
                main = MainEffects(specification, sample, CURVED_REACH if family.link is IDENTITY else LINKED_REACH)
            self._fit_main_effects(main, is_straight=False)

    def has_better_link(self, other: "Search") -> bool:
        """Whether these main effects predict clearly better than the other's, and than its ordinary fit."""
        own = _absolute_errors(self._posterior)
        rivals = (_absolute_errors(each) for each in (other._posterior, other._ordinary) if each)
        gains = min(rivals, key=np.sum) - own
        return bool(gains.mean() > max(LINK_MARGIN * own.mean(), LINK_STD_ERRORS * gains.std() / math.sqrt(len(own))))

    def finish(self) -> Posterior:
        posterior = self._posterior
        self._add_detail()
        self._add_pairs()
        # Pooling keeps a little of every bend and line. Where the data show that there is none, it goes.
        posterior.silence(useless_components(posterior.model, (*BENDS, *LINES)))
        return posterior if self._ordinary is None or is_surely_no_worse(posterior, self._ordinary) else self._ordinary

    def _fit_main_effects(self, main: MainEffects, is_straight: bool) -> None:
        sample, bends, steps = self._sample, _of_kinds(main, BENDS), _of_kinds(main, [STEPS])
        is_affordable = sum(each.size for each in bends) <= affordable(MOST_STARTING_SHAPES, self.family)
        # An input that is constant within groups could bend to fit each of them.
        has_bends = not is_straight and is_affordable and sample.groups is None
        self._axes, self._optional, self._is_straight = main.axes, steps if has_bends else bends + steps, is_straight
        components = [each for each in main.components if each.kind not in (*BENDS, STEPS) or not each.size]
        dtype = np.float32 if self._specification.is_automatic and len(sample) > DOUBLE_PRECISION_ROWS else np.float64
        self._posterior = Posterior(self.family, sample, components + (bends if has_bends else []), dtype)
        self._posterior.fit(FIRST_UPDATES)

    def _has_bend(self, bends: Sequence[Component]) -> bool:
        extensions = map(self._posterior.extension, _batches(bends))
        return any(largest_gain(self._posterior, each) >= _sure_gain(len(bends)) for each in extensions)

    def _add_detail(self) -> None:
        least = _sure_gain(len(self._optional)) if self._is_straight else LEAST_GAIN
        for batch in _batches(self._optional):
            self._add(self._posterior.extension(batch), least, least, len(batch))

    def _add_pairs(self) -> None:
        posterior, most = self._posterior, self._specification.most_pairs
        margins = margins_of(posterior, self._axes) if most else []
        pairs = math.comb(len(margins), 2)
        for _ in range(PAIR_ROUNDS):
            chosen = sum(each.kind == "pair" for each in posterior.components)
            if chosen >= most or not (candidates := candidate_pairs(posterior, margins)):
                break
            # Once one pair is sure to interact, others are likelier to.
            least = _sure_gain(pairs ** (1 / 3))
            gain = self._add(candidates, least if chosen else _sure_gain(pairs), least, most - chosen)
            if gain < LEAST_ROUND_GAIN_A_ROW * len(self._sample):
                break

    def _add(self, candidates: Extension, first: float, least: float, most: int) -> float:
        useful = LEAST_GAIN_A_ROW * len(self._sample)
        if gain := select(self._posterior, candidates, max(first, useful), max(least, useful), most):
            self._posterior.fit(LATER_UPDATES)
        return gain


def _absolute_errors(posterior: Posterior) -> Vector:
    """The weighted absolute errors of rows left out in turn.

    Squared errors would let a few rows of a skewed target decide.
    """
    (rows, scores), y = posterior.leave_one_out_scores(), posterior.sample.y
    # The approximation overshoots for a row of high leverage, and a log link magnifies that.
    errors = posterior.likelihood.family.mean(scores)[:, 0].clip(y.min(), y.max()) - y[rows]
    weighted: Vector = posterior.sample.weights[rows] * np.abs(errors)
    return weighted


def _of_kinds(main: MainEffects, kinds: Sequence[str]) -> list[Component]:
    return [each for each in main.components if each.kind in kinds and each.size]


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
