"""The last step of a scikit-learn model: which kinds are linear or generalised linear, and their weights."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model, multiclass, svm

from linserve.arrays import Matrix, Vector
from linserve.errors import quoted
from linserve.families import Family, Gaussian, family_of
from linserve.interop.sklearn_import.tracing import unsupported
from linserve.model.card import Label
from linserve.options import AlgorithmName

KINDS: dict[AlgorithmName, str] = {
    "linear": "LinearRegression HuberRegressor QuantileRegressor TheilSenRegressor Lars LarsCV SGDRegressor "
    "OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV",
    "ridge": "Ridge RidgeCV BayesianRidge ARDRegression LinearSVR",
    "lasso": "Lasso LassoCV LassoLars LassoLarsCV LassoLarsIC",
    "elastic_net": "ElasticNet ElasticNetCV",
    "logistic": "LogisticRegression LogisticRegressionCV SGDClassifier",
    "poisson": "PoissonRegressor",
    "gamma": "GammaRegressor",
    "tweedie": "TweedieRegressor",
}
ALGORITHMS: dict[str, AlgorithmName] = {name: algorithm for algorithm, names in KINDS.items() for name in names.split()}
SGD_PENALTIES: dict[str | None, AlgorithmName] = {"l2": "ridge", "l1": "lasso", "elasticnet": "elastic_net"}
ONE_VS_REST = (
    "It fits each class against the rest, and those probabilities are not the softmax that linserve serves. "
    "Fit a multinomial LogisticRegression instead."
)


class LinearHead(NamedTuple):
    """A fitted estimator's linear part. `weights` is (columns, outputs) and `intercept` is (outputs,)."""

    algorithm: AlgorithmName
    weights: Matrix
    intercept: Vector
    classes: list[Label] | None
    family: Family = Gaussian()


def check_kind(estimator: Any) -> None:
    if isinstance(estimator, multiclass.OneVsRestClassifier):
        raise unsupported(estimator, ONE_VS_REST)
    name = type(estimator).__name__
    if name not in ALGORITHMS or type(estimator) is not getattr(linear_model, name, getattr(svm, name, None)):
        raise unsupported(estimator, f"A model must end in one of scikit-learn's {', '.join(ALGORITHMS)}.")


def read_head(estimator: Any) -> LinearHead:
    coef = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    weights = np.array(coef, np.float64, ndmin=2).T
    intercept = np.zeros(weights.shape[1]) + estimator.intercept_
    if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
        raise unsupported(estimator, "Some of its coefficients are not finite, so its fit failed. Fit it again.")
    algorithm = ALGORITHMS[type(estimator).__name__]
    if algorithm == "logistic":
        _check_softmax(estimator)
        return LinearHead(algorithm, weights, intercept, labels_of(estimator.classes_))
    if weights.shape[1] > 1:
        raise unsupported(estimator, f"It predicts {weights.shape[1]} targets. Fit and import one model per target.")
    if algorithm == "tweedie" and not _has_log_link(estimator):
        algorithm = "ridge" if estimator.alpha else "linear"
    algorithm = SGD_PENALTIES.get(getattr(estimator, "penalty", None), algorithm)
    power = {"power": float(estimator.power)} if algorithm == "tweedie" else {}
    return LinearHead(algorithm, weights, intercept, None, family_of(algorithm).build(power, 0))


def _has_log_link(tweedie: Any) -> bool:
    return bool(tweedie.link == "log" or (tweedie.link == "auto" and tweedie.power > 0))


def labels_of(classes: Any) -> list[Label]:
    """Classes as a card holds them: booleans, numbers and text keep their type, and anything else becomes text."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    return [label if isinstance(label, Label) else str(label) for label in labels]


def _check_softmax(classifier: Any) -> None:
    if getattr(classifier, "loss", "log_loss") not in ("log_loss", "log"):
        reason = f"With loss={quoted(classifier.loss)} it is not logistic. Fit it with loss='log_loss'."
        raise unsupported(classifier, reason)
    # Older releases acted on multi_class and liblinear. The installed one loads such a model but ignores both,
    # so comparing predictions would not reveal the difference.
    scheme = getattr(classifier, "multi_class", None)
    if len(classifier.classes_) == 2:
        if scheme == "multinomial":
            raise unsupported(classifier, "It is multinomial with two classes. Fit it again without multi_class.")
    elif scheme == "ovr" or hasattr(classifier, "loss") or classifier.solver == "liblinear":
        raise unsupported(classifier, ONE_VS_REST)
