"""Small-cell suppression: a report as it may be shown to those who may not read records.

The error of one row gives its outcome away, so figures on fewer than FEWEST_SHOWN rows are withheld.
"""

from collections import defaultdict

from msgspec.structs import replace

from linserve.feedback.report import Performance, Period, VersionPerformance

FEWEST_SHOWN = 5


def suppressed(report: Performance) -> Performance:
    """Further days are withheld where subtracting those shown from a total would leave too few rows.

    The totals are a version's own figures and its recent loss.
    """
    since = {version.version: version.recent.since if version.recent else "" for version in report.versions}
    totals: dict[tuple[int, bool], list[Period]] = defaultdict(list)
    for period in sorted(report.periods, key=lambda period: period.rows):
        totals[period.version, period.day >= since[period.version]].append(period)
    withheld = set()
    for periods in totals.values():
        rows = 0
        for period in periods:
            if period.rows < FEWEST_SHOWN or 0 < rows < FEWEST_SHOWN:
                withheld.add((period.version, period.day))
                rows += period.rows
    shown = [replace(p, metrics={}) if (p.version, p.day) in withheld else p for p in report.periods]
    return replace(report, versions=list(map(suppressed_version, report.versions)), periods=shown)


def suppressed_version(version: VersionPerformance) -> VersionPerformance:
    return version if version.rows >= FEWEST_SHOWN else replace(version, metrics={})
