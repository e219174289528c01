"""`linserve compare`."""

from collections.abc import Sequence
from typing import Any

import click

from linserve.cli.display import figure, print_notes, print_table
from linserve.cli.flags import declared_flags, given, json_flag, print_json, store_flag
from linserve.options import parse_fields
from linserve.options.comparing import CompareOptions


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@declared_flags(CompareOptions)
@store_flag
@json_flag
def compare_command(a: str, b: str, files: Sequence[str], store: str, as_json: bool, **flags: Any) -> None:
    """Compare versions A and B on the same rows.

    The rows come from FILE, which has the target, or else from labelled traffic. Rows that either version was trained
    on are left out. The difference is B minus A.
    """
    from linserve.feedback.comparing import compare_versions
    from linserve.store import Store

    result = compare_versions(Store(store), a, b, list(files) or None, parse_fields(CompareOptions, given(flags)))
    if as_json:
        print_json(result)
    else:
        names = {"a": result.a_version, "b": result.b_version, None: ""}
        verdict = f"{names[result.better]} is better" if result.better else "Neither is clearly better"
        click.echo(f"{verdict}, by {result.metric} on {result.rows:,} rows.\n")
        rows = [
            [row.metric, *map(figure, (row.a, row.b, row.difference, row.low, row.high)), names[row.better]]
            for row in result.metrics
        ]
        print_table(["metric", names["a"], names["b"], "difference", "95% low", "high", "better"], rows)
    print_notes(result.notes)
