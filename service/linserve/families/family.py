"""What every family provides.

`scores` are (rows, outputs). `y` holds each row's target, or the index of its class.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.expressions import Expression
from linserve.families.links import Link
from linserve.families.metrics.influence import Influence


class Totals(Struct, frozen=True):
    """Sums over one block of measured rows, from which a family's metrics follow."""

    rows: int
    weight: float
    loss: float


class Cut(NamedTuple):
    """The class at `position` is predicted when its probability is above `threshold`, which by default is 0.5."""

    position: int = 1
    threshold: float | None = None


class Family(Struct, frozen=True, tag_field="name"):
    """A link and a loss. A subclass's tag is its stored name, and its fields are its stored parameters."""

    link: ClassVar[Link]
    # The targets that `accepts` lets through, in words that follow "needs".
    domain: ClassVar[str] = "a number"
    # What a note says of the terms that leave no finite fit. Their names follow it.
    separation: ClassVar[str] = "The rows whose target is 0 are separated from the rest by"
    # The best constant prediction, beside whose metrics a model's are shown. It follows "always predicting".
    baseline_name: ClassVar[str] = "the training mean"
    # Whether the target is one of a few classes, so that predictions are labels and come with probabilities.
    has_classes: ClassVar[bool] = False
    # Whether the loss is half the squared error, so that a summary of the rows can stand for them.
    is_quadratic: ClassVar[bool] = False
    # Whether the dispersion is estimated, which makes tests t and not z.
    has_dispersion: ClassVar[bool] = False
    # Whether the link is the canonical one, under which `curvature` does not depend on y and is the `information`.
    is_canonical: ClassVar[bool] = True
    # Whether some rows can leave no finite fit. Ruling that out takes a Hessian of all rows at the answer.
    can_separate: ClassVar[bool] = True
    # What a note advises when the target varies more than a dispersion of 1 allows. Without one it is not checked.
    overdispersion_remedy: ClassVar[str | None] = None
    # What a note says of the target when the likelihood rises for ever with the `shape`.
    infinite_shape: ClassVar[str] = ""
    # The most that a row's loss can curve in its scores. Gradient descent needs such a bound.
    max_curvature: ClassVar[float | None] = None

    @classmethod
    def build(cls, options: Mapping[str, Any], classes: int) -> "Family":
        """The family for a target with so many classes. An option sets the field that has its name."""
        return cls(**{name: options[name] for name in cls.__struct_fields__ if options.get(name) is not None})

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def statistic(self) -> str:
        """The name of a coefficient's test statistic."""
        return "t" if self.has_dispersion else "z"

    @property
    def outputs(self) -> int:
        """The count of scores in a row."""
        return 1

    @property
    def highest_score(self) -> float | None:
        """The score beyond which the prediction stops rising, if there is one."""
        return None

    @property
    def positive_class(self) -> int | None:
        """The index of the class that precision and recall describe, if there is one."""
        return None

    @property
    def cut(self) -> Cut | None:
        """With two classes, how a probability becomes a prediction."""
        return None

    def with_positive(self, index: int) -> "Family":
        """The family with this class as the one that precision, recall and a threshold refer to."""
        raise NotImplementedError

    def accepts(self, y: Vector) -> Mask | None:
        """Which targets are in the family's domain; None if any number is."""
        return None

    def observed(self, y: Vector) -> Matrix:
        """What the model estimates, as (rows, outputs)."""
        return y[:, None]

    def mean(self, scores: Matrix) -> Matrix:
        """The fitted value of `observed`."""
        return self.link.mean(scores)

    def start(self, mean: Vector) -> Vector:
        """The scores of the best constant prediction, given the mean of `observed`."""
        return self.link.score(mean)

    def best_constant(self, y: Vector, weights: Vector) -> Vector:
        """The prediction, (outputs,), that has the least loss when every row gets it."""
        mean: Vector = weights @ self.observed(y) / weights.sum()
        return mean

    def shared_with(self, other: "Family") -> "Family":
        """The family whose loss compares a model of this family with one of `other`, from their predictions.

        A Poisson loss cannot score a linear model's negative predictions, so the link with the wider range decides.
        """
        (low, high), (other_low, other_high) = self.link.bounds, other.link.bounds
        return other.shared_with(self) if other_low < low and high <= other_high and not self.has_classes else self

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        """Half of each row's deviance, which is never negative, and its derivatives in the scores."""
        raise NotImplementedError

    def loss(self, scores: Matrix, y: Vector) -> Vector:
        return self.loss_and_gradient(scores, y)[0]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        """The loss's second derivative, (rows, 1). Several outputs give the p of a Hessian diag(p) - p p'."""
        raise NotImplementedError

    def information(self, scores: Matrix, y: Vector) -> Matrix:
        """The expected `curvature`: the Fisher information, or working weight, behind R's standard errors."""
        return self.curvature(scores, y)

    @property
    def shape(self) -> float | None:
        """A positive parameter of the loss that is estimated with the coefficients, if there is one."""
        return None

    def with_shape(self, shape: float) -> "Family":
        raise NotImplementedError

    def shape_derivatives(self, scores: Matrix, y: Vector) -> Matrix:
        """The first and second derivatives of each row's log likelihood in the logarithm of the shape, (2, rows)."""
        raise NotImplementedError

    def recession(self, y: Vector) -> Vector:
        """With one output: 1 for a row whose loss falls for ever as its score rises, -1 as it drops, and else 0.

        No fit exists when some terms can move only such rows, and each its own way.
        """
        return np.zeros(len(y))

    def predict(
        self, scores: Matrix, labels: NDArray[Any], threshold: float | None
    ) -> tuple[NDArray[Any], Matrix | None]:
        """Each row's prediction and, when there are classes, its probability of each."""
        raise NotImplementedError

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        """`predict` for an export. Each result is undefined where the scores are."""
        raise NotImplementedError

    def totals(self, scores: Matrix, y: Vector, weights: Vector, baseline: Matrix, stride: int | None) -> Totals:
        """The sums over some rows from which the metrics follow.

        `baseline` holds the scores of the model with no terms. Every `stride`th row may be kept for ranking.
        """
        raise NotImplementedError

    def test_metrics(self, blocks: Sequence[Any], centred: bool) -> dict[str, Any]:
        """The metrics from the `totals` of unseen rows. With an intercept of 0, r2 is not `centred`."""
        raise NotImplementedError

    def training_metrics(self, blocks: Sequence[Any], parameters: int | None) -> dict[str, Any]:
        """The metrics from the `totals` of a model's own rows. `parameters` counts a converged, unpenalised fit's."""
        raise NotImplementedError

    def influences(self, scores: Matrix, y: Vector, weights: Vector, centred: bool) -> Iterator[tuple[str, Influence]]:
        """Each test metric that is to have a confidence interval, row by row. Some weights may be 0."""
        raise NotImplementedError

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        """A random target for each row. The tests of every family draw their tables from this."""
        raise NotImplementedError
