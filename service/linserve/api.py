"""Training, evaluating and comparing from Python."""

import os
from typing import Any, Unpack

from linserve.cluster import executor_at
from linserve.errors import Invalid, quoted
from linserve.model import Model
from linserve.model.comparison import Comparison
from linserve.model.evaluation import EvaluationResult
from linserve.options import EvaluateOptions, Options, parse_fields, parse_options
from linserve.options.comparing import CompareOptions
from linserve.options.declaration import DEFAULT_STORE, MAX_TERMS
from linserve.options.keywords import CompareKeywords, EvaluateKeywords, TrainKeywords
from linserve.options.r_formula import formula_options
from linserve.options.signatures import lists_options
from linserve.tables import Arrays
from linserve.training import evaluate_model, train_model
from linserve.training.like.options import Like
from linserve.training.progress import Reporter

# What statsmodels and scikit-learn call some of the options.
OTHER_NAMES = {
    "family": "algorithm",
    "cov_type": "std_errors",
    "groups": "group_by",
    "offset": "exposure",
    "var_power": "power",
    "L1_wt": "l1_ratio",
    "q": "quantile",
    "sample_weight": "weights",
    "fit_intercept": "intercept",
    "random_state": "seed",
}
COLUMN_OPTIONS = ("target", "weights", "exposure", "group_by", "order_by")


@lists_options(Options)
def train(
    formula: Any = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    store: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    max_terms: int = MAX_TERMS,
    progress: Reporter | None = None,
    **keywords: Unpack[TrainKeywords],
) -> Model:
    """Fit a model to a path, a glob, a pandas or polars frame, a list of rows, or `X` and `y`.

    Call it as `train("price ~ area + C(zone)", data)`, or with no formula as `train(data, target="price")`.

    With `store`, the model is also stored there, as `linserve train` would store it. With `cluster`, the address
    of a Dask scheduler, its workers read the files and summarise them. `like` is a version in `store`, such as
    "houses", or a model. With `from_feedback`, its labelled traffic is the data.

    >>> model = train(X=[[1], [2], [4]], y=[3, 5, 9])
    >>> model.predict([[10]]).round(6)
    array([21.])
    """
    data, options = _arguments(formula, data, dict(keywords))
    table = None if options.get("from_feedback") and data is X is y is None else _table(data, X, y)
    if isinstance(options.get("test_data"), tuple) and isinstance(table, Arrays):
        options["test_data"] = Arrays(*options["test_data"])
    like = options["like"] if isinstance(options.get("like"), Model) else None
    parsed = parse_options(options | {"like": like.card.name} if like else options)
    stored = {
        "append extends": parsed.append,
        "like names": parsed.like and not like,
        "from_feedback reads the traffic of": parsed.from_feedback,
        "keep_versions prunes": parsed.keep_versions,
    }
    if store is None and (needs := next(filter(stored.get, stored), None)):
        raise Invalid(f"{needs} a stored model. Give store, as in store='models/store'.", "missing_option")
    with executor_at(cluster) as executor:
        if store is None:
            earlier = Like(like, parsed) if like else None
            parsed = earlier.options if earlier else parsed
            return train_model(table, parsed, like=earlier, progress=progress, max_terms=max_terms, executor=executor)
        from linserve.publishing import publish
        from linserve.store import Store

        registry = Store(store)
        card = publish(registry, table, parsed, like=like, progress=progress, max_terms=max_terms, executor=executor)
        return registry.load(card.reference)


class Evaluated(dict[str, Any]):
    """Metrics by name, with the `intervals`, `baseline` and `by_class` that a card has beside its test metrics."""

    def __init__(self, evaluation: EvaluationResult) -> None:
        super().__init__(evaluation.metrics)
        self.intervals, self.baseline, self.notes = evaluation.intervals, evaluation.baseline, evaluation.notes
        self.by_class = evaluation.by_class


@lists_options(EvaluateOptions)
def evaluate(
    model: Model, data: Any = None, *, X: Any = None, y: Any = None, **options: Unpack[EvaluateKeywords]
) -> Evaluated:
    """The model's metrics on labelled data, in any form that `train` takes.

    `options` are the reading options and, for a classifier, `positive` and `threshold`.
    """
    return Evaluated(evaluate_model(model, _table(data, X, y), parse_fields(EvaluateOptions, options)))


@lists_options(CompareOptions)
def compare(
    a: str | Model,
    b: str | Model,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    store: str | os.PathLike[str] = DEFAULT_STORE,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Two models, or versions in `store`, on the same labelled rows: a table, or else the labelled traffic of `a`.

    >>> result = linserve.compare("houses", "houses@4")
    >>> result.metric, result.difference, result.low, result.high, result.better
    """
    from linserve.feedback.comparing import compare_versions
    from linserve.store import Store

    table = None if data is X is y is None else _table(data, X, y)
    return compare_versions(Store(store), a, b, table, parse_fields(CompareOptions, options))


def _arguments(formula: Any, data: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The data and the options, with those that a formula stands for. A lone first argument is the data."""
    for name, value in options.items():
        if name in OTHER_NAMES:
            raise Invalid(f"There is no option {quoted(name)}. Use {OTHER_NAMES[name]}.", "unknown_option")
        if name in COLUMN_OPTIONS and getattr(value, "ndim", 0) > 0:
            raise Invalid(f"{name} takes the name of a column, so put its values in the data.", "invalid_option")
    if formula is None:
        return data, options
    if data is None:
        return formula, options
    if not isinstance(formula, str):
        raise Invalid("Give a formula and then the data, or the data and target=, or X= and y=.", "invalid_option")
    implied = formula_options(formula)
    for name in implied:
        if options.get(name) is not None:
            raise Invalid(f"The formula already sets {name}. Leave one of them out.", "invalid_option")
    return data, options | implied


def _table(data: Any, X: Any, y: Any) -> Any:
    if data is not None and X is None and y is None:
        return data
    if data is None and X is not None and y is not None:
        return Arrays(X, y)
    raise Invalid("Give either data, or both X and y.", "missing_data")
