"""The options for a table of outcomes, and the replies about a model's traffic."""

from typing import TYPE_CHECKING, Annotated

import msgspec

from linserve.options import Reading
from linserve.options.declaration import about
from linserve.terms.notes import Note

if TYPE_CHECKING:
    from linserve.store.recording import Recording


class RecordingStatus(msgspec.Struct):
    """A `share` of 0 records nothing. Without `keep_days`, nothing expires."""

    model: str
    share: float
    keep_days: float | None

    @staticmethod
    def of(name: str, recording: "Recording | None") -> "RecordingStatus":
        return (
            RecordingStatus(name, recording.share, recording.keep_days) if recording else RecordingStatus(name, 0, None)
        )


class FeedbackOptions(Reading, frozen=True, kw_only=True):
    """Which columns of a table of outcomes are which, and how to read it."""

    id_column: Annotated[str | None, about("The column of ids.", default="id")] = None
    actual_column: Annotated[str | None, about("The column of outcomes.", default="the model's target, or actual")] = (
        None
    )
    time_column: Annotated[
        str | None, about("For labelled rows, the column that dates them.", default="the time they arrive")
    ] = None


class Receipt(msgspec.Struct):
    """The outcomes are in the store."""

    model: str
    accepted: Annotated[int, about("The rows whose outcome was stored.")]
    scored_by: Annotated[int | None, about("The version that scored them, if they came with their inputs.")]
    notes: list[Note]


class Erased(msgspec.Struct):
    """How many stored rows were removed, and where their values may remain."""

    model: str
    records: int
    outcomes: int
    learned_by: Annotated[list[int], about("The versions whose coefficients were fitted to these rows.")]
    held_by: Annotated[
        list[int], about("The versions that may still hold the rows: unreadable ones, and those that 0.3.0 trained.")
    ]
