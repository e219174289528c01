"""Counting a column's pieces into its profile.

Each distinct text is parsed once: by `finish_profile`, or as it comes once there are too many to count.
"""

import re
from collections import Counter
from itertools import compress, islice

import numpy as np
import polars as pl

from linserve.tables import limits
from linserve.tables.convert.century import years_of
from linserve.tables.convert.date_text import ORDER_FORMATS, DateFormats
from linserve.tables.convert.dates import Dates, is_digit_date, may_hold_digit_dates
from linserve.tables.convert.markers import Markers, standard_markers
from linserve.tables.convert.number_text import ZERO_GROUP
from linserve.tables.convert.numbers import Spellings, matches
from linserve.tables.convert.times import HOUR, ONE_DIGIT_HOURS, TWO_FIELDS
from linserve.tables.convert.units import SECONDS
from linserve.tables.formats.parts import NO_TEXT, Piece
from linserve.tables.infer.profile import VARIETY, Profile

HOLDS_A_DIGIT = re.compile(r"\d")


def add_piece(profile: Profile, piece: Piece, markers: Markers, formats: DateFormats, parse: bool = True) -> None:
    """Count one more piece. A column known to be a category need not `parse` its text."""
    if piece.kind in ("nested", "category"):
        profile.counts["declared" if piece.kind == "category" else "nested"] += 1
    if (values := piece.typed(markers)) is not None:
        present = len(values) - int(np.count_nonzero(np.isnan(values)))
        if piece.kind == "duration":
            profile.merge(Profile(Counter(dressed=present, duration=present), Counter({SECONDS: present})))
            profile.counts["under_an_hour"] += int(np.count_nonzero(np.abs(values) < HOUR))
        else:
            profile.counts["date" if piece.kind == "date" else "number"] += present
        if piece.kind == "number" and may_hold_digit_dates(np.fmax.reduce(values[:VARIETY])):
            profile.counts["digit_date"] += int(np.count_nonzero(is_digit_date(values)))
        if piece.kind in ("point", "comma"):
            profile.counts[piece.kind] += present
        if len(profile.numbers) < VARIETY and piece.kind != "date":
            # Without text beside them, a few are enough to show that the numbers vary.
            some = values[:VARIETY] if piece.codes is None else np.unique(values)[:VARIETY]
            profile.numbers.update((some if present == len(values) else some[~np.isnan(some)]).tolist())
    if piece.codes is not None:
        weights = np.bincount(piece.codes - NO_TEXT, minlength=len(piece.texts) + 1)[1:]
        used = (weights > 0) & ~markers.blank(piece.texts)
        _add_texts(profile, list(compress(piece.texts, used.tolist())), weights[used], formats, parse)


def finish_profile(profile: Profile, formats: DateFormats, parse: bool = True) -> None:
    """Call this once, after the last piece and before merging."""
    if profile.texts:
        _sort(profile, list(profile.texts), np.array(list(profile.texts.values())), formats, parse)


def _add_texts(profile: Profile, texts: list[str], weights: np.ndarray, formats: DateFormats, parse: bool) -> None:
    if profile.texts is not None and len(profile.texts.keys() | texts) > limits.MAX_LEVELS:
        finish_profile(profile, formats, parse)
        profile.texts = None
    if profile.texts is None:
        _sort(profile, texts, weights, formats, parse)
        return
    for text, weight in zip(texts, weights.tolist(), strict=True):
        profile.texts[text] += weight


def _sort(profile: Profile, texts: list[str], weights: np.ndarray, formats: DateFormats, parse: bool) -> None:
    word = ~standard_markers(texts)
    # Once it has this many words, nothing that follows can make the column one of figures.
    wordy = profile.texts is None and profile.counts["word"] > limits.MAX_LEVELS and len(profile.words) >= VARIETY
    if parse and not wordy and any(map(HOLDS_A_DIGIT.search, texts)):
        series = pl.Series(texts, dtype=pl.String)
        spellings, date = Spellings(series), np.zeros(len(texts), bool)
        # 2013Q1 would pass for a number with a unit.
        if formats.given is not None or not spellings.number.all() or spellings.units.count():
            date = _add_dates(profile, Dates(series, formats), weights)
        _add_numbers(profile, series, spellings, weights * (spellings.number & ~date))
        word &= ~(spellings.number | date)
    _count(profile, weights, word=word)
    profile.merge(Profile(words=set(islice(compress(texts, word), VARIETY))))


def _add_dates(profile: Profile, dates: Dates, weights: np.ndarray) -> np.ndarray:
    """Count the dates, and say which texts those are."""
    date = dates.possible()
    orders = {str(order): ~np.isnan(days) for order, days in dates.by_order.items()}
    _count(profile, weights, date=date, unordered=date & np.isnan(dates.days(None)), **orders)
    for order in ORDER_FORMATS if (dates.short & date).any() else ():
        days = dates.days(order)[dates.short]
        profile.short_years |= {(order, year % 100) for year in np.unique(years_of(days[~np.isnan(days)])).tolist()}
    return date


def _add_numbers(profile: Profile, texts: pl.Series, spellings: Spellings, weights: np.ndarray) -> None:
    """`weights` is 0 for the texts that are not numbers."""
    if not (number := weights > 0).any():
        return
    dressed = number & spellings.units.is_not_null().to_numpy()
    point, comma, zero_group = ~spellings.comma, ~spellings.point, spellings.has(ZERO_GROUP)
    _count(profile, weights, number=~dressed, dressed=dressed, padded=spellings.padded(), point=point, comma=comma)
    _count(profile, weights, zero_group_point=zero_group & point, zero_group_comma=zero_group & comma)
    if dressed.any():
        units = pl.DataFrame({"unit": spellings.units, "cells": weights}).filter(dressed)
        profile.units.update(dict(units.group_by("unit").sum().top_k(VARIETY, by="cells").iter_rows()))
    if spellings.either.any():
        _count(profile, weights, either=spellings.either, either_comma=spellings.either & spellings.has(","))
    if spellings.time.any():
        two_fields, one_digit_hours = matches(texts, TWO_FIELDS), matches(texts, ONE_DIGIT_HOURS)
        _count(profile, weights, time=spellings.time, two_fields=two_fields, one_digit_hours=one_digit_hours)
        hours = np.where(spellings.time, np.abs(spellings.values(".")) / HOUR, np.nan)
        _count(profile, weights, under_an_hour=hours < 1, before_six=hours < 6)
        _count(profile, weights, afternoon=hours >= 12, past_midnight=hours > 24)
        _count(profile, weights, off_five_minutes=two_fields & ~matches(texts, "[05]$"))
    if (eight_digits := spellings.has("^[0-9]{8}$") & ~dressed).any():
        _count(profile, weights, digit_date=eight_digits & is_digit_date(spellings.values(".")))
    profile.merge(Profile(numbers=set(texts.filter(number).head(VARIETY))))


def _count(profile: Profile, weights: np.ndarray, **sorts: np.ndarray) -> None:
    profile.counts += Counter({sort: int(weights[chosen].sum()) for sort, chosen in sorts.items()})
