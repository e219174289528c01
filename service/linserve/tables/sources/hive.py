"""Hive partitioning: a table saved as a folder, whose subfolders such as region=north each hold one column's value."""

import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import unquote

from linserve.errors import Invalid, quoted

File = TypeVar("File")

NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that a file's folders name, with their values."""
    printable = path.encode(errors="replace").decode()
    pairs = (folder.split("=", 1) for folder in printable.split("/")[:-1] if "=" in folder[1:])
    return {unquote(name): None if value in ("", NULL) else unquote(value) for name, value in pairs}


def dataset_files(inside: Mapping[str, File], folder: str) -> list[File]:
    """The files of a folder that is one table, in order. `inside` has all its files, by their relative paths.

    Markers and logs such as _SUCCESS are not data. A Delta table keeps replaced files, so it cannot be read this way.
    """
    data = sorted(path for path in inside if not re.search(r"(^|/)(\.|_[^/=]*(/|$))", path))
    is_table = data and all(partitions_of(path) or path.endswith(".parquet") for path in data)
    if not is_table or any("_delta_log/" in path for path in inside):
        message = f"{quoted(folder, 200)} is a folder. Name its files, or give a pattern such as 'folder/*.csv'."
        raise Invalid(message, "unreadable_file")
    return [inside[path] for path in data]
