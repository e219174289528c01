"""Which tables a model has learned from, kept so that its card does not grow with every append.

The card lists the fingerprints of the first table and the latest few. The others are 64-bit hashes in
`Model.unlisted_tables`, which only an append or a promotion reads.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from linserve.model.card import Provenance

LISTED_TABLES = 10

TableHashes = NDArray[np.uint64]


def table_hashes(fingerprints: Sequence[str]) -> TableHashes:
    return np.array([xxh3_64_intdigest(fingerprint.encode()) for fingerprint in fingerprints], np.uint64)


def learned_tables(provenance: Provenance, unlisted: TableHashes | None) -> TableHashes:
    listed = table_hashes(provenance.fingerprints)
    return listed if unlisted is None else np.concatenate([unlisted, listed])


def with_table(before: Provenance, unlisted: TableHashes | None, new: str) -> tuple[list[str], TableHashes | None]:
    """The fingerprints to list, and the unlisted tables, after appending the table whose fingerprint is `new`."""
    first, *rest = *before.fingerprints, new
    latest, older = rest[1 - LISTED_TABLES :], table_hashes(rest[: 1 - LISTED_TABLES])
    if len(older):
        unlisted = older if unlisted is None else np.concatenate([unlisted, older])
    return [first, *latest], unlisted
