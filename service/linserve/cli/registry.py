"""The commands that look at a store and change what is live in it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from linserve.cli.display import print_notes, print_table
from linserve.cli.flags import json_flag, print_json, store_flag
from linserve.errors import Invalid, quoted

if TYPE_CHECKING:
    from linserve.model import Card
    from linserve.store import Listed, Store
    from linserve.store.canary import CanaryStatus


@click.command("list")
@click.argument("name", required=False)
@store_flag
@json_flag
def list_command(name: str | None, store: str, as_json: bool) -> None:
    """List the stored models, or the versions of NAME."""
    lines = _open(store).models() if name is None else _open(store).versions(name)
    if as_json:
        print_json({"models" if name is None else "versions": lines})
    elif lines:
        _print_list(lines, with_counts=name is None)
    else:
        click.echo(f"The store {store} has no models. Add one with `linserve train`.", err=True)


@click.command("show")
@click.argument("ref")
@click.option("--all", "whole", is_flag=True, help="Print every coefficient and every note.")
@store_flag
@json_flag
def show_command(ref: str, whole: bool, store: str, as_json: bool) -> None:
    """Print the card of REF: houses, houses@3 or houses@staging."""
    if as_json:
        print_json(_open(store).card(ref))
    else:
        from linserve.cli.display.card import print_card
        from linserve.report import open_model

        print_card(open_model(_open(store), ref), whole)


@click.command("promote")
@click.argument("ref")
@click.option("--alias", default="live", show_default=True, help="The alias to move.")
@click.option("--share", type=float, help="Make REF the canary, with this share of the live traffic. 0 ends it.")
@store_flag
@json_flag
def promote_command(ref: str, alias: str, share: float | None, store: str, as_json: bool) -> None:
    """Make a version live, or give it an alias or some traffic.

    REF is houses@3, or houses@staging.
    """
    from linserve.store import LIVE, parse_reference

    reference, opened = parse_reference(ref), _open(store)
    if share is not None and alias != LIVE:
        raise Invalid("A canary shares the traffic of live only. Remove --alias or --share.", "inapplicable_option")
    if share == 0:
        return _print_canary(opened.stop_canary(reference.name), as_json)
    if (version := reference.version) is None:
        state = opened.state(reference.name)
        if reference.alias is None:
            raise Invalid(f"Say which version to promote, as in {ref}@{state.versions[-1]}.", "version_required")
        version = state.resolve(reference)
    if share is not None:
        return _print_canary(opened.start_canary(reference.name, version, share), as_json)
    return _print_move(opened.promote(reference.name, version, alias), alias, as_json)


@click.command("rollback")
@click.argument("name")
@click.option("--from-version", type=int, help="Refuse unless this version is live, so that a retry is safe.")
@store_flag
@json_flag
def rollback_command(name: str, from_version: int | None, store: str, as_json: bool) -> None:
    """Go back to the version of NAME that was live before.

    Later versions are then held back until you promote one. A canary ends too; to end only that, run
    `linserve promote NAME --share 0`.
    """
    _print_move(_open(store).rollback(name, from_version), "live", as_json)


@click.command("delete")
@click.argument("ref")
@click.option("--force", is_flag=True, help="Confirm deleting a whole model.")
@store_flag
@json_flag
def delete_command(ref: str, force: bool, store: str, as_json: bool) -> None:
    """Delete a version, an alias or a whole model.

    REF is a version (houses@3), an alias (houses@staging) or, with --force, a whole model (houses).
    """
    deleted = _open(store).delete(ref, force)
    _print_deleted(ref.partition("@")[0], deleted, f"Removed the alias {ref}; its version is still stored.", as_json)


@click.command("prune")
@click.argument("name")
@click.option("--keep", type=int, required=True, help="How many of the newest versions to keep.")
@store_flag
@json_flag
def prune_command(name: str, keep: int, store: str, as_json: bool) -> None:
    """Delete the older versions of NAME.

    A version that an alias points to always stays, and so do the canary and the one that a rollback would return to.
    """
    _print_deleted(name, _open(store).prune(name, keep), f"{name} has nothing to prune.", as_json)


def _open(location: str) -> "Store":
    from linserve.store import Store

    return Store(location)


def _print_move(card: "Card", alias: str, as_json: bool) -> None:
    from linserve.store.promotion.appends import ROWS_LEFT_OUT

    if as_json:
        print_json(card)
    else:
        click.echo(f"{card.name}@{alias} is now version {card.version}.")
    print_notes(note for note in card.notes if note.code == ROWS_LEFT_OUT)


def _print_canary(status: "CanaryStatus", as_json: bool) -> None:
    if as_json:
        print_json(status)
    elif status.version is None:
        click.echo(f"{status.model} has no canary now.")
    else:
        share = f"{100 * status.share:g}%"
        click.echo(f"{status.model}@{status.version} now answers {share} of the traffic of live version {status.live}.")


def _print_deleted(name: str, versions: list[int], if_none: str, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, "deleted": versions})
    elif len(versions) > 1:
        click.echo(f"Deleted {len(versions):,} versions of {name}, from {versions[0]} to {versions[-1]}.")
    else:
        click.echo(f"Deleted {name}@{versions[0]}." if versions else if_none)


def _print_list(lines: Sequence["Listed"], with_counts: bool) -> None:
    rows = [{"version": f"{line.name}@{line.version or '?'}", **_cells(line, with_counts)} for line in lines]
    print_table(list(rows[0]), [list(row.values()) for row in rows], text_columns=len(rows[0]))
    for line in lines:
        if line.error:
            click.echo(f"Warning: {line.error}", err=True)


def _cells(line: "Listed", with_counts: bool) -> dict[str, str]:
    from linserve.cli.display.metrics import score

    aliases = (alias if version == line.version else f"{alias}={version}" for alias, version in line.aliases.items())
    canary = [f"canary={line.canary.version} ({100 * line.canary.share:g}%)"] if line.canary else []
    target = line.target or ""
    return {
        "aliases": ", ".join([*aliases, *canary]),
        **({"stored": str(line.versions or "")} if with_counts else {}),
        "algorithm": line.algorithm or "(unreadable)",
        "target": target if target.isprintable() and len(target) <= 40 else quoted(target, 40),
        "rows": f"{line.rows:,}" if line.rows else "",
        "score": score(line.metrics) if line.metrics else "",
        "created": line.created or "",
    }
