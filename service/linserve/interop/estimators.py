"""linserve's training as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid
from linserve.interop.sklearn_import.heads import labels_of
from linserve.model import Model
from linserve.model.card import INTERCEPT
from linserve.model.prediction import PLAIN, Prediction
from linserve.model.reading.values import Unknown
from linserve.options import parse_options
from linserve.tables import Arrays
from linserve.tables.arrays import input_names
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training import train_model
from linserve.training.describe.class_notes import MISSED_CLASS_NOTES, missed_class_notes
from linserve.training.design.target import Target
from linserve.training.plan.positive_class import positive_label
from linserve.training.problem import Underdetermined


# A dataclass writes the constructor that scikit-learn asks for: one that only stores its arguments.
@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    alpha: float | str | None = None
    l1_ratio: float | None = None
    folds: int | None = None
    intercept: float | str = "fit"
    scale: str = "standard"
    features: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    missing: str = "impute"
    unknown: Unknown = "error"
    seed: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, NDArray[Any], Vector | None]:
        X = self._table(X, reset=True)
        if y is None:
            raise Invalid(f"{type(self).__name__} requires y to be passed, but the target y is None.", "missing_data")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        weights = None
        if sample_weight is not None:
            weights = column_or_1d(check_array(sample_weight, ensure_2d=False, input_name="sample_weight"))
            if not weights.any():
                raise Invalid("Every sample_weight is zero. Give some rows a positive weight.", "no_rows")
        check_consistent_length(X, y, weights)
        return X, y, weights

    def _table(self, X: Any, reset: bool) -> Any:
        """A frame with names stays one, so that its columns keep their types. Anything else becomes an array."""
        has_names = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        if has_names and (reset or hasattr(self, "feature_names_in_")):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        has_text = bool(self.categorical) if reset else not self.model_.reader.numeric
        dtype = (None if hasattr(X, "dtype") else object) if has_text else "numeric"
        return validate_data(
            self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset
        )

    @property
    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", input_names(self.n_features_in_)))

    def _train(self, X: Any, y: NDArray[Any], weights: Vector | None, **overrides: Any) -> Model:
        names = self._names
        target, weighing = _unused("y", names), None if weights is None else _unused("sample_weight", names)
        data: Any = Arrays(X, y)
        if weighing or hasattr(X, "columns"):
            columns = [X[name] for name in names] if hasattr(X, "columns") else X.T
            data = dict(zip(names, columns, strict=True)) | {target: y} | ({weighing: weights} if weighing else {})
        options = {name: value for name, value in self.get_params().items() if name != "unknown"}
        # Named one by one, since the caller chose these columns: none is to be left out as unusable.
        options["features"] = names if self.features is None else self.features
        # The caller measures, as with any estimator, so no rows are held out.
        options |= {"target": target, "weights": weighing, "test_size": 0} | overrides
        return train_model(data, parse_options(options))

    def _train_plainly(self, X: Any, y: NDArray[Any], weights: Vector | None, classify: bool) -> Model:
        """The unpenalised fit if there is one, and else one with scikit-learn's default penalty.

        `train` would cross-validate, but then a weight of two would no longer equal a repeated row.
        """
        plain = {"algorithm": "logistic", "alpha": 0} if classify else {"algorithm": "linear"}
        try:
            model = self._train(X, y, weights, **plain)
            # With fewer rows than terms, least squares can succeed by calling the last terms redundant.
            if classify or model.card.rows.used >= len(model.card.coefficients):
                return model
        except Invalid as fault:
            if not isinstance(fault, Underdetermined) and fault.code != "separation":
                raise
        alpha = 1 / (len(y) if weights is None else weights.sum())
        model = self._train(X, y, weights, algorithm="logistic" if classify else "ridge", alpha=alpha)
        cause = "The classes are separated" if classify else "There are more terms than rows"
        note = Note("penalty_added", f"{cause}, so no unpenalised fit exists. This one has alpha {alpha:.3g}.")
        return model.with_card(notes=[*model.card.notes, note])

    def _keep(self, model: Model) -> tuple[Matrix, Vector]:
        """Sets the attributes that all estimators share, and returns the coefficients and intercepts by output."""
        outputs = len(model.parameters.intercept)
        slopes = [c for c in model.card.coefficients if c.term != INTERCEPT]
        self.model_ = model
        self.alpha_ = model.card.options["alpha"]
        self.terms_ = np.array([c.term for c in slopes[: len(slopes) // outputs]], object)
        intercepts = [c.estimate for c in model.card.coefficients if c.term == INTERCEPT] or [0.0] * outputs
        return np.reshape([c.estimate for c in slopes], (outputs, -1)), np.array(intercepts)

    def _answer(self, X: Any) -> Prediction:
        check_is_fitted(self, "model_")
        X = self._table(X, reset=False)
        if not hasattr(X, "columns"):
            position = {name.strip(): index for index, name in enumerate(self._names)}
            order = [position[name] for name in self.model_.reader.names]
            X = X if order == list(range(X.shape[1])) else X[:, order]
            X = X.astype(np.float64) if X.dtype == bool else X
        return self.model_._answer(X, PLAIN, self.unknown)


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Any of linserve's regressions, chosen by `algorithm`. The parameters are `linserve.train`'s options.

    Here `algorithm="auto"` is least squares, or ridge when `alpha` is set, or the elastic net when `l1_ratio` is.
    With neither, and more terms than rows, it is ridge with `alpha_` = 1 / rows, as `Ridge()` on scaled terms.

    After `fit`, `coef_` has an entry for each of `terms_`, and `model_` is the `Model`, which a `Store` can save.

    >>> Regressor().fit([[1], [2], [4]], [3, 5, 9]).coef_.round(6)
    array([2.])
    """

    algorithm: str = "auto"
    variance_ratio: float | None = None
    power: float | None = None
    quantile: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.algorithm == "logistic":
            raise Invalid("Regressor predicts numbers. For logistic, use linserve.Classifier.", "invalid_option")
        X, y, weights = self._checked(X, y, sample_weight)
        y = y.astype(np.float64, copy=False)
        if self.algorithm != "auto":
            model = self._train(X, y, weights, missing="drop" if self.algorithm == "deming" else self.missing)
        elif self.l1_ratio is not None or self.alpha is not None:
            model = self._train(X, y, weights, algorithm="ridge" if self.l1_ratio is None else "elastic_net")
        else:
            model = self._train_plainly(X, y, weights, classify=False)
        coef, intercept = self._keep(model)
        self.coef_, self.intercept_ = coef[0], float(intercept[0])
        return self

    def predict(self, X: Any) -> Vector:
        return self._answer(X).predictions


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression, with `Regressor`'s parameters and attributes. `coef_` is (1 or classes, terms).

    With `alpha` unset there is no penalty, unless the classes are separated. Then `alpha_` is 1 / rows, which
    is scikit-learn's C=1 on scaled terms.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        # A class whose rows all have no weight is not learned.
        self.classes_ = classes[np.bincount(codes, weights) > 0]
        if len(self.classes_) < 2:
            raise Invalid("y has only one class, and a classifier needs two.", "one_class")
        if self.alpha is None:
            model = self._train_plainly(X, codes, weights, classify=True)
        else:
            model = self._train(X, codes, weights, algorithm="logistic")
        self.coef_, self.intercept_ = self._keep(_labelled(model, labels_of(classes)))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        labels: NDArray[Any] = self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
        return labels

    def predict_proba(self, X: Any) -> Matrix:
        probabilities = self._answer(X).probabilities
        assert probabilities is not None
        return probabilities

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The log-odds of the second of two classes, or a score for each of more."""
        scores = self._answer(X).scores
        return scores.ravel() if scores.shape[1] == 1 else scores


def _unused(name: str, names: Sequence[str]) -> str:
    taken = Names(names)
    while taken.get(name):
        name += "_"
    return name


def _labelled(model: Model, labels: Sequence[Any]) -> Model:
    """A model trained on the classes' indexes, under their own labels."""
    coefficients = [
        replace(c, label=labels[c.label]) if isinstance(c.label, int) else c for c in model.card.coefficients
    ]
    model = model.with_card(classes=[labels[int(code)] for code in model.card.classes or ()], coefficients=coefficients)
    card, target = model.card, Target.of(model.card)
    notes = [note for note in card.notes if note.code not in MISSED_CLASS_NOTES]
    notes += missed_class_notes(target, card.metrics.confusion, "test" if card.metrics.test else "training")
    return model.with_card(notes=notes, options=card.options | {"positive": positive_label(target)})
