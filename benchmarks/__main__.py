"""The command: choose rows, run them, and print the table."""

import compileall
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import linserve
from benchmarks.harness.results import Result, document, line
from benchmarks.harness.run import Failed, Run
from benchmarks.serving import (
    curves,
    families,
    feedback,
    footprint,
    grpc_calls,
    overheads,
    packets,
    pressure,
    throughput,
)
from benchmarks.training import accuracy, appends, commands, fitting, scale

MODULES = (
    throughput,
    footprint,
    overheads,
    pressure,
    fitting,
    commands,
    scale,
    grpc_calls,
    families,
    feedback,
    appends,
    accuracy,
    curves,
    packets,
)
ROWS = {name: row for module in MODULES for name, row in module.ROWS.items()}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--quick", is_flag=True, help="One round on small data, to see that the rows run.")
@click.option("--list", "only_list", is_flag=True, help="Print the rows' names.")
def main(names: tuple[str, ...], quick: bool, only_list: bool) -> None:
    """Run the rows whose names start with NAMES, or all but the scale rows, and print a Markdown table.

    It needs Linux, two idle cores and wrk. The exit status is 1 if a row failed, but not if it missed its target.
    """
    if only_list:
        click.echo("\n".join(ROWS))
        return
    for name in names:
        if not any(row.startswith(name) for row in ROWS):
            raise click.UsageError(f"No row starts with {name!r}. --list names them.")
    chosen = [row for row in ROWS if (row.startswith(names) if names else row not in scale.ROWS)]
    # The peers start from bytecode, which an editable install may lack.
    compileall.compile_dir(Path(linserve.__file__).parent, quiet=1)
    with ExitStack() as stack:
        run = Run(quick, Path(stack.enter_context(TemporaryDirectory(prefix="bench-"))), stack)
        results = [result for name in chosen for result in _results(run, name)]
    click.echo(document(run, results, names))
    sys.exit(any(result.failed for result in results))


def _results(run: Run, name: str) -> list[Result]:
    started = time.monotonic()
    try:
        results = list(ROWS[name](run))
    except Exception as error:
        # One row's fault must not cost the other rows their table.
        if not isinstance(error, Failed):
            traceback.print_exc()
        results = [Result(name, "", notes=[str(error)], failed=True)]
    click.echo("\n".join([f"{name}, {time.monotonic() - started:.0f} s", *map(line, results)]), err=True)
    return results


if __name__ == "__main__":
    main()
