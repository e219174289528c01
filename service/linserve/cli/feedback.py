"""The commands that record predictions, take their outcomes and show the live error."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from linserve.cli.display import figure, print_notes, print_table
from linserve.cli.flags import declared_flags, given, json_flag, print_json, store_flag
from linserve.errors import Invalid, Unavailable
from linserve.feedback.options import FeedbackOptions, RecordingStatus

if TYPE_CHECKING:
    from linserve.feedback.report import Performance, VersionPerformance
    from linserve.feedback.traffic import Traffic

SHOWN_DAYS = 14


@click.command("record")
@click.argument("name")
@click.option("--share", metavar="VALUE", help="The share of rows to record, chosen by id.  [default: 1]")
@click.option("--keep-days", metavar="VALUE", help="Days after which records and outcomes expire.  [default: 30]")
@click.option("--stop", is_flag=True, help="Stop recording. The records stay until they expire.")
@store_flag
@json_flag
def record_command(name: str, share: Any, keep_days: Any, stop: bool, store: str, as_json: bool) -> None:
    """Start or stop recording NAME's predictions.

    The servers keep their inputs and answers, so that outcomes can be joined to them.
    """
    if stop and (share or keep_days):
        raise Invalid(
            "--stop takes no --share or --keep-days. To change only the days, give --share 0.", "invalid_option"
        )
    traffic = _traffic(name, store)
    status = RecordingStatus.of(name, traffic.stop_recording() if stop else traffic.record(share, keep_days))
    if as_json:
        print_json(status)
    elif status.share:
        click.echo(f"Servers now record {100 * status.share:g}% of the rows that {name} predicts.")
        click.echo(f"They are kept for {status.keep_days:g} days in {store.rstrip('/')}/traffic/{name}/records.")
    else:
        click.echo(f"{name} is not being recorded.")


@click.command("feedback")
@click.argument("ref", metavar="NAME")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@declared_flags(FeedbackOptions)
@store_flag
@json_flag
def feedback_command(ref: str, files: Sequence[str], store: str, as_json: bool, **flags: Any) -> None:
    """Store the actual outcomes of NAME's predictions.

    FILE is a table that has ids and the target, or every input and the target.
    """
    from linserve.feedback.traffic import Traffic

    traffic = Traffic(ref, store)
    receipt = traffic.feedback(list(files), **given(flags))
    if as_json:
        print_json(receipt)
    else:
        scored = f", with their rows as version {receipt.scored_by} scores them" if receipt.scored_by else ""
        click.echo(f"Stored {receipt.accepted:,} outcome{'s' * (receipt.accepted != 1)} of {receipt.model}{scored}.")
    print_notes(receipt.notes)
    _tidy(traffic)


@click.command("performance")
@click.argument("name")
@click.option("--all", "whole", is_flag=True, help=f"Print every day, and not only the last {SHOWN_DAYS}.")
@store_flag
@json_flag
def performance_command(name: str, whole: bool, store: str, as_json: bool) -> None:
    """Print the live error of NAME by version and by day.

    Each version's stands beside what its card promised.
    """
    traffic = _traffic(name, store)
    _tidy(traffic)
    report = traffic.performance()
    if as_json:
        print_json(report)
        return
    for version in report.versions:
        _print_version(name, version)
    if report.versions:
        _print_days(report, whole)
    else:
        click.echo(f"{name} has no labelled traffic yet. See `linserve record -h` and `linserve feedback -h`.")
    if report.unmatched:
        click.echo(f"\n{report.unmatched:,} of {report.outcomes:,} outcomes have no record with their id.")
        click.echo(f"A record takes a few seconds to arrive. `linserve records {name}` shows the newest ids.")
    if report.skipped:
        click.echo(f"\n{report.skipped:,} rows were left out, since their version cannot predict their outcome.")
    if report.trained_on:
        click.echo(f"\n{report.trained_on:,} labelled rows were left out, since their version was trained on them.")


@click.command("records")
@click.argument("name")
@click.option("--id", "ids", multiple=True, help="Only the records of this id. It may be repeated.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="The most records to give.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A file to write in place of standard output.")
@store_flag
def records_command(name: str, ids: Sequence[str], limit: int, output: Path | None, store: str) -> None:
    """Print the newest records of NAME with their outcomes.

    Each is a line of JSON.
    """
    from linserve.cli.output import destination

    records = _traffic(name, store).records(ids or None, limit)
    with destination(output) as (file, _):
        file.write(records.write_ndjson().encode())


@click.command("erase")
@click.argument("name")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@store_flag
@json_flag
def erase_command(name: str, ids: Sequence[str], store: str, as_json: bool) -> None:
    """Remove every record and outcome of these ids from the store."""
    erased = _traffic(name, store).erase(ids)
    if as_json:
        print_json(erased)
    else:
        click.echo(f"Erased from {name}: records {erased.records:,}, outcomes {erased.outcomes:,}.")
        for versions, message in (
            (erased.learned_by, "These versions keep the coefficients that they learned from those rows"),
            (erased.held_by, "These may also hold the rows themselves, until they are deleted"),
        ):
            if versions:
                click.echo(f"{message}: {', '.join(f'{name}@{version}' for version in versions)}.")


def _traffic(name: str, store: str) -> "Traffic":
    from linserve.feedback.traffic import Traffic
    from linserve.store.references import checked_name

    return Traffic(checked_name(name), store)


def _tidy(traffic: "Traffic") -> None:
    """There may be no server to do it. The command's own work does not depend on it."""
    with suppress(Unavailable):
        traffic.tidy()


def _print_version(name: str, version: "VersionPerformance") -> None:
    from linserve.model.metric_names import with_values

    click.echo(f"{name}@{version.version} on {version.rows:,} labelled rows\n")
    rows = [[m.name, *(figure(v, 6) for v in values)] for m, values in with_values(version.promised, version.metrics)]
    print_table(["metric", f"promised ({version.promised_on})", "live"], rows)
    if recent := version.recent:
        verdict = "That is clearly worse." if recent.clearly_worse else "That is not clearly worse."
        comparison = f"Since {recent.since}, the loss on {recent.rows:,} rows is {recent.ratio:.3g} times the promised."
        click.echo(f"\n{comparison} {verdict if recent.ratio > 1 else ''}".rstrip())
    click.echo()


def _print_days(report: "Performance", whole: bool) -> None:
    from linserve.feedback.report import headline_metrics

    days = sorted({period.day for period in report.periods})[0 if whole else -SHOWN_DAYS :]
    names = [metric.name for metric in headline_metrics(report)]
    rows = [
        [period.day, str(period.version), f"{period.rows:,}", *(figure(period.metrics.get(name)) for name in names)]
        for period in report.periods
        if period.day >= days[0]
    ]
    print_table(["day", "version", "rows", *names], rows)
