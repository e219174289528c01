"""How a model's test rows were chosen and its standard errors estimated, as the card records and says them."""

from typing import Literal

from linserve.errors import quoted
from linserve.subscriptable import Subscriptable

Scheme = Literal["random", "grouped", "time_ordered", "grouped_time_ordered", "test_data"]

TEST_ROWS: dict[Scheme, str] = {
    "random": "taken at random",
    "grouped": "whole groups of {group_by}, taken at random",
    "time_ordered": "the latest by {order_by}{since}",
    "grouped_time_ordered": "the latest by {order_by}{since}, in groups of {group_by} that the fit did not see",
    "test_data": "a separate table",
}
ESTIMATORS = {
    "hc1": "robust to heteroskedasticity (HC1)",
    "jackknife": "from the jackknife",
    "kernel": "from Powell's kernel sandwich",
    "posterior": "Bayesian, and take the rows to be independent",
    "hc3": "robust to heteroskedasticity (HC3)",
}


class Holdout(Subscriptable, frozen=True):
    """`since` is the value of `order_by` at which the test rows begin: a number, or a date in ISO form."""

    scheme: Scheme
    group_by: str | None = None
    order_by: str | None = None
    since: float | str | None = None

    @property
    def is_shifted(self) -> bool:
        """Whether the test rows were made to differ from the fitted ones, by their time or their group."""
        return self.scheme not in ("random", "test_data")

    @property
    def words(self) -> str:
        """A phrase that follows "The test rows are"."""
        start = f"{self.since:.15g}" if isinstance(self.since, float) else self.since
        names = {"group_by": quoted(self.group_by), "order_by": quoted(self.order_by)}
        return TEST_ROWS[self.scheme].format(**names, since=f", from {start} on" if start else "")


class StdErrors(Subscriptable, frozen=True):
    """`kind` is a value of the option `std_errors`, or the name of an algorithm's own estimator.

    `degrees_of_freedom` are those of the t tests, and None for z tests.
    """

    kind: str
    degrees_of_freedom: float | None = None
    group_by: str | None = None
    clusters: int | None = None

    @property
    def words(self) -> str:
        """A phrase that follows "The standard errors are"."""
        if self.clusters is None:
            return ESTIMATORS.get(self.kind, self.kind)
        return f"clustered by {quoted(self.group_by)}, which has {self.clusters:,} groups"
