"""`linserve import` and `linserve export`."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from linserve.cli.display import print_notes
from linserve.cli.flags import HELD_BACK, declared_flags, given, json_flag, print_json, store_flag
from linserve.cli.output import destination
from linserve.errors import Invalid, quoted
from linserve.interop.export import DEFAULT_DIALECT, ExportOptions, export
from linserve.options import Options, parse_fields, parse_options

if TYPE_CHECKING:
    from linserve.model import Model

ENDINGS = {".sql": "sql", ".onnx": "onnx", ".joblib": "joblib", ".pkl": "joblib", ".pickle": "joblib"}
FORMATS = tuple(dict.fromkeys(ENDINGS.values()))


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
    from linserve.cli.display.card import print_saved
    from linserve.interop.sklearn_import import from_sklearn
    from linserve.store import Store
    from linserve.store.references import stored_name

    flags["name"] = flags["name"] and stored_name(flags["name"])
    options, registry = parse_options(given(flags)), Store(store)
    card = registry.save(from_sklearn(file, options.target), options.name, options.promote)
    if as_json:
        print_notes(card.notes)
        print_json(card)
    else:
        print_saved(card, registry)
    if not card.live and options.promote != "never":
        raise click.exceptions.Exit(HELD_BACK)


@click.command("export")
@click.argument("ref")
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write, or - for standard output.")
@click.option("--format", "kind", type=click.Choice(FORMATS), help="What to write.  [default: by the file's ending]")
@declared_flags(ExportOptions, only=("dialect", "table"))
@store_flag
@json_flag
def export_command(ref: str, output: str, kind: str | None, store: str, as_json: bool, **flags: Any) -> None:
    """Write a model as SQL, ONNX or scikit-learn objects.

    REF is a model, such as houses, houses@3 or houses@staging. The ending of --output chooses the format: .sql for
    one SELECT, .onnx for an ONNX graph, or .joblib for joblib.load. Each predicts the same numbers where linserve is
    not installed.
    """
    from linserve.store import Store

    kind, options = kind or _format_of(output), parse_fields(ExportOptions, given(flags))
    options.check(kind)
    if as_json and output == "-":
        raise Invalid("--json and -o - both need standard output. Name a file.", "conflicting_options")
    model = Store(store).load(ref, training_data=False)
    if kind == "joblib":
        content, reader = _pickled(model)
    else:
        content = export(model, replace(options, format=kind))
        reader = {"dialect": options.dialect or DEFAULT_DIALECT} if kind == "sql" else {}
    with destination(None if output == "-" else Path(output)) as (file, _):
        file.write(content)
    card = model.card
    if as_json:
        print_json({"model": card.name, "version": card.version, "file": output, "format": kind, **reader})
    elif output != "-":
        use = "".join(f", for {'' if key == 'dialect' else 'scikit-learn '}{value}" for key, value in reader.items())
        click.echo(f"Wrote {card.reference} to {output}{use}.", err=True)


def _format_of(output: str) -> str:
    ending = Path(output.lower().removesuffix(".gz")).suffix
    if ending not in ENDINGS:
        message = (
            f"Cannot tell what to write to {quoted(output, 200)}. End it in .sql, .onnx or .joblib, or set --format."
        )
        raise Invalid(message, "unknown_format")
    return ENDINGS[ending]


def _pickled(model: "Model") -> tuple[bytes, dict[str, str]]:
    """The scikit-learn export, and the release that should load it."""
    import joblib
    import sklearn

    from linserve.interop.sklearn_export import to_sklearn

    joblib.dump(to_sklearn(model), content := BytesIO())
    return content.getvalue(), {"scikit_learn": sklearn.__version__}
