"""Messages in the console's words. Those of the API name options, commands and headers where a page has a control."""

from msgspec.structs import replace

from linserve.model import Card
from linserve.store.promotion.gate import HELD_BACK
from linserve.terms.notes import Note

# Each page hands these to its script too, for the errors that come from the API.
PHRASES = {
    "Name it in features to use it": "Tick it in the table of columns to use it",
    "list it in categorical or exclude": "set its type to category, or untick it",
    "list it in categorical": "set its type to category",
    "List the column in categorical": "Set the column's type to category",
    "the version in like": "the earlier version",
    "Set sheet for another": "Pick another sheet on the Train page",
    "then send 'Authorization: Bearer <token>'": "then enter that token here",
    " Send it as 'Authorization: Bearer <token>'.": "",
    "does not allow this. Send": "does not allow this. Enter",
    "Row 0: ": "",
}


def reworded(message: str) -> str:
    for phrase, replacement in PHRASES.items():
        message = message.replace(phrase, replacement)
    return message


def reworded_notes(card: Card) -> list[Note]:
    """The card's notes, but for the reason that it is held back, which stands beside the Promote button."""
    return [replace(note, message=reworded(note.message)) for note in card.notes if note.code != HELD_BACK]
