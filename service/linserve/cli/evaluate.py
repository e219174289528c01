"""`linserve evaluate`."""

from collections.abc import Sequence
from typing import Any

import click

from linserve.cli.display import print_metrics, print_notes
from linserve.cli.flags import declared_flags, given, json_flag, print_json, store_flag
from linserve.options import Reading, parse_fields


@click.command("evaluate")
@click.argument("ref")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@declared_flags(Reading)
@store_flag
@json_flag
def evaluate_command(ref: str, files: Sequence[str], store: str, as_json: bool, **flags: Any) -> None:
    """Measure a stored model on a table that has its target."""
    from linserve.store import Store
    from linserve.training import evaluate_model

    model = Store(store).load(ref, training_data=False)
    evaluation = evaluate_model(model, list(files), parse_fields(Reading, given(flags)))
    if as_json:
        print_json(evaluation)
    else:
        click.echo(f"{evaluation.model}@{evaluation.version} on {evaluation.rows:,} rows\n")
        trained = {name: value for name, value in model.card.metrics.train.items() if name in evaluation.metrics}
        print_metrics({"train": trained, "this table": evaluation.metrics}, model.card.classes)
    print_notes(evaluation.notes)
