"""`linserve evaluate`."""

from collections.abc import Sequence
from typing import Any

import click

from linserve.cli.display import print_notes
from linserve.cli.flags import declared_flags, given, json_flag, print_json, store_flag
from linserve.options import EvaluateOptions, parse_fields


@click.command("evaluate")
@click.argument("ref")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@declared_flags(EvaluateOptions)
@store_flag
@json_flag
def evaluate_command(ref: str, files: Sequence[str], store: str, as_json: bool, **flags: Any) -> None:
    """Measure a stored model on a table that has its target."""
    from linserve.cli.display.metrics import print_metrics
    from linserve.model.card import Metrics
    from linserve.store import Store
    from linserve.training import evaluate_model

    model = Store(store).load(ref, training_data=False)
    evaluation = evaluate_model(model, list(files), parse_fields(EvaluateOptions, given(flags)))
    if as_json:
        print_json(evaluation)
    else:
        click.echo(f"{evaluation.model}@{evaluation.version} on {evaluation.rows:,} rows\n")
        metrics = Metrics(evaluation.test or {}, evaluation.metrics, evaluation.intervals, evaluation.baseline)
        print_metrics(model.card, metrics, ("test", "this table"), evaluation.positive)
    print_notes(evaluation.notes)
