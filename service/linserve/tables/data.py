"""Wrappers that say what a value is, so that text from a request is never taken for a path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar


@dataclass(frozen=True)
class Upload:
    """A file's content, in memory or on disk. `name` is only for messages."""

    content: Path | bytes
    name: str


@dataclass(frozen=True)
class Records:
    """Decoded JSON: a list of row objects, or an object of columns."""

    value: Any


@dataclass(frozen=True, eq=False)
class Arrays:
    """Inputs and a target given apart. The inputs are x1, x2, ..., or a frame's own columns."""

    X: Any
    y: Any
    target: ClassVar[str] = "y"
