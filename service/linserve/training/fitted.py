"""What the pipeline needs of a fitted model, whichever way it was fitted."""

from functools import partial
from typing import Any, Protocol

from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.errors import Invalid
from linserve.model.card import Coefficient, Effect
from linserve.model.parts import AppendState, Parameters
from linserve.model.scoring.predictor import Predictor
from linserve.tables.table import Table
from linserve.terms.notes import Note
from linserve.training.design.rows import Rows
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit
from linserve.training.validation.metrics import checked_scores
from linserve.training.validation.split import Split


class Fitted(Protocol):
    """`plan` is as the fit left it: a fit that chooses its link has changed the family."""

    @property
    def plan(self) -> Plan: ...

    @property
    def split(self) -> Split: ...

    @property
    def fit(self) -> Fit: ...

    @property
    def predictor(self) -> Predictor: ...

    @property
    def parameters(self) -> Parameters: ...

    @property
    def constant(self) -> Vector:
        """The scores of the best constant prediction for the fitted rows, before any exposure."""

    def coefficients(self) -> list[Coefficient]: ...

    def effects(self) -> list[Effect]: ...

    def notes(self, sampled_targets: Vector, was_auto: bool) -> list[Note]: ...

    def training_metrics(self, table: Table, mapper: Mapper) -> dict[str, Any]: ...

    def append_state(self) -> partial[AppendState] | AppendState | None: ...


class Fits(Struct, frozen=True, dict=True):
    """`trial` is None when no row is held out, and the reason when the other rows cannot be fitted.

    `sampled` are some of the fitted rows, and `skipped` a like share of those that were dropped or set aside.
    """

    stored: Fitted
    trial: Fitted | Invalid | None
    sampled: Rows
    skipped: list[Rows]

    @cached_property
    def sampled_scores(self) -> Matrix:
        """The stored fit's scores of the sampled rows."""
        return checked_scores(self.stored.predictor, self.sampled)
