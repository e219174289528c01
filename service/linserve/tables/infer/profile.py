"""What a column holds, counted. Profiles of chunks and files merge in any order, and can be pickled."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress, islice

import numpy as np
import polars as pl

from linserve.tables import limits
from linserve.tables.convert.dates import DateFormats, Dates
from linserve.tables.convert.markers import Markers, standard_markers
from linserve.tables.convert.numbers import Spellings
from linserve.tables.formats.parts import NO_TEXT, Piece

# Enough distinct numbers to tell a column of measurements from one of labels.
VARIETY = 32
HOLDS_A_DIGIT = re.compile(r"\d")


@dataclass
class Profile:
    """`counts` holds how many cells are of each sort, leaving out blanks and markers such as NA:

    - number (with no unit), date, word, nested, declared (a frame's category);
    - among numbers: padded (a leading zero), and point, comma or either, by the decimal mark they can have
      (either_comma counts the likes of 1,234 among the last);
    - among dates: day, month and year, by what can come first, and unordered when that matters.

    `units` counts the numbers that have each unit. `texts` counts each text, until there are too many.
    `words` and `numbers` are a few distinct ones of each. Texts are sorted into those sorts once each: by `finish`,
    or as they come once there are too many to count.
    """

    counts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    texts: Counter[str] | None = field(default_factory=Counter)
    words: set[str] = field(default_factory=set)
    numbers: set[str | float] = field(default_factory=set)

    def merge(self, other: "Profile") -> None:
        self.counts.update(other.counts)
        self.units.update(other.units)
        if self.texts is not None and other.texts is not None:
            self.texts.update(other.texts)
        if other.texts is None or len(self.texts or ()) > limits.MAX_LEVELS:
            self.texts = None
        self.words.update(other.words if len(self.words) < VARIETY else ())
        self.numbers.update(other.numbers if len(self.numbers) < VARIETY else ())

    def add(self, piece: Piece, markers: Markers, formats: DateFormats, parse: bool = True) -> None:
        """Count one more piece. A column known to be a category need not `parse` its text."""
        if piece.kind in ("nested", "category"):
            self.counts["declared" if piece.kind == "category" else "nested"] += 1
        if (values := piece.typed(markers)) is not None:
            present = len(values) - int(np.count_nonzero(np.isnan(values)))
            self.counts["date" if piece.kind == "date" else "number"] += present
            if piece.kind in ("point", "comma"):
                self.counts[piece.kind] += present
            if len(self.numbers) < VARIETY and piece.codes is not None and piece.kind != "date":
                self.numbers.update(np.unique(values[~np.isnan(values)])[:VARIETY].tolist())
        if piece.codes is not None:
            weights = np.bincount(piece.codes - NO_TEXT, minlength=len(piece.texts) + 1)[1:]
            used = (weights > 0) & ~markers.blank(piece.texts)
            self._add_texts(list(compress(piece.texts, used.tolist())), weights[used], formats, parse)

    def finish(self, formats: DateFormats, parse: bool = True) -> None:
        """Call this once, after the last piece and before merging."""
        if self.texts:
            self._sort(list(self.texts), np.array(list(self.texts.values())), formats, parse)

    def _add_texts(self, texts: list[str], weights: np.ndarray, formats: DateFormats, parse: bool) -> None:
        if self.texts is not None and len(self.texts.keys() | texts) > limits.MAX_LEVELS:
            self.finish(formats, parse)
            self.texts = None
        if self.texts is None:
            self._sort(texts, weights, formats, parse)
            return
        for text, weight in zip(texts, weights.tolist(), strict=True):
            self.texts[text] += weight

    def _sort(self, texts: list[str], weights: np.ndarray, formats: DateFormats, parse: bool) -> None:
        word = ~standard_markers(texts)
        # Once it has this many words, nothing that follows can make the column one of figures.
        wordy = self.texts is None and self.counts["word"] > limits.MAX_LEVELS and len(self.words) >= VARIETY
        if parse and not wordy and any(map(HOLDS_A_DIGIT.search, texts)):
            word &= ~self._add_figures(pl.Series(texts, dtype=pl.String), weights, formats)
        self._count(weights, word=word)
        self.merge(Profile(words=set(islice(compress(texts, word), VARIETY))))

    def _add_figures(self, texts: pl.Series, weights: np.ndarray, formats: DateFormats) -> np.ndarray:
        """Count the numbers and dates, and say which texts those are."""
        spellings = Spellings(texts)
        number = spellings.number
        date = np.zeros(len(texts), bool)
        if formats.given is not None or not number.all():
            dates = Dates(texts, formats)
            date = dates.possible()
            orders = {str(order): ~np.isnan(days) for order, days in dates.by_order.items()}
            self._count(weights, date=date, unordered=date & np.isnan(dates.days(None)), **orders)
        number = number & ~date
        dressed = number & spellings.units.is_not_null().to_numpy()
        self._count(
            weights * number,
            number=~dressed,
            padded=spellings.padded(),
            point=~spellings.comma,
            comma=~spellings.point,
            either=spellings.either,
        )
        if dressed.any():
            units = pl.DataFrame({"unit": spellings.units, "cells": weights}).filter(dressed)
            self.units.update(dict(units.group_by("unit").sum().top_k(VARIETY, by="cells").iter_rows()))
        if (spellings.either & number).any():
            self._count(weights * number, either_comma=spellings.either & spellings.has(","))
        self.merge(Profile(numbers=set(texts.filter(number).head(VARIETY))))
        return np.asarray(number | date)

    def _count(self, weights: np.ndarray, **sorts: np.ndarray) -> None:
        self.counts.update({sort: int(weights[chosen].sum()) for sort, chosen in sorts.items()})
