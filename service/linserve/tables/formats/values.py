"""Columns of Python values, which may mix numbers, text, booleans and dates."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from linserve.tables.formats.parts import Piece, text_piece
from linserve.terms.levels import BOOLEAN_LEVELS

EXACT_INTEGERS = 2**53
NESTED = (list, tuple, dict, set, bytes, np.ndarray)
BOOLEANS = (bool, np.bool_)


def piece_of_values(values: Sequence[Any]) -> Piece:
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, NESTED) for kind in kinds):
        piece = piece_of_values([math.inf if isinstance(value, NESTED) else value for value in values])
        return replace(piece, kind="nested")
    if kinds <= {int, float}:
        with suppress(OverflowError):
            floats = np.fromiter(values, np.float64, len(values))
            if int not in kinds or not (np.abs(floats) >= EXACT_INTEGERS).any():
                return Piece(floats)
    if kinds == {str}:
        return text_piece(_strings(values))
    numeric = {kind for kind in kinds if issubclass(kind, Real | Decimal) and not issubclass(kind, BOOLEANS)}
    typed = [type(value) in numeric and not _is_long(value) for value in values]
    pairs = list(zip(values, typed, strict=True))
    numbers = np.array([_number(value) if is_typed else math.nan for value, is_typed in pairs])
    texts = _strings([None if is_typed else _text(value) for value, is_typed in pairs])
    return text_piece(texts, numbers if numeric else None)


def series_of_values(values: Sequence[Any], kinds: set[type] | None = None) -> pl.Series:
    """The values as they are if they share a type, and else as text. `kinds` are the whole column's types."""
    kinds = (set(map(type, values)) if kinds is None else kinds) - {type(None)}
    for allowed, dtype in (({bool}, pl.Boolean), ({int}, pl.Int64), ({int, float}, pl.Float64)):
        if kinds and kinds <= allowed and not any(map(_is_long, values)):
            return pl.Series(values, dtype=dtype, strict=False)
    return _strings([_text(value) for value in values])


def kinds_of(values: Sequence[Any]) -> set[type]:
    """The values' types, with an integer too long for a float counted as text."""
    kinds = set(map(type, values))
    return kinds | {str} if int in kinds and any(map(_is_long, values)) else kinds


def _is_long(value: Any) -> bool:
    return type(value) is int and abs(value) >= EXACT_INTEGERS


def _number(value: Any) -> float:
    return math.nan if isinstance(value, Decimal) and value.is_nan() else float(value)


def _text(value: Any) -> str | None:
    if isinstance(value, BOOLEANS):
        return BOOLEAN_LEVELS[bool(value)]
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, int):
        return f"{Decimal(value):f}"
    # pandas' own markers of a missing value, known by name so that pandas is not imported.
    return None if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def _strings(texts: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except (UnicodeEncodeError, TypeError):
        # JSON can spell half of a surrogate pair, which is not text.
        return pl.Series([text and text.encode(errors="replace").decode() for text in texts], dtype=pl.String)
