"""Names, counts and dates as people read them on a page, and the filters that templates use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from markupsafe import Markup

from linserve.model.metric_names import measured
from linserve.options import ALGORITHMS
from linserve.report.figures import figure, interval, metric_figure, metric_interval, p_value, percent
from linserve.terms.levels import spelled

TITLES = {name: algorithm.title for name, algorithm in ALGORITHMS.items()}
# XML forbids some of these, and the others would reorder the text around them.
UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# The characters that fit in a table's column of names on a phone.
NARROW_COLUMN = 22
# Where a name may wrap, the best places first: between a term's parts, between words, and in camelCase.
BREAKS = tuple(map(re.compile, (r"(?<=[=:])", r"(?<=[_/])|(?<=\.)(?!\d)", r"(?<=[a-z])(?=[A-Z])")))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def moment(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).strftime("%d %b %Y, %H:%M UTC").lstrip("0")


def shown(value: object, width: int = 200) -> str:
    """A user's name or label, cut in the middle to `width` columns. A Chinese character takes two."""
    text = _showable(value)
    if len(text) <= width and width_of(text) <= width:
        return text
    return _start(text, width // 2) + "…" + _start(text[::-1], (width - 1) // 2)[::-1]


def shown_apart(values: Iterable[object], width: int) -> list[str]:
    """As `shown`, but different values stay different: each keeps the places where it departs from the others.

    Those that `width` is too narrow to tell apart are numbered.
    """
    originals = [spelled(value) for value in values]
    texts = {original: _showable(original) for original in originals}
    labels = {original: _abbreviated(text, texts.values(), width) for original, text in texts.items()}
    if len(set(labels.values())) < len(labels):
        uses = Counter(labels.values())
        for number, (original, label) in enumerate(labels.items(), 1):
            if uses[label] > 1:
                labels[original] = shown(label, width - len(suffix := f" #{number}")) + suffix
    return [labels[original] for original in originals]


def wrappable(value: object, width: int = 200) -> Markup:
    """As `shown`, in HTML that lets a long name wrap between its words, which a browser does only at spaces."""
    words = shown(value, width).split(" ")
    return Markup(" ").join(map(_with_breaks, words))


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _showable(value: object) -> str:
    return UNSHOWABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", spelled(value))


def _with_breaks(word: str) -> Markup:
    pieces = [word]
    for pattern in BREAKS:
        pieces = [part for text in pieces for part in (pattern.split(text) if len(text) > NARROW_COLUMN else [text])]
    return Markup("<wbr>").join(filter(None, pieces))


def _start(text: str, width: int) -> str:
    text = text[:width]
    while width_of(text) > width:
        text = text[:-1]
    return text


def _abbreviated(text: str, others: Iterable[str], width: int) -> str:
    """The text's two ends and each place where it first differs from another, with as much around them as fits."""
    if width_of(text) <= width:
        return text
    places = sorted({0, len(text), *(_first_difference(text, other) for other in others)})
    tries = (_excerpts(text, places, reach) for reach in range(width, 0, -1))
    return next((label for label in tries if width_of(label) <= width), shown(text, width))


def _first_difference(text: str, other: str) -> int:
    return next((index for index, character in enumerate(text) if character != other[index : index + 1]), len(text))


def _excerpts(text: str, places: Sequence[int], reach: int) -> str:
    """`reach` characters from each of `places` and a third as many before it, with an ellipsis for the rest."""
    label, done = "", 0
    for place in places:
        start = place - (reach if place == len(text) else reach // 3)
        label += "…" + text[start : place + reach] if start > done + 1 else text[done : place + reach]
        done = place + reach
    return label


FILTERS: dict[str, Callable[..., Any]] = {
    "figure": figure,
    "interval": interval,
    "metric": metric_figure,
    "metric_interval": metric_interval,
    "percent": percent,
    "p_value": p_value,
    "measured": measured,
    "counted": counted,
    "moment": moment,
    "shown": shown,
    "wrappable": wrappable,
    "algorithm_name": TITLES.get,
}
