"""The live error of a model as it is reported, and the copy in the store that saves measuring it again."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from linserve.model.card import Label, timestamp
from linserve.model.metric_names import Metric, with_values
from linserve.options.declaration import about
from linserve.store.traffic import OUTCOMES, RECORDS, REPORTS, SECOND, TrafficFiles, new_token, now

# The recent loss is clearly worse than promised once the lower bound of their ratio passes this.
CLEARLY_WORSE = 1.25
# A report is kept for REST times as long as measuring took, unless that was QUICK seconds and someone asks for it.
QUICK, REST = 2, 10
# Unless someone asks, new records alone are joined only this often, or this soon after an outcome that may be theirs.
RECORDS_EVERY, RECORDS_LATE = 3600 * SECOND, 300 * SECOND


class RecentLoss(msgspec.Struct):
    """The mean loss of a version's latest labelled rows, divided by the loss that its card promised."""

    since: Annotated[str, about("The first day of those rows.")]
    rows: int
    ratio: float
    low: Annotated[float, about("The ratio's lower 99% bound, allowing for chance in both losses.")]
    clearly_worse: bool


class VersionPerformance(msgspec.Struct):
    version: int
    rows: int
    metrics: Annotated[dict[str, Any], about("The metrics of its card, with bias and interval coverage.")]
    promised: Annotated[dict[str, Any], about("The same metrics as the card gives them, without weights.")]
    promised_on: Annotated[Literal["test", "train"], about("The rows on which the card measured them.")]
    recent: Annotated[RecentLoss | None, about("Null with too few rows, or if the card promised no loss.")]
    classes: list[Label] | None = None


class Period(msgspec.Struct):
    """The rows that one version predicted on one day, in UTC."""

    day: str
    version: int
    rows: int
    metrics: Annotated[dict[str, Any], about("Empty for a day with very few rows, unless the caller is an admin.")]


class Performance(msgspec.Struct):
    model: str
    measured: Annotated[str, about("When these figures were worked out.")]
    versions: list[VersionPerformance] = msgspec.field(default_factory=list)
    periods: list[Period] = msgspec.field(default_factory=list)
    outcomes: Annotated[int, about("The ids that have an outcome.")] = 0
    unmatched: Annotated[int, about("Those of them that have no record.")] = 0
    skipped: Annotated[int, about("Records whose outcome their version cannot predict, such as a new class.")] = 0
    trained_on: Annotated[int, about("Labelled rows that are left out because their version was trained on them.")] = 0


def headline_metrics(report: Performance) -> list[Metric]:
    """The few metrics to show for each day. One that no day has, such as r2 on single rows, is left out."""
    found = with_values(*(period.metrics for period in report.periods))
    return [metric for metric, _ in found if metric.headline or metric.name in ("bias", "coverage")]


class Inventory(NamedTuple):
    """Hashes of the names of a model's files, which change whenever its records or outcomes do."""

    records: str
    outcomes: str
    last_outcome: int

    @staticmethod
    def of(files: TrafficFiles) -> "Inventory":
        outcomes = files.files(OUTCOMES)
        # Without outcomes, no record makes a difference.
        records = files.files(RECORDS) if outcomes else []
        digests = [
            xxh3_64_hexdigest(repr((names, files.recording.keep_days)).encode()) for names in (records, outcomes)
        ]
        return Inventory(digests[0], digests[1], outcomes[-1].latest if outcomes else 0)


class StoredReport(msgspec.Struct):
    """`performance` was measured from the time `started`, in so many `seconds`."""

    performance: Performance
    inventory: Inventory
    started: int
    seconds: float

    def is_current(self, inventory: Inventory, is_asked_for: bool) -> bool:
        age = now() - self.started
        if (self.seconds > QUICK or not is_asked_for) and age < REST * self.seconds * SECOND:
            return True
        if age > RECORDS_EVERY:
            # Rows expire before their files do.
            return False
        awaits_records = is_asked_for or self.started < inventory.last_outcome + RECORDS_LATE
        return self.inventory == inventory if awaits_records else self.inventory.outcomes == inventory.outcomes


def usable_report(files: TrafficFiles, is_asked_for: bool = True) -> Performance | None:
    """The stored report, unless it is time to measure again."""
    inventory = Inventory.of(files)
    if not inventory.last_outcome:
        return Performance(files.name, timestamp())
    for file in files.files(REPORTS)[-1:]:
        try:
            stored = msgspec.json.decode(files.get(file) or b"", type=StoredReport)
        except msgspec.DecodeError:
            return None
        if stored.is_current(inventory, is_asked_for):
            return stored.performance
    return None


def store_report(files: TrafficFiles, report: StoredReport) -> None:
    files.create(files.file(REPORTS, report.started, token=new_token()), msgspec.json.encode(report))
    files.delete(files.files(REPORTS)[:-1])
