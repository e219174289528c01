"""The model that another server's URL names.

Those servers allow any text as a model's name or version, as in /v2/models/Iris.Model/versions/v0.1.0/infer.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from linserve.store.references import stored_name

VERSION_LABEL = re.compile(r"v[0-9].*|[0-9]+[^0-9].*")


@lru_cache(maxsize=256)
def model_in_path(name: str, version: str | None = None, alias: str | None = None) -> tuple[str, str | None]:
    """A model reference, and the version if it is a label such as v0-1-0 rather than a number or a plain alias."""
    name, at, which = name.partition("@")
    name, which = stored_name(name) + at + which, stored_name(version or alias or "")
    if version and not at and VERSION_LABEL.fullmatch(which):
        return name, which
    return f"{name}@{which}" if which else name, None


def labelled_version(name: str, label: str, aliases: Collection[str]) -> str:
    """The reference that a version label means, given the model's aliases.

    A model that has just been imported has no such alias, and its live version answers for any label. Once it has
    one, labels tell its versions apart, so each must be an alias.
    """
    return f"{name}@{label}" if any(map(VERSION_LABEL.fullmatch, aliases)) else name
