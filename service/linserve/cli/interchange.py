"""`linserve import` and `linserve export`."""

from pathlib import Path
from typing import Any

import click

from linserve.cli.display import print_card, print_notes
from linserve.cli.flags import HELD_BACK, declared_flags, given, json_flag, print_json, store_flag
from linserve.cli.output import destination
from linserve.options import Options, parse_options


@click.command("import")
@click.argument("file")
@declared_flags(Options, only=("name", "promote"))
@click.option("--target", help="What the model predicts.  [default: y, or an exported model's own target]")
@store_flag
@json_flag
def import_command(file: str, store: str, as_json: bool, **flags: Any) -> None:
    """Store a scikit-learn model from a joblib file.

    FILE holds a fitted linear regressor or logistic classifier, alone or in a pipeline. Loading it runs the code
    in it, so import only files you trust. Exits 3 when the version is stored but held back from going live.
    A name such as Iris.Model is stored as iris-model, and other servers' URLs take either.
    """
    from linserve.interop.importing import from_sklearn
    from linserve.store import Store
    from linserve.store.references import stored_name

    flags["name"] = flags["name"] and stored_name(flags["name"])
    options, registry = parse_options(given(flags)), Store(store)
    card = registry.save(from_sklearn(file, options.target), options.name, options.promote)
    if as_json:
        print_notes(card.notes)
        print_json(card)
    else:
        print_card(card, registry)
    if not card.live and options.promote != "never":
        raise click.exceptions.Exit(HELD_BACK)


@click.command("export")
@click.argument("ref")
@click.option("-o", "--output", required=True, metavar="FILE", help="The joblib file to write.")
@store_flag
@json_flag
def export_command(ref: str, output: str, store: str, as_json: bool) -> None:
    """Write a model as plain scikit-learn objects.

    REF is a model, such as houses, houses@3 or houses@staging. The file loads with joblib.load, and predicts the
    same numbers where linserve is not installed.
    """
    import joblib
    import sklearn

    from linserve.interop.exporting import to_sklearn
    from linserve.store import Store

    model = Store(store).load(ref, training_data=False)
    exported, card = to_sklearn(model), model.card
    with destination(Path(output)) as (file, _):
        joblib.dump(exported, file)
    if as_json:
        print_json({"model": card.name, "version": card.version, "file": output, "scikit_learn": sklearn.__version__})
    else:
        click.echo(f"Wrote {card.name}@{card.version} to {output}, for scikit-learn {sklearn.__version__}.", err=True)
