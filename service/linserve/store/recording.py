"""A model's recording setting, which is part of its state."""

from typing import Annotated

import msgspec
from msgspec import Meta

from linserve.options.declaration import about

KEEP_DAYS = 30


class RecordingOptions(msgspec.Struct, frozen=True):
    """What is left out stays as it was while the model was last recorded."""

    share: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None, about("The share of rows to record, chosen by id.", default="1")
    ] = None
    keep_days: Annotated[
        Annotated[float, Meta(gt=0, le=36500)] | None,
        about("Days after which records and outcomes expire.", default=str(KEEP_DAYS)),
    ] = None


class Recording(msgspec.Struct, frozen=True):
    """A model has one from its first record or outcome until it is deleted. A `share` of 0 records nothing.

    `generation` is the number of the log entry that began it, and tells the model's files from those of an earlier
    model of the same name. Without `keep_days`, nothing expires.
    """

    generation: int
    share: float = 0.0
    keep_days: float | None = None

    def started(self, options: RecordingOptions) -> "Recording":
        share = (self.share or 1.0) if options.share is None else options.share
        return Recording(self.generation, share, options.keep_days or self.keep_days or KEEP_DAYS)

    def stopped(self) -> "Recording":
        return Recording(self.generation, 0.0, self.keep_days)
