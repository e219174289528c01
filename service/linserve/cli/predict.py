"""`linserve predict`."""

import sys
from pathlib import Path
from typing import Any, Literal

import click

from linserve.cli.display import print_notes
from linserve.cli.flags import declared_flags, given, store_flag
from linserve.cli.output import destination
from linserve.errors import Invalid
from linserve.options import Reading, parse_fields


@click.command("predict")
@click.argument("ref")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("-o", "--output", metavar="OUT", help="The file to write.  [default: standard output]")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["csv", "tsv", "jsonl", "parquet"]),
    help="What to write.  [default: from OUT's ending, or csv]",
)
@click.option("--interval", type=float, metavar="LEVEL", help="Add a prediction interval at this level, such as 0.95.")
@click.option("--explain", is_flag=True, help="Add the baseline and each input's contribution.")
@click.option("--reasons", type=int, metavar="COUNT", help="Add the inputs that move each row's score most.")
@click.option(
    "--threshold",
    type=float,
    help="The probability above which the second of two classes is chosen, or the positive class of a model that was "
    "trained with --positive or --threshold.  [default: the model's, or 0.5]",
)
@click.option(
    "--unknown",
    type=click.Choice(["error", "average"]),
    default="error",
    show_default=True,
    help="Refuse a level that the model has not seen, or score it at the average effect.",
)
@click.option("--error-column", metavar="NAME", help="Carry on past a bad row, and say in this column what is wrong.")
@declared_flags(Reading)
@store_flag
@click.option("--json", "as_json", is_flag=True, help="Write the reply that POST /predict would give.")
def predict_command(
    ref: str,
    files: tuple[str, ...],
    output: str | None,
    file_format: str | None,
    interval: float | None,
    explain: bool,
    reasons: int | None,
    threshold: float | None,
    unknown: Literal["error", "average"],
    error_column: str | None,
    store: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Add a prediction to each row of a table.

    REF is a model, such as houses, houses@3 or houses@staging. FILE is one table in files or globs; without it,
    standard input is read. Nothing is written if a row is bad, unless there is an --error-column.
    """
    from linserve.model.prediction import PredictOptions
    from linserve.scoring import WRITERS, format_of, open_scorer
    from linserve.store import Store

    if as_json and (file_format or error_column):
        raise Invalid(
            "--json takes no --format or --error-column. For rows as JSON, use --format jsonl.", "invalid_option"
        )
    if not files and sys.stdin.isatty():
        raise Invalid("Give a file to score, or pipe one in.", "invalid_option")
    path = None if output is None or output == "-" else Path(output)
    file_format = "json" if as_json else file_format or format_of(path)
    reading = parse_fields(Reading, given(flags))
    model = Store(store).load(ref, training_data=False)
    options = PredictOptions(interval, explain, threshold, reasons)
    with open_scorer(model, list(files or "-"), options, reading, unknown, error_column or None) as scorer:
        if as_json:
            from linserve.server.codecs.replies import encode, reply_of

            reply = encode(reply_of(model, scorer.prediction(), scorer.warnings))
            with destination(path) as (file, _):
                file.write(reply + b"\n")
        else:
            with destination(path) as (file, can_be_undone):
                if not can_be_undone:
                    scorer.check()
                WRITERS[file_format](scorer.frames(), file)
    print_notes(scorer.notes)
    if scorer.failed:
        click.echo(
            f"{scorer.failed:,} of {scorer.rows:,} rows have no prediction; the error column says why.", err=True
        )
