"""`linserve report`."""

from contextlib import suppress
from pathlib import Path

import click

from linserve.cli.flags import json_flag, print_json, store_flag
from linserve.cli.output import destination
from linserve.errors import Invalid


@click.command("report")
@click.argument("ref")
@click.option("-o", "--output", metavar="FILE", help="Where to write, or - for standard output.  [default: REF.html]")
@click.option("--plots", metavar="DIR", help="Also save each plot in this folder, as an SVG file.")
@click.option("--rows/--no-rows", default=True, help="Whether to include the plots that show training rows.")
@store_flag
@json_flag
def report_command(ref: str, output: str | None, plots: str | None, rows: bool, store: str, as_json: bool) -> None:
    """Write a model's report as one HTML page.

    It has the equation, the metrics and the plots, and needs no network.
    """
    from linserve.report import make_report, open_model
    from linserve.store import Store

    if output == "-" and as_json:
        raise Invalid("The page and --json cannot both go to standard output. Give -o a file.", "invalid_option")
    report = make_report(open_model(Store(store), ref), rows)
    output = output or f"{ref}.html"
    saved = {Path(plots, name): svg for name, svg in report.files.items()} if plots else {}
    for path, svg in saved.items():
        _write(path, svg)
    if output == "-":
        click.echo(report.page().encode())
        return
    _write(Path(output), report.page())
    if as_json:
        print_json({"report": output, "plots": list(map(str, saved))})
    else:
        click.echo("\n".join([output, *map(str, saved)]))


def _write(path: Path, text: str) -> None:
    # If the folder cannot be made, writing the file says why.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    with destination(path) as (file, _):
        file.write(text.encode())
