"""The plan of a fit: its algorithm, inputs, terms and rows."""

import math
from functools import cached_property
from typing import Literal

from msgspec import Struct

from linserve.errors import quoted
from linserve.options import Algorithm, Options
from linserve.tables.table import Table
from linserve.terms.contrasts import with_baseline
from linserve.terms.encoding import Encoding, Factor, Term
from linserve.terms.formula import check_term_count
from linserve.terms.inputs import Input
from linserve.terms.notes import Note
from linserve.training.design.designer import StandIn
from linserve.training.design.rows import NO_ROWS, RowReader, Rows, Target

FOLDS = 5
# A smaller table gets R's fit as it stands: no category is left out for its sparse levels, and no singleton.
FEWEST_ROWS = 50
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5, "logistic": 0.0}


class Plan(Struct, frozen=True, dict=True):
    """`written` are the terms that the user asked for. `options` name columns as the table spells them.

    `named` inputs are those that `features` names, and `gapped` ones have missing cells in the `used` rows. Those rows
    are the `labelled` ones, less any that are dropped as incomplete. The last four fields are for singletons: the used
    rows that are `set_aside`, those that an earlier version set aside and that have `rejoined`, the `stand_ins` for
    levels whose rows stay, and the count of gaps in each number that has too few for an indicator.
    """

    options: Options
    algorithm: Algorithm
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

    @property
    def drops_incomplete(self) -> bool:
        return self.options.missing == "drop"

    def reader(self, table: Table) -> RowReader:
        """Reads the rows to fit."""
        without = NO_ROWS if self.set_aside is None else self.set_aside.row
        return RowReader(table, self.inputs, self.target, self.options.weights, self.drops_incomplete, without)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The written terms, then an indicator for each number that has gaps."""
        if not self.gapped:
            return self.written
        numbers = (c.name for c in self.inputs if c.type != "category" and c.name in self.gapped)
        return (*self.written, *(Term((Factor(name, "missing"),)) for name in numbers))

    @cached_property
    def encoding(self) -> Encoding:
        """Of `terms`, before any fit has chosen the stand-ins for gaps."""
        return Encoding(self.inputs, self.terms, {})

    @cached_property
    def baselines(self) -> list[set[str]]:
        return with_baseline(self.terms, self.fixed_intercept is None)

    @property
    def ranges_depend_on_means(self) -> bool:
        """Summaries cannot say how the range of a power or product moves with an imputed value, so that comes first."""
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
        if self.options.alpha is None and self.algorithm in L1_RATIOS and self.algorithm != "logistic":
            return "auto"
        return self.options.alpha

    @property
    def l1_ratio(self) -> float:
        return L1_RATIOS.get(self.algorithm, 0.0) if self.options.l1_ratio is None else self.options.l1_ratio

    @property
    def folds(self) -> int:
        """1 when there is sure to be no cross-validation."""
        if self.algorithm not in L1_RATIOS or isinstance(self.alpha, float):
            return 1
        return self.options.folds or FOLDS

    def check_size(self, max_terms: int) -> None:
        if self.encoding.width <= max_terms:
            return
        levels = {c.name: len(c.levels) + (c.name in self.gapped) for c in self.inputs if c.type == "category"}
        sizes = (
            math.prod(max(levels[name] - (name in baselines), 1) for name in term.categories)
            for term, baselines in zip(self.terms, self.baselines, strict=True)
        )
        widest = max(levels, key=levels.__getitem__, default=None)
        cause = f" Each level is a term, and {quoted(widest)} has {levels[widest]:,}." if widest else ""
        check_term_count(sum(sizes), max_terms, cause)
