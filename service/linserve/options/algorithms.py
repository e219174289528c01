"""The values of the option `algorithm`, one row each. A new family needs only its module and a row here.

Rows name their families and methods, and import neither, so that options are read before numpy starts its threads.
"""

from typing import Literal, NamedTuple

PENALTY = ("alpha", "folds")
INFERENCE = ("confidence", "std_errors")
GLM = (*PENALTY, "l1_ratio", *INFERENCE)
LOG_LINK = (*GLM, "exposure")


class Algorithm(NamedTuple):
    """One value of the option `algorithm`.

    `families` are classes in `linserve.families`, of which the first builds the one that suits the target.

    `method` is one of `training.methods`. `options` are those that apply beyond every model's, and `alpha` and
    `l1_ratio` are their defaults. `can_descend` says whether solver=gradient can fit it. One that `compares_methods`
    relates two measurements of the same thing, so it takes one numeric feature, fits its intercept and imputes nothing.
    """

    name: str
    title: str
    families: tuple[str, ...]
    method: str = "glm"
    options: tuple[str, ...] = GLM
    alpha: Literal["auto"] | None = None
    l1_ratio: float = 0.0
    can_descend: bool = False
    compares_methods: bool = False

    @property
    def has_curves(self) -> bool:
        """Whether it maximises a likelihood, from which each curve's smoothness can be chosen."""
        return self.method in ("least_squares", "glm")


_GAUSSIAN = ("gaussian:Gaussian",)
_LOGISTIC = ("binomial:Binomial", "multinomial:Multinomial", "proportion:Proportion")
_NEGATIVE_BINOMIAL = ("negative_binomial:NegativeBinomial",)
_ROWS = (
    Algorithm("linear", "Linear regression", _GAUSSIAN, "least_squares", INFERENCE, can_descend=True),
    Algorithm("ridge", "Ridge regression", _GAUSSIAN, "penalised", PENALTY, "auto", 0.0, True),
    Algorithm("lasso", "Lasso", _GAUSSIAN, "penalised", PENALTY, "auto", 1.0, True),
    Algorithm("elastic_net", "Elastic net", _GAUSSIAN, "penalised", (*PENALTY, "l1_ratio"), "auto", 0.5, True),
    Algorithm(
        "deming", "Deming regression", _GAUSSIAN, "deming", ("variance_ratio", "confidence"), compares_methods=True
    ),
    Algorithm("logistic", "Logistic regression", _LOGISTIC, options=(*GLM, "positive", "threshold"), can_descend=True),
    Algorithm("poisson", "Poisson regression", ("poisson:Poisson",), options=LOG_LINK),
    Algorithm("negative_binomial", "Negative binomial regression", _NEGATIVE_BINOMIAL, options=LOG_LINK),
    Algorithm("gamma", "Gamma regression", ("gamma:Gamma",), options=LOG_LINK),
    Algorithm("tweedie", "Tweedie regression", ("tweedie:Tweedie",), options=(*LOG_LINK, "power")),
    Algorithm("quantile", "Quantile regression", ("quantile:Quantile",), "quantile", ("quantile", "confidence")),
    Algorithm("huber", "Huber regression", ("huber:Huber",), "huber", ("confidence",)),
)
ALGORITHMS = {algorithm.name: algorithm for algorithm in _ROWS}
