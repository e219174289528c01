"""The `linserve` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from linserve.errors import LinserveError, Unavailable
from linserve.version import __version__

# A command's name, and the module of this package that defines it as `<name>_command`.
COMMANDS = {
    "train": "train",
    "predict": "predict",
    "evaluate": "evaluate",
    "compare": "compare",
    "serve": "serve",
    "list": "registry",
    "show": "registry",
    "report": "report",
    "promote": "registry",
    "rollback": "registry",
    "delete": "registry",
    "prune": "registry",
    "record": "feedback",
    "feedback": "feedback",
    "performance": "feedback",
    "records": "feedback",
    "erase": "feedback",
    "import": "interchange",
    "export": "interchange",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where a fault becomes a message and an exit code: 2 for bad input, 1 otherwise."""
        try:
            return super().invoke(ctx)
        except LinserveError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(1 if isinstance(error, Unavailable) else 2)
        except BrokenPipeError:
            raise  # A reader such as `head` has had enough, and click ends quietly.
        except OSError as error:
            raise click.ClickException(f"The system refused a read or a write: {error}.") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="linserve")
def main() -> None:
    """Train linear models, store them and serve them."""


def run() -> None:
    """`main` as a process of its own, which can spare the collector a fifth of a short command's time."""
    # Importing SciPy and polars makes many objects and no garbage, and none of them needs collecting at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    main(prog_name="linserve")
