"""The stylesheet that the report and the console share. It is also where the plots' colours are set."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files


@cache
def stylesheet() -> str:
    return (files(__package__) / "page.css").read_text("utf-8")


def light_colours() -> dict[str, str]:
    """Each of the stylesheet's colours in the light theme, by the name of its variable."""
    return dict(re.findall(r"--([\w-]+): light-dark\((#\w{6}),", stylesheet()))


@cache
def content_policy() -> str:
    """A Content-Security-Policy that allows a report its own stylesheet, an empty icon and nothing else."""
    digest = base64.b64encode(hashlib.sha256(stylesheet().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
