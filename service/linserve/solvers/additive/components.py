"""The components that a model starts with, from the terms that the user named."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import accumulate, pairwise, product, starmap
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from linserve.arrays import Indices, Matrix, Vector
from linserve.families.links import Link
from linserve.solvers.additive.axes import Axis
from linserve.solvers.additive.knots import Extrapolation, quantile_knots
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Term
from linserve.terms.transforms import Basis, Category, Curve, Hour, IsMissing, Season, Transform, Weekday
from linserve.terms.transforms.calendar import DAYS_A_YEAR

# A term of categories with more slots than this is kept sparse, so that its cost does not grow with their square.
MOST_DENSE_LEVELS = 150
# The most dense columns for all such terms together, and for all named products. Each may have a few in any case.
SHARED_COLUMNS, FEW_COLUMNS = 1500, 10
TREND_REACH = Extrapolation(0.5)
SEASON_KNOTS = 47
# A season can be told from a trend only once it has come round again, and from a trend's bends only much later.
YEARS_FOR_SEASON, YEARS_FOR_BENDS = 1.25, 3
DAYS_FOR_WEEKDAY, DAYS_FOR_HOUR = 14, 2
# The kinds of component in a main effect.
LINES, BENDS, STEPS = ("straight", "levels", "gap"), ("smooth", "logarithm"), "steps"
UNPENALISED = ("fixed", "ordinary")


class Component(Struct, frozen=True):
    """Part of a term's weights: `table` (slots, shapes) times coefficients that share a prior variance.

    Components of one `kind` are expected to have similar variances. Two kinds are not penalised: "fixed" for a
    written term, which has coefficients on the card, and "ordinary" for a line that the search left alone.
    Each estimate of the variance is multiplied by `discount`.
    """

    kind: str
    term: Term
    table: Matrix | csr_array
    discount: float = 1.0

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.table, np.ndarray)


INTERCEPT = Component("fixed", Term(()), np.ones((1, 1)))


class Specification(Struct, frozen=True):
    """What the user asked for. `terms` maps each term to its bases that have a baseline when it is not penalised.

    With `is_automatic`, a plain input becomes a curve and every term is penalised. `counts` has each input's rows in
    each level, or with and without a value. `directions` is 1 for an input whose effect may only rise, and -1 for fall.
    """

    terms: Mapping[Term, Collection[Basis]]
    counts: Mapping[str, Vector]
    link: Link
    is_automatic: bool = True
    most_pairs: int = 0
    directions: Mapping[str, int] = {}


class MainEffects:
    """The `components` of the named terms, and the `axes` of those that may be paired."""

    def __init__(
        self, specification: Specification, sample: Observations, reach: Extrapolation, keeps_outliers: bool = False
    ) -> None:
        self._specification, self._sample, self._reach = specification, sample, reach
        self._keeps_outliers = keeps_outliers
        self._axis = cache(self._new_axis)
        self._terms = {
            term: baselines for each, baselines in specification.terms.items() for term in self._expanded(each)
        }
        sizes = np.sort([sample.width(term) for term in self._terms if _is_of_levels(term)])
        self._most_dense = min(sizes[sizes.cumsum() <= SHARED_COLUMNS].max(initial=FEW_COLUMNS), MOST_DENSE_LEVELS)
        products = sum(len(term.parts) > 1 and bool(term.bases) for term in self._terms)
        self._product_shapes = max(SHARED_COLUMNS // (products + 1), FEW_COLUMNS)
        self.components = [component for term in self._terms for component in self._components(term)]
        alone = (term.bases[0] for term in self._terms if len(term.parts) == len(term.bases) == 1)
        self.axes = [self._axis(basis) for basis in alone]

    def _expanded(self, term: Term) -> Iterator[Term]:
        if not (self._specification.is_automatic and (name := term.plain_input)):
            yield Term(tuple(map(self._with_knots, term.parts)))
            return
        trend = self._with_knots(Curve(name))
        assert isinstance(trend, Curve)
        if self._is_date(name) and name not in self._specification.directions:
            days, span = self._sample.sorted_values(name), trend.knots[-2] - trend.knots[1]
            if span >= YEARS_FOR_SEASON * DAYS_A_YEAR:
                if span < YEARS_FOR_BENDS * DAYS_A_YEAR:
                    trend = replace(trend, knots=trend.knots[:2] + trend.knots[-2:])
                yield Term((self._with_knots(Season(name)),))
            # Monthly dates have a weekday too, but it says nothing.
            if span >= DAYS_FOR_WEEKDAY and np.diff(np.unique(np.floor(days))).min() < 7:
                yield Term((Weekday(name),))
            if span >= DAYS_FOR_HOUR and np.ptp(days % 1) > 1 / 25:
                yield Term((Hour(name),))
        yield Term((trend,))

    def _with_knots(self, part: Transform) -> Transform:
        if isinstance(part, Season):
            return replace(part, knots=tuple(np.linspace(0, 1, SEASON_KNOTS).tolist()))
        if not isinstance(part, Curve):
            return part
        is_date = self._is_date(part.input)
        values = self._sample.sorted_values(part.input, self._keeps_outliers and not is_date)
        # A constant input has no shapes, but its curve still needs a width.
        values = values if np.ptp(values) else np.array([values[0], values[0] + abs(values[0]) + 1])
        # Dates beyond the data are what a forecast is for.
        low, high = (TREND_REACH if is_date else self._reach).ends(values)
        return replace(part, knots=(low, *quantile_knots(values).tolist(), high))

    def _is_date(self, name: str) -> bool:
        encoding = self._sample.encoding
        return encoding.inputs[encoding.position[name]].type == "date"

    def _new_axis(self, basis: Basis) -> Axis:
        shares = self._sample.means(Term((basis,)))
        # The effect of a level that one row has would give that row's target away.
        is_category = isinstance(basis, Category)
        return Axis(
            basis, shares, self._specification.counts[basis.input][: len(shares)] > 1 if is_category else shares > 0
        )

    def _components(self, term: Term) -> Iterator[Component]:
        axes = [self._axis(basis) for basis in term.bases]
        is_gap = isinstance(term.parts[0], IsMissing)
        if is_gap and self._specification.counts[term.parts[0].input][-1] < 2:
            yield Component("straight", term, np.zeros((1, 0)))
        elif _is_of_levels(term) and self._sample.width(term) > self._most_dense:
            estimable = _outer([axis.estimable for axis in axes])
            table = eye_array(len(estimable), format="csc")[:, estimable].tocsr() / self._size_of_factors(term)
            yield Component("many_levels", term, table)
        elif not self._specification.is_automatic and _is_of_levels(term):
            yield self._fixed(term, axes)
        elif is_gap:
            yield Component("gap", term, np.ones((1, 1)))
        elif len(term.parts) == len(axes) == 1:
            yield from (Component(kind, term, table) for kind, table in axes[0].main_tables().items())
        else:
            yield from self._product(term, axes)

    def _fixed(self, term: Term, axes: list[Axis]) -> Component:
        """A coefficient for each slot that varies and is not a baseline, as in an ordinary fit."""
        masks = [axis.estimable.copy() for axis in axes]
        for axis, mask in zip(axes, masks, strict=True):
            mask[mask.argmax()] &= axis.basis not in self._terms[term]
        values = self._sample.design(term).toarray()
        deviations = np.sqrt(self._sample.shares @ np.square(values - self._sample.shares @ values))
        kept = _outer(masks) & (np.ptp(values, axis=0) > 0)
        return Component("fixed", term, np.eye(len(kept))[:, kept] / deviations[kept])

    def _product(self, term: Term, axes: list[Axis]) -> Iterator[Component]:
        """A component for each set of axes along which the term can vary, unless another term is that set."""
        margins = {axis.basis: axis.margin(None, self._sample) for axis in axes}
        coarse = Term(tuple(margins[part][0] if isinstance(part, Basis) else part for part in term.parts))
        others = {frozenset(other.parts) for other in (*self._terms, INTERCEPT.term) if other != term}
        size = self._size_of_factors(term)
        for varies in product((False, True), repeat=len(axes)):
            if frozenset([*term.factors, *(a.basis for a, v in zip(axes, varies, strict=True) if v)]) in others:
                continue
            tables = [t if v else np.ones((len(t), 1)) for (_, t), v in zip(margins.values(), varies, strict=True)]
            variances = [
                self._sample.means(Term((b,))) @ np.square(t)
                for (b, _), t in zip(margins.values(), tables, strict=True)
            ]
            largest = np.argsort(-1.0 * _outer(variances), kind="stable")[: self._product_shapes]
            yield Component("product" if any(varies) else "straight", coarse, product_table(tables, largest) / size)

    def _size_of_factors(self, term: Term) -> float:
        """The spread of the term's numeric factors: about their mean if they stand alone, and else about 0."""
        values, shares = self._sample.encoding.values(term, self._sample.cells), self._sample.shares
        if values is None:
            return 1.0
        return math.sqrt(shares @ np.square(values if term.bases else values - shares @ values)) or 1.0


def _is_of_levels(term: Term) -> bool:
    return not any(basis.knots for basis in term.bases)


def spans_of(components: Sequence[Component]) -> list[slice]:
    """For each component, its place among their coefficients."""
    return list(starmap(slice, pairwise(accumulate((each.size for each in components), initial=0))))


def product_table(tables: list[Matrix], columns: Indices) -> Matrix:
    """Those columns of the Kronecker product of the tables."""
    table = np.ones((1, len(columns)))
    for each in reversed(tables):
        columns, own = np.divmod(columns, each.shape[1] or 1)
        table = (each[:, None, own] * table).reshape(len(each) * len(table), len(own))
    return table


def _outer(vectors: list[NDArray[Any]]) -> NDArray[Any]:
    return np.ravel(reduce(np.multiply.outer, vectors, np.ones((), bool)))
