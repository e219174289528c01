"""How training tells its caller where it is."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """`fraction` is the share of this stage that is done, when known. `detail` is a line worth keeping in a log."""

    stage: str
    fraction: float | None = None
    detail: str = ""


Reporter = Callable[[Progress], None]


def unreported(progress: Progress) -> None:
    """The reporter for a caller that does not listen."""
