"""The one prediction path, checked, behind every interface."""

import math
from contextvars import Context
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, quoted
from linserve.model.scoring.faults import refusal
from linserve.model.scoring.reasons import Reasons, rank_reasons
from linserve.model.scoring.student import t_critical
from linserve.options.declaration import about
from linserve.terms.levels import spelled

if TYPE_CHECKING:
    from linserve.model.model import Model

# numpy warns of nothing in this context. It is set up once, since `np.errstate` costs a quarter of one row's scoring.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")


class PredictOptions(msgspec.Struct, frozen=True):
    """What is wanted beside the predictions."""

    interval: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None, about("The level of a prediction interval to add, such as 0.95.")
    ] = None
    explain: Annotated[bool, about("Add the baseline and each input's contribution.")] = False
    threshold: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        about(
            "With two classes, the probability above which the second is chosen, or the model's positive class if it "
            "was trained with positive or threshold.",
            default="the model's, or 0.5",
        ),
    ] = None
    reasons: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        about("Add each row's reasons: so many inputs that move its score most, with their values and contributions."),
    ] = None


PLAIN = PredictOptions()


class Prediction(msgspec.Struct, gc=False):
    """`predictions` holds numbers or labels, (rows,), and `intervals` a low and a high per row.

    `probabilities` is (rows, classes). `baseline` (outputs,) plus the sum over inputs of `contributions`
    (rows, inputs, outputs) gives `scores` (rows, outputs), up to the family's `highest_score`.

    Where a canary answered some of the rows, `versions` has each row's version, and `baselines` its baseline.
    """

    predictions: NDArray[Any]
    scores: Matrix
    probabilities: Matrix | None = None
    intervals: Matrix | None = None
    baseline: Vector | None = None
    contributions: NDArray[np.float64] | None = None
    reasons: Reasons | None = None
    versions: NDArray[np.int64] | None = None
    baselines: NDArray[np.float64] | None = None

    def explanation(self) -> tuple[float | Vector, NDArray[np.float64]]:
        """The baseline and the contributions as users get them: with an axis of outputs only if there are several."""
        assert self.baseline is not None
        assert self.contributions is not None
        if len(self.baseline) > 1:
            return self.baseline, self.contributions
        return self.baseline.item(), self.contributions[:, :, 0]

    def columns(self, model: "Model") -> dict[str, NDArray[Any]]:
        """Everything as the columns of a table, `prediction` first."""
        classes = [spelled(label) for label in model.card.classes or ()]
        columns = {"prediction": self.predictions}
        if self.probabilities is not None:
            columns |= {f"probability_{label}": self.probabilities[:, k] for k, label in enumerate(classes)}
        if self.intervals is not None:
            columns |= {"low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        if self.baseline is not None and self.contributions is not None:
            baselines = self.baseline[None] if self.baselines is None else self.baselines.reshape(len(self.scores), -1)
            for k, suffix in enumerate([f"[{label}]" for label in classes] if len(self.baseline) > 1 else [""]):
                columns[f"baseline{suffix}"] = np.full(len(self.scores), baselines[:, k])
                for j, name in enumerate(model.reader.names):
                    columns[f"contribution_{name}{suffix}"] = self.contributions[:, j, k]
        return columns if self.reasons is None else columns | self.reasons.table()


def predict(model: "Model", cells: Matrix, options: PredictOptions = PLAIN) -> Prediction:
    """Every figure is finite, or the first row at fault is refused by its `row` (from 0) and `column`."""
    check_options(model, options)
    return QUIET.copy().run(_predict, model, cells, options)


def _predict(model: "Model", cells: Matrix, options: PredictOptions) -> Prediction:
    predictor, family = model.predictor, model.card.family
    scores = _finite(predictor.raw_scores(cells), model, cells)
    predictions, probabilities = family.predict(scores, model.labels, options.threshold)
    if family.link.can_overflow:
        _finite(predictions, model, cells)
    result = Prediction(predictions, scores, probabilities)
    if options.interval is not None:
        result.intervals = _finite(_intervals(model, cells, scores, options.interval), model, cells)
    if options.explain or options.reasons:
        contributions = _finite(predictor.contributions(cells, family.highest_score), model, cells)
        if options.explain:
            result.baseline, result.contributions = predictor.baseline, contributions
        if options.reasons:
            result.reasons = rank_reasons(model.card.inputs, cells, scores, contributions, options.reasons)
    return result


def _intervals(model: "Model", cells: Matrix, scores: Matrix, level: float) -> Matrix:
    interval_model, conformal, family = model.parameters.interval_model, model.parameters.conformal, model.card.family
    if interval_model is None:
        assert conformal is not None
        return conformal.at(family, scores, level)
    ends = _t_quantiles(level, interval_model.degrees_of_freedom) * model.predictor.prediction_std(cells)
    ends += scores.T
    return family.link.mean(ends.T.copy())


@lru_cache(maxsize=256)
def _t_quantiles(level: float, degrees: int) -> Matrix:
    """The low and the high one, as a column: numpy is slow along a last axis as short as two."""
    t = t_critical(level, degrees)
    return np.array([[-t], [t]])


def check_options(model: "Model", options: PredictOptions) -> None:
    """Refuse what is out of range, or what this model cannot give."""
    if options.interval is not None:
        if not 0 < options.interval < 1:
            message = f"interval cannot be {quoted(options.interval)}. It takes a level between 0 and 1, such as 0.95."
            raise Invalid(message, "invalid_option")
        if not model.parameters.has_intervals:
            raise Invalid(f"This model has no prediction intervals: {_why_no_intervals(model)}", "inapplicable_option")
    if (count := options.reasons) is not None and (type(count) is bool or not isinstance(count, Integral) or count < 1):
        raise Invalid(f"reasons cannot be {quoted(count)}. It takes a count of inputs, such as 3.", "invalid_option")
    if options.threshold is not None:
        if not 0 <= options.threshold <= 1:
            message = f"threshold cannot be {quoted(options.threshold)}. It takes a probability from 0 to 1."
            raise Invalid(message, "invalid_option")
        if len(model.labels) != 2:
            kind = f"has {len(model.labels)}" if len(model.labels) else "is a regression"
            raise Invalid(f"threshold needs a model with two classes, and this one {kind}.", "inapplicable_option")


def _why_no_intervals(model: "Model") -> str:
    card = model.card
    if card.family.has_classes:
        return "it is a classifier. Remove interval, and read the probabilities instead."
    if card.given_options is None:
        return "it was imported, or trained by an earlier release. Remove interval, or train it again."
    return "they need test rows, or clearly more rows than terms. Remove interval, or train with test_size."


def _finite(figures: NDArray[np.float64], model: "Model", cells: Matrix) -> NDArray[np.float64]:
    # A finite sum of squares is the quickest proof, though large figures need the plain one.
    if math.isfinite(figures.item() if figures.size == 1 else np.vdot(figures, figures)) or np.isfinite(figures).all():
        return figures
    row = int(np.isfinite(figures).reshape(len(cells), -1).all(axis=1).argmin())
    raise refusal(model.predictor, cells, row)
