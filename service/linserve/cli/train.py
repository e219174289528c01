"""`linserve train`."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from linserve.cli.display import print_notes
from linserve.cli.flags import HELD_BACK, declared_flags, given, json_flag, print_json, store_flag
from linserve.errors import Invalid
from linserve.options import Options, parse_options
from linserve.options.declaration import MAX_TERMS
from linserve.recipes import Recipe, is_recipe, read_recipe

if TYPE_CHECKING:
    from linserve.model import Card
    from linserve.store import Store


@click.command("train")
@click.argument("data", nargs=-1)
@declared_flags(Options)
@click.option("--if-absent", is_flag=True, help="Skip a model whose name is already in the store.")
@click.option("--brief", is_flag=True, help="Print one line for each model.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, whose workers read and summarise the files.")
@click.option(
    "--max-terms",
    type=click.IntRange(1),
    envvar="LINSERVE_MAX_TERMS",
    default=MAX_TERMS,
    show_default=True,
    help="The most terms that the model may have.",
)
@store_flag
@json_flag
def train_command(
    data: Sequence[str],
    if_absent: bool,
    brief: bool,
    cluster: str | None,
    max_terms: int,
    store: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Fit a model and store it.

    DATA is one table in files, globs or - for standard input; or recipes, which are TOML files of options
    plus `data`. With --from-feedback there is none. Flags override a recipe.
    Exits 3 when a version is stored but held back from going live.
    """
    if not (data or flags["from_feedback"]):
        raise click.UsageError("Missing argument 'DATA...'.")

    from linserve.cli.progress import shown_progress
    from linserve.cluster import executor_at
    from linserve.publishing import publish
    from linserve.store import Store

    registry = Store(store)
    jobs = [(recipe.data, parse_options(recipe.options | given(flags))) for recipe in _recipes(data)]
    if if_absent:
        stored = set(registry.names())
        jobs = [(paths, options) for paths, options in jobs if options.name not in stored]
    cards: list[Card] = []
    held_back = False
    for paths, options in jobs:
        with_details = options.log_every is not None and not brief
        with executor_at(cluster) as executor, shown_progress(with_details) as progress:
            card = publish(registry, paths or None, options, progress=progress, max_terms=max_terms, executor=executor)
        held_back |= not card.live and options.promote != "never"
        if as_json:
            print_notes(card.notes)
        else:
            _print(card, registry, brief, is_first=not cards)
        cards.append(card)
    if as_json:
        print_json(cards[0] if len(cards) == 1 else cards)
    if held_back:
        raise click.exceptions.Exit(HELD_BACK)


def _print(card: "Card", store: "Store", brief: bool, is_first: bool) -> None:
    from linserve.cli.display.card import print_line, print_saved

    if brief:
        print_line(card)
    else:
        click.echo("" if is_first else "\n", nl=False)
        print_saved(card, store)


def _recipes(data: Sequence[str]) -> list[Recipe]:
    if not any(map(is_recipe, data)):
        return [Recipe(list(data), {})]
    if not all(map(is_recipe, data)):
        raise Invalid("Give either data files or recipes, not both. A recipe names its own data.", "invalid_option")
    paths = (path for pattern in data for path in sorted(glob.glob(pattern)) or [pattern])  # noqa: PTH207
    return [read_recipe(Path(path)) for path in paths]
