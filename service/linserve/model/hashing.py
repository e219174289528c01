"""Hashes of texts, row numbers and group ids, which are the same on every machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from linserve.arrays import Vector

Hashes = NDArray[np.uint64]


def hash_texts(texts: Sequence[str]) -> Hashes:
    """The XXH3 hash of each text. These are stored, so they must never change."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), "<u8", len(texts))


def splitmix(x: Hashes) -> Hashes:
    """The SplitMix64 hash."""
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def uniform_hash(ids: Vector, seed: int) -> Vector:
    """A number in [0, 1) for each id. Different seeds give independent ones."""
    hashed = splitmix(splitmix((ids + 0.0).view(np.uint64)) + np.uint64(seed))
    return (hashed >> np.uint64(11)) / 2.0**53
