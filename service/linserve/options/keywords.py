"""The options as typed keyword arguments, which editors complete and type checkers check.

`python -m tests.test_typed_options` writes this file from the declarations.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from linserve.model import Model


class ReadingKeywords(TypedDict, total=False):
    missing_values: str | float | Iterable[str | float] | None
    """Further markers of a missing cell, such as -200, or wind=-200 for one column. Default: none."""
    separator: str | None
    """The character between cells, or 'tab'. Default: found from the file."""
    decimal: Literal[",", "."] | None
    """The decimal mark. Default: found from the file."""
    encoding: str | None
    """The text encoding, such as cp1252 or gbk. Default: found from the file."""
    sheet: str | int | None
    """The worksheet, by name or by number from 1. Default: found from the file."""
    header: int | Literal["none"] | None
    """The row of column names, counted from 1; or none, for column_1, column_2 and so on. Default: found from the
    file."""
    totals: Literal["keep", "skip"] | None
    """Whether rows of totals are skipped, or kept as data. Default: skip; when predicting, as in training."""
    date_format: str | None
    """How dates are written, such as %d/%m/%Y. Default: found from the file."""
    time_format: str | Iterable[str] | None
    """Whether 03:45 is hh:mm or mm:ss, or lap=mm:ss for one column. Default: hh:mm where the file shows it."""
    century_start: int | None
    """The earliest year that two digits may mean, such as 1930. Default: found from the file."""
    percent: Literal["fraction", "points"] | None
    """Whether 25% is read as 25 (points) or as 0.25 (fraction). Default: points."""


class TrainKeywords(ReadingKeywords, total=False):
    name: str | None
    """The model's name: up to 64 lower-case letters, digits, _ and -. Default: default."""
    target: str | None
    """The column to predict, or log(column) to fit its logarithm. Default: required."""
    features: str | Iterable[str] | None
    """Terms: a column, x^2, log(x), curve(x), year(d), month(d), weekday(d), hour(d), season(d), a:b (the product), a*b
    (a, b and a:b) or . (every usable column). Default: every usable column."""
    exclude: str | Iterable[str] | None
    """Columns to leave out. Default: none."""
    categorical: str | Iterable[str] | None
    """Columns to treat as categories, exactly as typed. Default: none."""
    curves: bool | None
    """Choose the model's shape from the data: a curve for each number, and the pairs that interact. Default: false."""
    pairs: int | Literal["auto"] | None
    """With curves: the most interactions to add; 0 gives a purely additive model. Default: auto."""
    increasing: str | Iterable[str] | None
    """With curves: inputs whose effect may only rise. Default: none."""
    decreasing: str | Iterable[str] | None
    """With curves: inputs whose effect may only fall. Default: none."""
    algorithm: (
        Literal[
            "auto",
            "deming",
            "elastic_net",
            "gamma",
            "huber",
            "lasso",
            "linear",
            "logistic",
            "negative_binomial",
            "poisson",
            "quantile",
            "ridge",
            "tweedie",
        ]
        | None
    )
    """The kind of model. auto is logistic for a boolean, 0/1 or text target, otherwise linear. Default: auto."""
    alpha: float | Literal["auto"] | None
    """Penalty strength; auto picks it by cross-validation. Default: auto for ridge, lasso and elastic net; otherwise
    none."""
    l1_ratio: float | None
    """The share of the penalty that is L1. Default: 0.5 for elastic net, otherwise 0."""
    folds: int | None
    """Cross-validation folds. Default: 5."""
    intercept: float | Literal["fit"] | None
    """fit, or a number at which to fix the intercept (0 for none). Default: fit."""
    scale: Literal["minmax", "none", "standard"] | None
    """How terms are scaled for penalties and descent. Default: standard."""
    solver: Literal["exact", "gradient"] | None
    """Solve exactly, or by gradient descent. Default: exact."""
    learning_rate: float | None
    """The step size of descent, on scaled terms. Default: from the data."""
    epochs: int | None
    """Run exactly this many passes of descent. Default: until converged."""
    batch_size: int | None
    """Rows per step of descent; 1 is stochastic descent. Default: all rows."""
    shuffle: bool | None
    """Shuffle the rows before each epoch of descent. Default: true."""
    initial: float | Iterable[float] | None
    """Where descent starts, on scaled terms, intercept first when fitted. Default: zeros."""
    log_every: int | None
    """Epochs between entries of loss_history. Default: about 100 entries."""
    variance_ratio: float | None
    """Deming: Var(error in x) / Var(error in y). Default: 1."""
    power: float | None
    """Tweedie: the power of the mean to which the variance is proportional. Default: 1.5."""
    quantile: float | None
    """Quantile regression: the share of targets that should lie below the prediction. Default: 0.5."""
    weights: str | None
    """A column of row weights, as in R's lm. Default: none."""
    exposure: str | None
    """With a log link: a column to which the target is proportional, such as years insured. Default: none."""
    positive: str | float | bool | None
    """The class that precision, recall and threshold refer to. Default: the rare one of two."""
    threshold: float | None
    """With two classes, the probability above which positive is predicted. Default: 0.5."""
    missing: Literal["auto", "drop", "impute"] | None
    """What to do with incomplete rows. auto imputes if they are many or differ in the target, else drops. Default:
    auto."""
    test_size: float | None
    """The share of rows held out to measure the model. Default: 0.2; 0 under 50 rows."""
    test_data: Any
    """A separate table to measure the model on. Default: none."""
    group_by: str | None
    """A column whose rows belong together. Test rows and folds take whole groups. Default: none."""
    order_by: str | None
    """A date or number. The latest rows are the test rows, and folds only look forward. none turns that off. Default: a
    date input by which the table is sorted."""
    std_errors: Literal["classical", "clustered", "hc1", "hc3"] | None
    """The kind of standard errors. hc1 and hc3 allow for unequal variances, and clustered for groups too. Default:
    clustered with group_by, otherwise classical."""
    confidence: float | None
    """The level of coefficient intervals. Default: 0.95."""
    seed: int | None
    """The same data, options and seed give the same model. Default: 0."""
    promote: Literal["always", "auto", "never"] | None
    """Whether the new version goes live. auto holds back one that looks unsafe. Default: auto."""
    append: bool | None
    """Add these rows to what the live version has learned. Default: false."""
    like: "str | Model | None"
    """A stored version, such as houses or houses@3, whose name, inputs and given options apply again. Default: none."""
    reset: str | Iterable[str] | None
    """With like: options to put back to their defaults, such as weights. Default: none."""
    from_feedback: bool | None
    """With like: train on that model's labelled traffic, in place of a table. Default: false."""
    feedback_days: float | None
    """With from_feedback: only the traffic of the last so many days. Default: all."""
    keep_versions: int | None
    """Then delete all but the newest so many versions, those with an alias, the canary and the rollback target.
    Default: all."""


class EvaluateKeywords(ReadingKeywords, total=False):
    positive: str | float | bool | None
    """The class that precision, recall and threshold refer to. Default: the model's."""
    threshold: float | None
    """With two classes, measure at this threshold, as a prediction would apply it. Default: the model's."""


class CompareKeywords(ReadingKeywords, total=False):
    metric: str | None
    """The metric that decides, such as mae or auc. Default: rmse, log_loss or pinball."""
    days: float | None
    """On labelled traffic: only that of the last so many days. Default: all."""
    trained_rows: Literal["keep", "skip"] | None
    """Whether to skip or keep rows that a version was trained on. Keeping them understates its error. Default: skip."""
