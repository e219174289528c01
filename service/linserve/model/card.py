"""The model card: what a model is, how good it is and where it came from."""

# ruff: noqa: RUF012 (msgspec copies an empty default for each instance)

import time
from functools import lru_cache
from typing import Any, Literal

import msgspec

from linserve.families import AnyFamily, Gaussian, classifier_of
from linserve.model.methods_used import Holdout, StdErrors
from linserve.options import AlgorithmName
from linserve.plain_text import printable
from linserve.subscriptable import Subscriptable
from linserve.terms.inputs import Input
from linserve.terms.notes import Note

INTERCEPT = "(intercept)"

Label = bool | int | float | str
Shape = Literal["flat", "straight", "rising", "falling", "other"]


def timestamp() -> str:
    """The time now, as cards and the store's log give it."""
    return _spelled_time(int(time.time()))


@lru_cache(maxsize=1)
def _spelled_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Coefficient(Subscriptable, frozen=True, gc=False):
    """One term's estimate in the data's own units. A statistic that does not exist is None."""

    term: str
    estimate: float
    std_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    low: float | None = None
    high: float | None = None
    label: Label | msgspec.UnsetType = msgspec.field(name="class", default=msgspec.UNSET)


class Effect(Subscriptable, frozen=True, gc=False):
    """One term of a model with curves, in place of its many coefficients. `term` names one of the parameters' terms.

    `importance` is the standard deviation of what the term adds to the training rows' scores, and `degrees_of_freedom`
    its effective count of parameters. A `flat` effect cannot be told from none. A category or pair that is not flat is
    `other`.
    """

    term: str
    inputs: list[str]
    importance: float
    degrees_of_freedom: float
    shape: Shape


class RowCounts(Subscriptable, frozen=True):
    """`used` rows fitted the stored model; `test` rows measured a fit that never saw them."""

    read: int
    used: int
    test: int


class Metrics(Subscriptable, frozen=True, omit_defaults=True):
    """`intervals` has a 95% confidence interval for each test metric, as its low and high end.

    `by_class` has a classifier's test `precision` and `recall` for each class and, with two classes, its `thresholds`.

    `baseline` has the test metrics of the best constant prediction, such as the mean of the other rows. `constant` has
    the scores of that prediction for all the training rows. `large_errors` are those that one training row in 100, 300,
    1,000 and 3,000 reaches, which widen the intervals of an evaluation.
    """

    train: dict[str, Any]
    # A default from a factory is written out, so a model with no test rows has a null here.
    test: dict[str, Any] | None = msgspec.field(default_factory=lambda: None)
    intervals: dict[str, list[float]] | None = None
    baseline: dict[str, float] | None = None
    by_class: dict[str, list[Any]] | None = None
    constant: list[float] | None = None
    large_errors: list[float] | None = None
    train_confusion: list[list[int | float]] | None = None

    @property
    def confusion(self) -> list[list[float]] | None:
        """A classifier's counts by actual and predicted class, on the test rows if there are any."""
        return self.test.get("confusion") if self.test else self.train_confusion


class Epoch(Subscriptable, frozen=True, omit_defaults=True):
    """An entry of the loss history. `estimates` follow the card's coefficients."""

    epoch: int
    cost: float
    estimates: list[float] | None = None


class Validation(Subscriptable, frozen=True):
    """Cross-validation: the mean cost on unseen folds at each alpha, and the coefficient path.

    `path` maps a term to its estimate at each alpha, for the terms with the largest effects.
    """

    alphas: list[float]
    cost: list[float]
    cost_std_error: list[float]
    path: dict[str, list[float]]


class Provenance(Subscriptable, frozen=True):
    """`tables` counts the first table and those appended since. `fingerprints` lists the first and the latest."""

    fingerprints: list[str]
    linserve_version: str
    seconds: float
    tables: int = 0

    def __post_init__(self) -> None:
        # Release 0.2.0 listed every table, and kept no count.
        msgspec.structs.force_setattr(self, "tables", self.tables or len(self.fingerprints))


class Card(Subscriptable, frozen=True, kw_only=True):
    """`version` is None, and `live` false, until the model is stored.

    `target_type` is set when a regression counts a date or a boolean as a number. `options` are as resolved for the
    training table, and `given_options` are what `like` applies again: None if the model was imported, or trained by
    release 0.2.0 or earlier. A model with curves has `effects`, the most important first, and `coefficients` only for
    its intercept and unpenalised terms. `std_errors` says which the coefficients have, and `holdout` how the rows
    behind `metrics.test` were chosen. Release 0.2.0 recorded neither.
    """

    name: str
    version: int | None = None
    live: bool = False
    created: str
    algorithm: AlgorithmName
    family: AnyFamily = Gaussian()
    target: str
    target_type: Literal["date", "boolean"] | None = None
    classes: list[Label] | None = None
    inputs: tuple[Input, ...]
    coefficients: list[Coefficient]
    effects: list[Effect] = []
    # What stands in for a gap in each imputed number or date, a date as days since 1970.
    imputed_means: dict[str, float] = {}
    std_errors: StdErrors | None = None
    converged: bool = True
    rows: RowCounts
    metrics: Metrics
    holdout: Holdout | None = None
    options: dict[str, Any]
    given_options: dict[str, Any] | None = None
    loss_history: list[Epoch] = []
    validation: Validation | None = None
    notes: list[Note] = []
    provenance: Provenance

    def __post_init__(self) -> None:
        # The cards of format 1 name no family.
        if self.classes and not self.family.has_classes:
            msgspec.structs.force_setattr(self, "family", classifier_of(len(self.classes)))

    @property
    def reference(self) -> str:
        """Such as houses@3, or the name alone until the model is stored."""
        return self.name if self.version is None else f"{self.name}@{self.version}"

    @property
    def confidence(self) -> float:
        """The level of the coefficients' intervals."""
        return self.options.get("confidence") or 0.95

    @property
    def outline(self) -> str:
        """The model in a few words, however many inputs it has."""
        shown = [column.name for column in self.inputs[:5]]
        rest = f" and {len(self.inputs) - len(shown)} more" if len(self.inputs) > len(shown) else ""
        return printable(f"{self.reference}: {self.algorithm}, {self.target} from {', '.join(shown)}{rest}")

    def __repr__(self) -> str:
        return f"<Card {self.outline}; {self.rows.used:,} rows. to_dict() gives every field>"

    def to_dict(self) -> dict[str, Any]:
        """The card as JSON holds it: lists for tuples, and None for any figure that is not finite."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])
