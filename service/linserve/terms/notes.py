"""A decision made on the user's behalf, as the model card records it."""

import msgspec


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    column: str | None = None
