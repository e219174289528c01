"""Fits of a target's logarithm become models that predict, and are measured, in the target's own units."""

import math
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, quoted
from linserve.families.log_target import LogGaussian
from linserve.model.card import Coefficient, Effect
from linserve.model.parts import AppendState, Parameters
from linserve.model.scoring.predictor import Predictor
from linserve.tables.table import Block, Table
from linserve.terms.encoding import Encoding
from linserve.terms.notes import Note
from linserve.training.append.base import AppendBase
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows
from linserve.training.fitted import Fits, Fitted
from linserve.training.mapping import Mapper
from linserve.training.plan.log_target import LoggedTarget
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit
from linserve.training.solved import Solved
from linserve.training.validation.metrics import Measurer
from linserve.training.validation.split import Split

# Training metrics of the logarithm's fit: those that gain the prefix log_, and those that have no other scale.
PREFIXED, UNCHANGED = ("r2", "adjusted_r2", "cost"), ("residual_std", "f_statistic", "aic")


class Retransformed(Struct, frozen=True):
    """The `logarithm`'s fit under a `plan` whose target is in its own units. An append lacks some of the rows."""

    logarithm: Fitted
    plan: Plan
    constant: Vector
    has_every_row: bool

    @property
    def split(self) -> Split:
        return self.logarithm.split

    @property
    def fit(self) -> Fit:
        return self.logarithm.fit

    @property
    def predictor(self) -> Predictor:
        return self.logarithm.predictor

    @property
    def parameters(self) -> Parameters:
        return self.logarithm.parameters

    def coefficients(self) -> list[Coefficient]:
        return self.logarithm.coefficients()

    def effects(self) -> list[Effect]:
        return self.logarithm.effects()

    def append_state(self) -> partial[AppendState] | AppendState | None:
        return self.logarithm.append_state()

    def notes(self, sampled_targets: Vector, was_auto: bool) -> list[Note]:
        family, name = self.plan.family, self.plan.target.name
        factor = f" times {family.smearing:.6g}, which makes it the mean" if isinstance(family, LogGaussian) else ""
        message = (
            f"The coefficients are those of {quoted(self.plan.options.target)}. A prediction is the exponential of "
            f"the score{factor}. Predictions, intervals and test metrics are in the units of {quoted(name)}."
        )
        return [Note("log_target", message, name), *self.logarithm.notes(np.log(sampled_targets), False)]

    def training_metrics(self, table: Table, mapper: Mapper) -> dict[str, Any]:
        found, metrics = self.logarithm.training_metrics(table, mapper), {}
        if self.has_every_row:
            measured = Measurer(self.plan.reader(table), self.predictor, ranks=False).over(table, mapper)
            metrics = self.plan.family.test_metrics(measured.blocks, centred=True)
        metrics |= {f"log_{name}": found[name] for name in PREFIXED if name in found}
        return metrics | {name: found[name] for name in UNCHANGED if name in found}


def in_own_units(fits: Fits, table: Table, mapper: Mapper, base: AppendBase | None) -> Fits:
    """`fits` as they are, unless they are of the target's logarithm."""
    target = fits.stored.plan.target
    if not isinstance(target, LoggedTarget):
        return fits
    own_target = target.in_own_units
    fitted = [each for each in (fits.stored, fits.trial) if each is not None and not isinstance(each, Invalid)]
    families, constants = [own_target.family] * len(fitted), [each.constant for each in fitted]
    if isinstance(own_target.family, LogGaussian):
        reader = replace(fits.stored.plan, target=own_target).reader(table)
        add = partial(_sums, reader, [each.predictor for each in fitted], fits.stored.split)
        for at, sums in enumerate(np.sum(list(mapper.map(add, table.blocks, "measuring")), axis=0)):
            weight, smeared, total = (sums + _earlier_sums(base, fitted[at], sums[0]) if base else sums).tolist()
            if not 0 < smeared < math.inf:
                message = f"The values of {quoted(target.name)} are too far apart for their mean to be predicted."
                raise Invalid(message, "overflow", column=target.name)
            families[at], constants[at] = LogGaussian(smeared / weight), np.log([total / smeared])
    stored, *trial = (
        Retransformed(each, replace(each.plan, target=replace(own_target, family=family)), constant, base is None)
        for each, family, constant in zip(fitted, families, constants, strict=True)
    )
    sampled, *skipped = (replace(rows, y=np.exp(rows.y)) for rows in (fits.sampled, *fits.skipped))
    return Fits(stored, trial[0] if trial else fits.trial, sampled, skipped)


@np.errstate(over="ignore")
def _sums(reader: LabelledRowReader, predictors: list[Predictor], split: Split, block: Block) -> Matrix:
    """For the stored fit and then the trial, the weighted sums over its rows of 1, exp(residual) and the target."""
    rows = reader(block)
    weights, sums = rows.weights_or_ones, []
    for is_trial, predictor in enumerate(predictors):
        own = ~split.held_out(rows) if is_trial else slice(None)
        sums.append([weights[own].sum(), weights[own] @ _ratios(predictor, rows)[own], weights[own] @ rows.y[own]])
    return np.array(sums)


def _ratios(predictor: Predictor, rows: Rows) -> Vector:
    ratios: Vector = rows.y * np.exp(-predictor.scores(rows.cells)[:, 0])
    return ratios


def _earlier_sums(base: AppendBase, fitted: Fitted, new_weight: float) -> Vector:
    """`_sums` of the rows that an append no longer has. Their sample shows how the new fit changes their residuals."""
    card, parameters, inputs = base.model.card, base.model.parameters, base.live_plan.inputs
    assert isinstance(fitted, Solved)
    assert isinstance(card.family, LogGaussian)
    smearing = card.family.smearing
    then, now = (base.sampled(plan, math.inf) for plan in (replace(fitted.plan, inputs=inputs), fitted.plan))
    if then and now:
        earlier = Predictor(Encoding(inputs, parameters.terms, parameters.fills), parameters)
        smearing *= np.nanmean(_ratios(fitted.predictor, now)) / np.nanmean(_ratios(earlier, then))
    mean = card.family.mean(np.array([card.metrics.constant])).item()
    sums: Vector = np.array([1.0, smearing, mean]) * (fitted.problem.matrix.system.total - new_weight)
    return sums
