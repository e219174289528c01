"""The plan of a fit: its algorithm, inputs, terms and rows."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.caching import cached_property
from linserve.errors import quoted
from linserve.families import Family
from linserve.options import ALGORITHMS, AlgorithmName, Options
from linserve.tables.table import Table
from linserve.terms.contrasts import with_baseline
from linserve.terms.encoding import Encoding, Term
from linserve.terms.formula import check_term_count
from linserve.terms.inputs import Input
from linserve.terms.notes import Note
from linserve.terms.transforms import Basis, IsMissing, Log
from linserve.training.design.designer import StandIn
from linserve.training.design.reader import LabelledRowReader, deciding_inputs
from linserve.training.design.rows import NO_ROWS, Rows
from linserve.training.design.target import Target
from linserve.training.validation.random_folds import RandomSplit
from linserve.training.validation.split import Split

FOLDS = 5
TEST_SIZE = 0.2
FEWEST_ROWS_TO_TEST = 50
# A smaller table gets R's fit as it stands: no category is left out for its sparse levels, and no singleton.
FEWEST_ROWS = 50


class Plan(Struct, frozen=True, dict=True):
    """`written` are the terms that the user asked for. `options` name columns as the table spells them.

    `named` inputs are those that `features` names, and `gapped` ones have missing cells in the `used` rows. Those rows
    are the `labelled` ones, less any that are dropped as incomplete. Five fields are for singletons: the used
    rows that are `set_aside`, those that an earlier version set aside and that have `rejoined`, the `stand_ins` for
    levels whose rows stay, the count of gaps in each number that has too few for an indicator, and the usual value of
    each of the `lone_numbers`, which differ from it in one row at most.
    `chosen_split` is set when `group_by` or `order_by` governs the test rows and folds.
    """

    options: Options
    algorithm: AlgorithmName
    target: Target
    inputs: tuple[Input, ...]
    written: tuple[Term, ...]
    gapped: frozenset[str]
    named: frozenset[str]
    labelled: int
    used: int
    notes: list[Note]
    set_aside: Rows | None = None
    rejoined: Rows | None = None
    stand_ins: tuple[StandIn, ...] = ()
    rare_gaps: dict[str, int] = {}
    lone_numbers: dict[str, float] = {}
    chosen_split: Split | None = None

    @property
    def family(self) -> Family:
        return self.target.family

    def split(self, first_row: int = 0) -> Split:
        """`first_row` is the count of rows that an earlier version has read."""
        size = 0.0 if self.options.test_data is not None else self.options.test_size
        if size is None:
            size = TEST_SIZE if self.used >= FEWEST_ROWS_TO_TEST else 0.0
        if self.chosen_split:
            return replace(self.chosen_split, test_size=size, folds=self.folds, first_row=first_row)
        return RandomSplit(self.options.seed, size, self.folds, first_row)

    @property
    def is_additive(self) -> bool:
        """Whether each curve gets a penalty of its own. With alpha or a fixed intercept, a written one does not."""
        options = self.options
        is_free = ALGORITHMS[self.algorithm].has_curves and options.alpha is None and options.intercept == "fit"
        return options.curves or (is_free and self.needs_sample)

    @cached_property
    def needs_sample(self) -> bool:
        """Whether a written term has knots, which a sample of the rows places."""
        return bool(self.options.features) and any(part.needs_sample for term in self.written for part in term.parts)

    @property
    def directed_class(self) -> int:
        """The class whose probability `increasing` speaks of, as a threshold does. The score is that of class 1."""
        return self.family.cut.position if self.family.cut else 1

    @property
    def directions(self) -> dict[str, int]:
        """1 for each input with which the score may only rise, and -1 for each with which it may only fall."""
        sign = 1 if self.directed_class else -1
        return dict.fromkeys(self.options.increasing, sign) | dict.fromkeys(self.options.decreasing, -sign)

    @property
    def drops_incomplete(self) -> bool:
        return self.options.missing == "drop"

    def reader(self, table: Table) -> LabelledRowReader:
        """Reads the rows to fit."""
        return self._reader(table, self.inputs, NO_ROWS if self.set_aside is None else self.set_aside.row)

    def reader_of(
        self, table: Table, inputs: Sequence[Input], without: NDArray[np.int64] = NO_ROWS
    ) -> LabelledRowReader:
        """Reads the used rows but those numbered in `without`. Their cells start with those of `inputs`."""
        names = {column.name for column in inputs}
        deciding = (self.inputs[at] for at in deciding_inputs(table, self.inputs, self.drops_incomplete))
        return self._reader(table, [*inputs, *(column for column in deciding if column.name not in names)], without)

    def _reader(self, table: Table, inputs: Sequence[Input], without: NDArray[np.int64]) -> LabelledRowReader:
        weights, keys = self.options.weights, (self.options.group_by, self.options.order_by)
        return LabelledRowReader(table, inputs, self.target, weights, self.drops_incomplete, without, *keys)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The written terms, then an indicator for each number that has gaps, then the offset."""
        if not self.gapped:
            return self.written + self.offset_terms
        numbers = (c.name for c in self.inputs if c.type != "category" and c.name in self.gapped)
        return (*self.written, *(Term((IsMissing(name),)) for name in numbers), *self.offset_terms)

    @property
    def offset_terms(self) -> tuple[Term, ...]:
        """log(exposure), if there is one. Its weight is 1, and is not estimated."""
        return () if self.target.exposure is None else (Term((Log(self.target.exposure),)),)

    @cached_property
    def encoding(self) -> Encoding:
        """The encoding of `terms`, before any fit has chosen the values that fill gaps."""
        return _encoding(self.inputs, self.terms)

    @cached_property
    def baselines(self) -> list[set[Basis]]:
        return with_baseline(self.terms, self.fixed_intercept is None)

    @property
    def ranges_depend_on_means(self) -> bool:
        """Whether minmax scaling needs the means first: the range of a power or product moves with an imputed value."""
        derived = (term for term in self.written if not term.plain_input)
        return self.options.scale == "minmax" and any(f.input in self.gapped for t in derived for f in t.factors)

    @property
    def fixed_intercept(self) -> float | None:
        return None if self.options.intercept == "fit" else self.options.intercept

    @property
    def lists_intercept(self) -> bool:
        """A fixed intercept is among the card's coefficients, unless it is 0."""
        return self.fixed_intercept != 0

    @property
    def alpha(self) -> float | Literal["auto"] | None:
        return ALGORITHMS[self.algorithm].alpha if self.options.alpha is None else self.options.alpha

    @property
    def l1_ratio(self) -> float:
        return ALGORITHMS[self.algorithm].l1_ratio if self.options.l1_ratio is None else self.options.l1_ratio

    @property
    def folds(self) -> int:
        """1 when there is sure to be no cross-validation."""
        if "folds" not in ALGORITHMS[self.algorithm].options or isinstance(self.alpha, float):
            return 1
        return self.options.folds or FOLDS

    def check_size(self, max_terms: int) -> None:
        if self.encoding.width <= max_terms:
            return
        levels = {c.name: len(c.levels) + (c.name in self.gapped) for c in self.inputs if c.type == "category"}
        sizes = (
            math.prod(max((len(basis.knots) or levels[basis.input]) - (basis in baselines), 1) for basis in term.bases)
            for term, baselines in zip(self.terms, self.baselines, strict=True)
        )
        widest = max(levels, key=levels.__getitem__, default=None)
        cause = f" Each level is a term, and {quoted(widest)} has {levels[widest]:,}." if widest else ""
        check_term_count(sum(sizes), max_terms, cause)


@lru_cache(maxsize=2)
def _encoding(inputs: tuple[Input, ...], terms: tuple[Term, ...]) -> Encoding:
    """Repeated fits of the same columns share one, with all that it has worked out."""
    return Encoding(inputs, terms, {})
