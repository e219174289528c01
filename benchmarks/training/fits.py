"""The fits that are compared, and each library's settings for them.

The inputs already have variance 1, so the peers need no scaler, though linserve still scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.problems import Problem

Settings = dict[str, Any]


class Contender(NamedTuple):
    """`fitter` is in programs/fitters.py. `efforts` are tried in order, and the first to reach the answer is timed."""

    fitter: str
    settings: Settings
    efforts: tuple[Settings, ...] = ({},)


class Fit(NamedTuple):
    """Scores must be within `tolerance`, relatively, of those of linserve's fit with the `exact` options."""

    work: str
    problem: Problem
    rows: int
    target: float
    ours: Contender
    peers: dict[str, Contender]
    tolerance: float = 1e-5
    repeats: int = 1
    exact: Settings | None = None
    fewest_rows: int = 0


def ours(efforts: tuple[Settings, ...] = ({},), **options: Any) -> Contender:
    return Contender("linserve", options, efforts)


def sklearn(estimator: str, efforts: tuple[Settings, ...] = ({},), **settings: Any) -> Contender:
    return Contender("sklearn", {"estimator": estimator} | settings, efforts)


def glum(**settings: Any) -> Contender:
    return Contender("glum", settings, _each("gradient_tol", 1e-3, 1e-4, 1e-6, 1e-8))


def _each(setting: str, *values: float) -> tuple[Settings, ...]:
    return tuple({setting: value} for value in values)


TOLERANCES = _each("tol", 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)
EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256)
LBFGS = sklearn("LogisticRegression", TOLERANCES, C=math.inf, max_iter=1000)
LOGISTIC = {
    "scikit-learn lbfgs": LBFGS,
    "scikit-learn newton-cholesky": sklearn("LogisticRegression", TOLERANCES, C=math.inf, solver="newton-cholesky"),
    "glum": glum(family="binomial", alpha=0),
}
# Noise and signal each have a variance near 1 here, so scores this near the best cost about 0.1% more.
SAME_COST = 0.03
STOCHASTIC = {
    f"scikit-learn {name}": sklearn(
        "SGDRegressor", _each("max_iter", *EPOCHS), alpha=0, tol=None, random_state=0, **more
    )
    for name, more in {"SGD": {}, "averaged SGD": {"average": True}}.items()
}
MINI_BATCH = sklearn(
    "MLPRegressor", _each("max_iter", *EPOCHS), hidden_layer_sizes=[], solver="sgd", batch_size=256, random_state=0
)
TALL, WIDE, LEVELS = Problem(50), Problem(5000, relevant=20), Problem(5, levels=(700, 200, 80, 20))


def _cross_validated(algorithm: str, l1_ratio: float, peer: Contender) -> Fit:
    """Each library has folds and alphas of its own, so the chosen fits are only close."""
    search = {"estimator": "GeneralizedLinearRegressorCV", "l1_ratio": l1_ratio, "cv": 5, "n_alphas": 100}
    peers = {"scikit-learn": peer, "glum": Contender("glum", search)}
    work = f"{algorithm.replace('_', ' ').capitalize()} with 100 alphas cross-validated"
    return Fit(work, TALL, 1_000_000, 8, ours(algorithm=algorithm), peers, tolerance=0.03)


def _log_link(family: str) -> Fit:
    solvers = {
        f"scikit-learn {solver}": sklearn(
            f"{family.title()}Regressor", TOLERANCES, alpha=0, solver=solver, max_iter=1000
        )
        for solver in ("newton-cholesky", "lbfgs")
    }
    peers = solvers | {"glum": glum(family=family, link="log", alpha=0)}
    return Fit(family.title(), Problem(50, family=family), 1_000_000, 2, ours(algorithm=family), peers)


def _descent(work: str, batch_size: int, peers: dict[str, Contender]) -> Fit:
    descent = ours(_each("epochs", *EPOCHS), solver="gradient", batch_size=batch_size)
    return Fit(f"{work} to the same cost", Problem(20), 200_000, 1, descent, peers, SAME_COST, 5, exact={})


def _from_table(work: str, form: str, arrays: Fit, repeats: int = 1) -> Fit:
    """The fit `arrays`, from a pandas frame or from a file that the peer reads with pandas."""

    def reading(contender: Contender) -> Contender:
        return contender._replace(settings=contender.settings | {"form": form})

    peers = {"pandas and scikit-learn": reading(arrays.peers["scikit-learn"])}
    return arrays._replace(work=f"{arrays.work} from {work}", ours=reading(arrays.ours), peers=peers, repeats=repeats)


def _lasso(work: str, problem: Problem, rows: int, repeats: int) -> Fit:
    lasso, peer = ours(algorithm="lasso", alpha=0.1, scale="none"), sklearn("Lasso", TOLERANCES, alpha=0.1)
    return Fit(work, problem, rows, 1, lasso, {"scikit-learn": peer}, repeats=repeats)


WIDE_LASSO = _lasso("Wide lasso at one alpha", WIDE, 500, repeats=20)
NARROW = Fit("Least squares", Problem(20), 100_000, 1, ours(), {"scikit-learn": sklearn("LinearRegression")})

FITS = {
    "fit-least-squares": Fit(
        "Least squares with inference",
        TALL,
        1_000_000,
        2,
        ours(),
        {
            "glum": glum(alpha=0, robust=False, inference=True),
            "polars-ols": Contender("polars_ols", {"solve_method": "chol"}),
            "scikit-learn (no inference)": sklearn("LinearRegression"),
            "statsmodels": Contender("statsmodels", {}),
        },
    ),
    "fit-lasso": _cross_validated("lasso", 1, sklearn("LassoCV", cv=5)),
    # Its default, leave-one-out from one decomposition, is far quicker than its search over five folds.
    "fit-ridge": _cross_validated("ridge", 0, sklearn("RidgeCV", alphas=np.geomspace(1e-2, 1e6, 100).tolist())),
    "fit-elastic-net": _cross_validated("elastic_net", 0.5, sklearn("ElasticNetCV", cv=5)),
    "fit-logistic": Fit("Logistic", Problem(50, two_classes=True), 1_000_000, 2, ours(), LOGISTIC),
    "fit-poisson": _log_link("poisson"),
    "fit-gamma": _log_link("gamma"),
    "fit-quantile": Fit(
        "Median regression with inference",
        Problem(20),
        200_000,
        3,
        ours(algorithm="quantile"),
        {"statsmodels": Contender("statsmodels_quantile", {"max_iter": 5000}, _each("p_tol", 1e-5, 1e-6, 1e-7))},
        tolerance=1e-4,
    ),
    "fit-huber": Fit(
        "Huber regression with inference",
        Problem(20),
        200_000,
        3,
        ours(algorithm="huber"),
        {"statsmodels": Contender("statsmodels_huber", {"conv": "coefs"}, TOLERANCES)},
    ),
    "fit-levels-linear": Fit(
        "Least squares with 1,000 levels",
        LEVELS,
        500_000,
        1,
        ours(),
        {"glum": glum(alpha=0), "sparse scikit-learn": sklearn("LinearRegression", TOLERANCES)},
    ),
    "fit-levels-logistic": Fit(
        "Logistic with 1,000 levels",
        LEVELS._replace(two_classes=True),
        500_000,
        1,
        ours(),
        {"glum": LOGISTIC["glum"], "sparse scikit-learn": LBFGS},
        tolerance=1e-4,
    ),
    "fit-wide-lasso": WIDE_LASSO,
    "fit-wide-lasso-cv": Fit(
        "Wide lasso, cross-validated",
        WIDE,
        500,
        1,
        ours(algorithm="lasso"),
        {"scikit-learn": sklearn("LassoCV", cv=5)},
        tolerance=0.25,
    ),
    "fit-wide-lasso-tiny": Fit(
        "Wide lasso at an alpha of 1e-6",
        WIDE,
        500,
        1,
        ours(algorithm="lasso", alpha=1e-6, scale="none"),
        # Lasso's coordinate descent is far slower to reach this objective.
        {"scikit-learn LARS": sklearn("LassoLars", alpha=1e-6, max_iter=10_000, fit_path=False)},
    ),
    "fit-wide-frame": _from_table("a pandas frame", "frame", WIDE_LASSO, repeats=5),
    "fit-wide-csv": _from_table("a CSV file", "csv", WIDE_LASSO),
    "fit-json": _from_table("a JSON file", "json", NARROW),
    "fit-json-lines": _from_table("a JSON Lines file", "jsonl", NARROW),
    "fit-stochastic": _descent("Stochastic descent", 1, STOCHASTIC),
    "fit-mini-batch": _descent("Descent in batches of 256", 256, STOCHASTIC | {"scikit-learn mini-batch": MINI_BATCH}),
    "fit-small-linear": Fit(
        "Least squares", Problem(5), 100, 1, ours(), {"scikit-learn": sklearn("LinearRegression")}, repeats=1000
    ),
    "fit-small-ridge": Fit(
        "Ridge at one alpha",
        Problem(20),
        10_000,
        1,
        ours(algorithm="ridge", alpha=0.1, scale="none"),
        {"scikit-learn": sklearn("Ridge", alpha=0.1 * 10_000)},
        repeats=100,
        # The peer's alpha depends on the count of rows, so a quick run keeps them all.
        fewest_rows=10_000,
    ),
    "fit-small-lasso-one": _lasso("Lasso at one alpha", Problem(5), 100, repeats=500),
    "fit-small-lasso": Fit(
        "Lasso, cross-validated",
        Problem(5),
        100,
        1,
        ours(algorithm="lasso"),
        {"scikit-learn": sklearn("LassoCV", cv=5)},
        tolerance=0.25,
        repeats=10,
    ),
    "fit-small-logistic": Fit(
        "Logistic", Problem(5, two_classes=True), 100, 1, ours(), {"scikit-learn lbfgs": LBFGS}, repeats=500
    ),
}
