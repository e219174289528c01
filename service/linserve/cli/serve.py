"""linserve serve."""

import json
import shlex
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from linserve.cli.flags import declared_flags, given
from linserve.cpus import available_cpus, limit_threads
from linserve.errors import LinserveError
from linserve.server.settings import Settings, read_settings

if TYPE_CHECKING:
    from linserve.server.context import Service

# A command line with more inputs than this helps nobody.
MOST_INPUTS = 30


@click.command("serve")
@declared_flags(Settings)
def serve_command(**flags: Any) -> None:
    """Serve the store's models over HTTP and gRPC.

    gRPC needs --grpc-port.

    Each flag is also a variable, such as LINSERVE_ADMIN_TOKEN. Give tokens that way: other users can see flags.
    """
    settings = read_settings(given(flags))
    cpus = available_cpus()
    # Libraries size their thread pools as they are imported.
    limit_threads(cpus)
    from linserve.server.processes.master import serve

    serve(settings, cpus, _greet)


def _greet(service: "Service", url: str) -> None:
    """Print the address and a request to try, except where nobody is watching, as in a container's log."""
    if service.settings.host != Settings().host and not sys.stdout.isatty():
        return
    click.echo(f"linserve is serving {service.settings.store} at {url}")
    threading.Thread(target=lambda: click.echo(f"Try:\n  {_example(service, url)}"), daemon=True).start()


def _example(service: "Service", url: str) -> str:
    from linserve.server.models.example import example_row

    settings = service.settings
    named = settings.tokens_file and "TOKEN"
    default = [settings.default_model] if settings.default_model else []
    for name in [*default, *service.models.names()]:
        with suppress(LinserveError):
            if len((model := service.models.find(name)).card.inputs) <= MOST_INPUTS:
                body: dict[str, Any] = {"model": name, "instances": [example_row(model)]}
                return _curl(f"{url}/predict", body, named or (settings.read_token and "LINSERVE_READ_TOKEN"))
    body = {"name": "line", "X": [[1], [2], [3], [4]], "y": [3.1, 4.9, 7.2, 8.8]}
    token = "LINSERVE_ADMIN_TOKEN" if settings.admin_token else settings.read_token and "LINSERVE_READ_TOKEN"
    return _curl(f"{url}/train", body, named or token)


def _curl(url: str, body: dict[str, Any], token_variable: str | None) -> str:
    header = f' -H "Authorization: Bearer ${token_variable}"' if token_variable else ""
    return f"curl {shlex.quote(url)}{header} -d {shlex.quote(json.dumps(body))}"
