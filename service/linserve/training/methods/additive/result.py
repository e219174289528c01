"""A fitted additive model as terms and weights in the data's units, and as the card describes it."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, quoted
from linserve.families import GaussianLogLink
from linserve.model.card import INTERCEPT, Coefficient, Effect
from linserve.model.methods_used import StdErrors
from linserve.model.parts import Parameters
from linserve.model.scoring.predictor import Predictor
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.monotone import repaired
from linserve.solvers.additive.observations import Observations
from linserve.solvers.losses import constant_scores
from linserve.tables.table import Table
from linserve.terms.encoding import Encoding, Term
from linserve.terms.notes import Note
from linserve.training.describe.coefficients import listed_coefficients
from linserve.training.describe.fit_notes import fit_notes
from linserve.training.mapping import Mapper
from linserve.training.methods import OVERFLOW
from linserve.training.methods.additive.effects import effects_of
from linserve.training.methods.additive.limits import score_limits
from linserve.training.methods.additive.sampling import Counts
from linserve.training.methods.additive.shared_effects import with_shared_effects
from linserve.training.methods.additive.straight_effects import with_straight_effects_extended
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit
from linserve.training.validation.metrics import Measurer
from linserve.training.validation.split import Split


class AdditiveFit(Struct, frozen=True, dict=True):
    """A fitted model with curves. `unpenalised` are the slots that have coefficients on the card."""

    plan: Plan
    split: Split
    fit: Fit
    predictor: Predictor
    listed_effects: list[Effect]
    unpenalised: list[int]
    is_constant: bool

    @staticmethod
    def of(
        plan: Plan,
        split: Split,
        model: AdditiveModel,
        dispersion: float,
        sample: Observations,
        counts: Counts,
        notes: list[Note],
    ) -> "AdditiveFit":
        parameters = _parameters(plan, model, sample, counts)
        if not (np.isfinite(parameters.weights).all() and np.isfinite(parameters.intercept).all()):
            raise Invalid(OVERFLOW, "overflow")
        encoding = Encoding(plan.inputs, parameters.terms, parameters.fills)
        spans = dict(zip(encoding.terms, encoding.spans, strict=True))
        fixed = (each for each in model.components if each.kind == "fixed" and each.term.parts)
        freedom = {
            term: sum(model.degrees_of_freedom[span].sum() for _, span in parts)
            for term, parts in model.by_term.items()
        }
        effects = effects_of(encoding, parameters, freedom, sample)
        parameters = replace(parameters, limits=score_limits(plan, model, parameters, sample))
        listed_effects = with_shared_effects(effects, encoding, parameters, model, dispersion, sample)
        parameters = with_straight_effects_extended(encoding, parameters, effects, sample)
        unpenalised = [spans[each.term].start + int(slot) for each in fixed for slot in each.table.nonzero()[0]]
        residual = max(counts.rows - float(sum(freedom.values())), 1.0) if plan.family.has_dispersion else None
        pairs = "auto" if plan.options.pairs is None else plan.options.pairs
        fit = Fit(
            parameters.intercept,
            parameters.weights,
            converged=model.converged,
            std_errors=StdErrors("posterior", residual) if unpenalised and plan.family.outputs == 1 else None,
            degrees_of_freedom=residual or np.inf,
            constant=constant_scores(plan.family, counts.exposure, counts.observed),
            notes=notes + _link_notes(plan),
            resolved={"confidence": None, "pairs": pairs} if plan.options.curves else {},
        )
        return AdditiveFit(
            plan=plan,
            split=split,
            fit=fit,
            predictor=Predictor(Encoding(plan.inputs, parameters.terms, parameters.fills), parameters),
            listed_effects=listed_effects,
            unpenalised=unpenalised,
            is_constant=not np.ptp(sample.y),
        )

    @property
    def parameters(self) -> Parameters:
        return self.predictor.parameters

    @property
    def constant(self) -> Vector:
        assert self.fit.constant is not None
        return self.fit.constant

    def coefficients(self) -> list[Coefficient]:
        """The intercept and the unpenalised terms; with more than two classes, those for each class in turn."""
        plan, parameters, encoding = self.plan, self.parameters, self.predictor.encoding
        assert parameters.std_errors is not None
        names = [INTERCEPT, *(encoding.slot_labels[slot] for slot in self.unpenalised)]
        estimates = np.vstack([parameters.intercept, parameters.weights[self.unpenalised]])
        errors = np.vstack([np.nan * parameters.intercept, parameters.std_errors[self.unpenalised]])
        if plan.family.outputs > 1:
            # The posterior leaves out the covariance between classes, which a test of their contrast would need.
            estimates, errors = estimates - estimates[:, :1], np.nan * errors
        return listed_coefficients(plan, names, estimates, errors, self.fit.degrees_of_freedom)

    def effects(self) -> list[Effect]:
        return self.listed_effects

    def notes(self, sampled_targets: Vector, was_auto: bool) -> list[Note]:
        return fit_notes(self.plan, self.fit, self.is_constant, sampled_targets, was_auto)

    def training_metrics(self, table: Table, mapper: Mapper) -> dict[str, Any]:
        measurer = Measurer(self.plan.reader(table), self.predictor, constant=self.fit.constant, ranks=False)
        return self.plan.family.training_metrics(measurer.over(table, mapper).blocks, None)

    def append_state(self) -> None:
        return None


def _parameters(plan: Plan, model: AdditiveModel, sample: Observations, counts: Counts) -> Parameters:
    unit, encoding = model.likelihood.unit, sample.encoding
    standard = repaired(model.weights(model.coefficients), plan.directions, encoding)
    intercept = model.likelihood.start + unit * standard.pop(Term(()))[0]
    # Main effects in the order of their inputs, and then products.
    terms = sorted(standard, key=lambda term: (len(term.parts) > 1, encoding.position[term.parts[0].input]))
    weights = [unit * standard[term] for term in terms] + [np.ones((1, 1)) for _ in plan.offset_terms]
    errors = [unit * model.std_errors(term) for term in terms] + [np.zeros((1, 1)) for _ in plan.offset_terms]
    terms += plan.offset_terms
    shares = [sample.means(Term(term.bases)) for term in terms]
    for term, each, share in zip(terms, weights, shares, strict=True):
        if len(term.bases) == len(term.categories) == 1:
            _average_rare_levels(each, share, counts.levels[encoding.position[term.categories[0]]][: len(share)])
    return Parameters(
        terms=tuple(terms),
        fills=encoding.fills,
        intercept=intercept,
        weights=np.vstack(weights),
        means=np.concatenate([sample.means(term) for term in terms]),
        shares=np.concatenate(shares),
        std_errors=np.vstack(errors),
    )


def _average_rare_levels(weights: Matrix, shares: Vector, counts: Vector) -> None:
    """Give a level with one row, or none, the average effect, which an unknown level gets too."""
    common = shares * (counts > 1)
    weights[counts <= 1] = common @ weights / (common.sum() or 1)


def _link_notes(plan: Plan) -> list[Note]:
    if not isinstance(plan.family, GaussianLogLink):
        return []
    name = plan.target.name
    message = f"The inputs' effects multiply {quoted(name)}, since that predicts better. They add up to its logarithm."
    return [Note("log_link", message, name)]
