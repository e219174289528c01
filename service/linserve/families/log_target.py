"""A model of the target's logarithm, as in target=log(price), that predicts and is measured in the target's own units.

Nothing is fitted with these families. Another is fitted to log(y), and `logged` gives the one that serves the result.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict

from linserve.arrays import Mask, Matrix, Vector
from linserve.expressions import Expression, exp
from linserve.families.common.regression import Regression
from linserve.families.family import Family
from linserve.families.gamma import Gamma
from linserve.families.gaussian import Gaussian
from linserve.families.huber import Huber
from linserve.families.links import LOG, Link
from linserve.families.quantile import Quantile


class LogTarget(Regression, frozen=True):
    link = LOG
    domain = "a number above 0"
    has_dispersion = True

    @property
    def in_own_units(self) -> Family:
        """The family whose loss judges the predictions."""
        raise NotImplementedError

    def accepts(self, y: Vector) -> Mask:
        return y > 0

    def loss(self, scores: Matrix, y: Vector) -> Vector:
        return self.in_own_units.loss(self.mean(scores), y)

    def shared_with(self, other: Family) -> Family:
        return self.in_own_units


class LogGaussian(LogTarget, frozen=True, tag="log_gaussian"):
    """exp(score) is a geometric mean, which `smearing` raises to the mean. It is the mean of exp(residual) (Duan)."""

    smearing: float = 1.0

    @property
    def in_own_units(self) -> Family:
        return Gaussian()

    def shared_with(self, other: Family) -> Family:
        """Two such models are compared by their ratios to the target, which a long tail cannot drown.

        The gamma deviance does that and is least at the mean, but another model may predict 0 or less.
        """
        return Gamma() if isinstance(other, LogGaussian) else self.in_own_units

    def mean(self, scores: Matrix) -> Matrix:
        mean: Matrix = np.exp(scores) * self.smearing
        return mean

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        # Inside the exponent, the factor cannot overflow.
        return exp(scores[0] + np.log(self.smearing)), []


class LogQuantile(LogTarget, frozen=True, tag="log_quantile"):
    """A quantile of the logarithm is the logarithm of that quantile, so exp(score) needs no correction."""

    quantile: float = 0.5

    loss_metric = Quantile.loss_metric
    baseline_name = Quantile.baseline_name

    @property
    def in_own_units(self) -> Family:
        return Quantile(self.quantile)


class LogHuber(LogTarget, frozen=True, tag="log_huber"):
    """exp(score) is a typical target, judged as a median. A correction toward the mean would let outliers back in."""

    baseline_name = Huber.baseline_name

    @property
    def in_own_units(self) -> Family:
        return Quantile()


class LogOnePlus(LogTarget, frozen=True, tag="log_one_plus"):
    """The score is log(1 + prediction). Only a model that is imported from scikit-learn has this family."""

    link = Link(
        "log1p",
        np.log1p,
        np.expm1,
        lambda scores: [exp(scores[0]) - 1],
        "log(1 + {target})",
        "1 + {target}",
        (-1.0, np.inf),
        can_overflow=True,
    )
    domain = "a number above -1"

    @property
    def in_own_units(self) -> Family:
        return Gaussian()

    def accepts(self, y: Vector) -> Mask:
        return y > -1


LOG_TARGETS = (LogGaussian, LogQuantile, LogHuber, LogOnePlus)
LOGGED: dict[type[Family], type[LogTarget]] = {Gaussian: LogGaussian, Quantile: LogQuantile, Huber: LogHuber}


def logged(family: Family) -> Family:
    """The family of a model whose target's logarithm was fitted with this one."""
    return LOGGED[type(family)].build(asdict(family), 0)
