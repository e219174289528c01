"""Live error: each version's metrics on its labelled traffic, overall and by day. The metrics are its family's."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from linserve.arrays import Vector
from linserve.errors import Invalid, NotFound, Unavailable
from linserve.families.family import Totals
from linserve.feedback.archive import Archive
from linserve.feedback.join import LabelledTraffic
from linserve.feedback.records import LABELLED, TRAINED_ON, inputs_of, scores_of
from linserve.feedback.report import (
    CLEARLY_WORSE,
    Inventory,
    Performance,
    Period,
    RecentLoss,
    StoredReport,
    VersionPerformance,
    store_report,
)
from linserve.feedback.suppression import FEWEST_SHOWN
from linserve.model import Model
from linserve.model.card import timestamp
from linserve.model.hashing import hash_texts
from linserve.model.metric_names import INTERVAL_LEVEL, finite
from linserve.model.prediction import PredictOptions, check_options, predict
from linserve.store import Reference, Unreadable
from linserve.store.traffic import DAY, ERASURES, OUTCOMES, REPORTS, SECOND, now
from linserve.tables import read_cells
from linserve.training.design.target import Target
from linserve.training.validation.metrics import RANKED_SCORES

INTERVALS = PredictOptions(interval=INTERVAL_LEVEL)
# The recent rows are those of a version's last week with outcomes, and of earlier days until there are enough.
RECENT_DAYS, ENOUGH_ROWS, FEWEST_ROWS = 7, 100, 30
# The normal quantile for a one-sided bound at 99%.
Z = 2.326
# A promised loss counts as at least this share of a constant prediction's, so that rounding never looks like decay.
EXACT_FIT = 1e-12
# For the second bound, a row's loss counts as at most this many times the promised.
LOSS_CAP = 100


class ErrorSums(NamedTuple):
    """Sums over some rows of one version and day. `errors` and `covered` are NaN where they do not exist.

    `capped` sums each row's ratio of loss to promised loss, up to LOSS_CAP.
    """

    totals: Totals
    squared_losses: float
    capped: float
    squared_capped: float
    constant_losses: float
    errors: float
    covered: float


def measure(archive: Archive) -> Performance:
    """Join the outcomes to the records, measure them, and leave the report in the store for other processes."""
    files = archive.files
    started, inventory, outcome_files = now(), Inventory.of(files), set(files.files(OUTCOMES))
    report, traffic = Performance(files.name, timestamp()), LabelledTraffic(archive)
    versions: dict[int, VersionMeasurer] = {}
    for block in traffic:
        if (version := block["version"][0]) not in versions:
            versions[version] = VersionMeasurer(archive, version, traffic.rows)
        fresh = versions[version].without_training_rows(block)
        report.trained_on += block.height - fresh.height
        report.skipped += fresh.height - versions[version].add(fresh)
    report.outcomes, report.unmatched = traffic.outcomes, traffic.unmatched
    measured = [versions[version] for version in sorted(versions) if versions[version].days]
    report.versions = [measurer.overall() for measurer in measured]
    report.periods = sorted((p for measurer in measured for p in measurer.periods()), key=lambda period: period.day)
    # Through JSON, so that a figure that is not finite is None, as it is in the stored copy.
    report = msgspec.json.decode(msgspec.json.encode(report), type=Performance)
    # A store that cannot be written can still be measured.
    with suppress(Unavailable):
        store_report(files, StoredReport(report, inventory, started, (now() - started) / SECOND))
        # An erasure replaces outcomes and then deletes the reports, which it may have done before this one came.
        if files.files(ERASURES) and not outcome_files.issubset(files.files(OUTCOMES)):
            files.delete(files.files(REPORTS))
        archive.store.still_records(files)
    return report


class VersionMeasurer:
    """Accumulates one version's metrics, overall and by day."""

    def __init__(self, archive: Archive, version: int, most_rows: int) -> None:
        self._summary = summary = archive.summary(version)
        self._family = summary.family
        self._target = Target(summary.target, summary.family, tuple(summary.classes or ()) or None, summary.target_type)
        self._stride = 1 + most_rows * len(summary.baseline) // RANKED_SCORES
        self._model = _model_with_intervals(archive, version)
        self._learned_ids = None
        with suppress(Unreadable):
            self._learned_ids = archive.store.learned_ids(archive.files.name, version)
        self.days: dict[int, list[ErrorSums]] = defaultdict(list)

    def without_training_rows(self, block: pl.DataFrame) -> pl.DataFrame:
        """Labelled rows that the version was trained on would flatter it. A served id may be a new case, and stays."""
        block = block.filter(pl.col("source") != TRAINED_ON)
        is_labelled = (block["source"] == LABELLED).to_numpy()
        if self._learned_ids is None or not is_labelled.any():
            return block
        return block.filter(~(is_labelled & np.isin(hash_texts(block["id"].to_list()), self._learned_ids)))

    def add(self, block: pl.DataFrame) -> int:
        """Measure the rows whose outcome this version could have predicted, and return how many they are."""
        if not block.height:
            return 0
        y = encoded_outcomes(self._target, block["actual"])
        is_usable = ~np.isnan(y)
        block, y = block.filter(is_usable), y[is_usable]
        if not block.height:
            return 0
        scores, covered = scores_of(block), self._covered(block, y)
        days = block["time"].to_physical().to_numpy() // DAY
        order = days.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(days[order])) + 1):
            self.days[int(days[rows[0]])].append(self._sums(scores[rows], y[rows], covered[rows]))
        return block.height

    def overall(self) -> VersionPerformance:
        summary, sums = self._summary, [each for day in self.days.values() for each in day]
        metrics = self._metrics(sums)
        promised = {name: value for name, value in summary.promised.items() if name in metrics}
        promised |= {"coverage": INTERVAL_LEVEL} if "coverage" in metrics else {}
        return VersionPerformance(
            summary.version, _rows(sums), metrics, promised, summary.promised_on, self._recent(), summary.classes
        )

    def periods(self) -> Iterator[Period]:
        for day, sums in self.days.items():
            figures = {name: value for name, value in self._metrics(sums).items() if not isinstance(value, list)}
            yield Period(_date(day), self._summary.version, _rows(sums), figures)

    @np.errstate(over="ignore", invalid="ignore")
    def _sums(self, scores: Any, y: Vector, covered: Vector) -> ErrorSums:
        family, baseline = self._family, np.broadcast_to(self._summary.baseline, scores.shape)
        errors = family.mean(scores) - family.observed(y)
        losses, promised = family.loss(scores, y), finite(self._summary.promised.get("cost"))
        capped = np.fmin(losses / promised, LOSS_CAP) if promised else np.zeros(len(y))
        return ErrorSums(
            family.totals(scores, y, np.ones(len(y)), baseline, self._stride),
            float(np.square(losses).sum()),
            float(capped.sum()),
            float(np.square(capped).sum()),
            float(family.loss(baseline, y).sum()),
            # The errors of several outputs, such as the probabilities of three classes, have no common sign.
            float(errors.sum()) if errors.shape[1] == 1 else math.nan,
            float(covered.sum()),
        )

    def _covered(self, block: pl.DataFrame, y: Vector) -> Vector:
        """1 for each outcome that lies in its row's prediction interval, whether or not the caller asked for one."""
        if self._model is not None:
            with suppress(Invalid):
                cells, _ = read_cells(inputs_of(block), self._model.card.inputs, unknown="average")
                intervals = predict(self._model, cells, INTERVALS).intervals
                assert intervals is not None
                return ((intervals[:, 0] <= y) & (y <= intervals[:, 1])).astype(float)
        return np.full(len(y), np.nan)

    @np.errstate(over="ignore", invalid="ignore")
    def _metrics(self, sums: Sequence[ErrorSums]) -> dict[str, Any]:
        metrics = self._family.test_metrics([each.totals for each in sums], self._summary.centred)
        extra = {"bias": sum(each.errors for each in sums), "coverage": sum(each.covered for each in sums)}
        return metrics | {name: total / _rows(sums) for name, total in extra.items() if not math.isnan(total)}

    def _recent(self) -> RecentLoss | None:
        """One wild outcome widens the bound until it hides any decay, so the capped losses give a second bound."""
        sums: list[ErrorSums] = []
        days = sorted(self.days, reverse=True)
        total = sum(map(_rows, self.days.values()))
        for day in days:
            # A few rows left over could be worked out from this loss and the total.
            if day <= days[0] - RECENT_DAYS and ENOUGH_ROWS <= _rows(sums) <= total - FEWEST_SHOWN:
                break
            sums, first = sums + self.days[day], day
        rows, promised = _rows(sums), finite(self._summary.promised.get("cost"))
        if rows < FEWEST_ROWS or promised is None or not self._summary.promised_rows:
            return None
        loss = sum(each.totals.loss for each in sums) / rows
        floor = EXACT_FIT * sum(each.constant_losses for each in sums) / rows
        if not (promised := max(promised, floor)):
            return None
        if math.isfinite(ratio := loss / promised):
            low = ratio * self._margin(loss, sum(each.squared_losses for each in sums) / rows, rows)
        else:
            ratio = low = sys.float_info.max
        capped = sum(each.capped for each in sums) / rows
        capped *= self._margin(capped, sum(each.squared_capped for each in sums) / rows, rows)
        # The capped losses know nothing of the floor, so their bound may pass the ratio of an exact fit.
        low = max(low, min(capped, ratio))
        return RecentLoss(_date(first), rows, ratio, low, low > CLEARLY_WORSE)

    def _margin(self, mean: float, mean_square: float, rows: int) -> float:
        """A ratio's lower bound, as a share of it, from the moments of the live losses.

        It treats the ratio's logarithm as normal, and the card's losses as varying like the live ones.
        """
        # Losses are never negative, so their squared coefficient of variation is under the count of rows.
        variation = min(max(mean_square / mean / mean - 1, 0), rows) if mean else 0
        return math.exp(-Z * math.sqrt(variation * (1 / rows + 1 / self._summary.promised_rows)))


def encoded_outcomes(target: Target, actual: pl.Series) -> Vector:
    """Outcomes as a family's `y`, with NaN for one that it cannot predict."""
    column = msgspec.structs.replace(target.input, name="actual", imputed=True)
    values = actual.cast(pl.Float64, strict=False) if column.type == "number" else actual
    try:
        cells = read_cells(values.to_frame(), [column], unknown="average")[0][:, 0]
    except Invalid:
        return np.full(len(actual), np.nan)
    y, is_known = target.codes(cells)
    return y if is_known is None else np.where(is_known, y, np.nan)


def _model_with_intervals(archive: Archive, version: int) -> Model | None:
    with suppress(NotFound, Unreadable, Invalid):
        model = archive.store.load(Reference(archive.files.name, version), training_data=False)
        check_options(model, INTERVALS)
        return model
    return None


def _rows(sums: Sequence[ErrorSums]) -> int:
    return sum(each.totals.rows for each in sums)


def _date(day: int) -> str:
    return str(np.datetime64(day, "D"))
