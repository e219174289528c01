"""Flags that commands share, and flags made from a declaration."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import click
import msgspec

from linserve.options import Field, fields_of
from linserve.options.declaration import DEFAULT_STORE

Command = TypeVar("Command", bound=Callable[..., Any])

HELD_BACK = 3

store_flag = click.option(
    "--store",
    envvar="LINSERVE_STORE",
    default=DEFAULT_STORE,
    show_default=True,
    help="A folder, or s3://bucket/prefix.",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def declared_flags(
    declaration: type[msgspec.Struct], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """A flag for each declared field. Values arrive as text; pass them through `given`, then parse them."""

    def decorate(command: Command) -> Command:
        for field in reversed(fields_of(declaration).values()):
            if only is None or field.name in only:
                command = _flag(field)(command)
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user typed."""
    return {name: value for name, value in flags.items() if value is not None and value != ()}


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def _flag(field: Field) -> Callable[[Command], Command]:
    name = field.name.replace("_", "-")
    text = field.description + ("" if field.default_text == "none" else f"  [default: {field.default_text}]")
    if field.is_flag:
        return click.option(f"--{name}/--no-{name}", default=None, help=text)
    metavar = "LIST" if field.is_list else "|".join(field.words) if field.is_choice else "VALUE"
    return click.option(f"--{name}", multiple=field.is_list, metavar=metavar, help=text)
