"""A decision made on the user's behalf, as the model card records it."""

from linserve.subscriptable import Subscriptable


class Note(Subscriptable, frozen=True, omit_defaults=True):
    code: str
    message: str
    column: str | None = None
