"""Which tables a model has learned from, kept so that its card does not grow with every append.

The card lists the fingerprints of the first table and the latest few. The others are 64-bit hashes in
`Model.unlisted_tables`, which only an append or a promotion reads.
"""

import numpy as np

from linserve.model.card import Provenance
from linserve.model.hashing import Hashes, hash_texts

LISTED_TABLES = 10


def learned_tables(provenance: Provenance, unlisted: Hashes | None) -> Hashes:
    listed = hash_texts(provenance.fingerprints)
    return listed if unlisted is None else np.concatenate([unlisted, listed])


def with_table(before: Provenance, unlisted: Hashes | None, new: str) -> tuple[list[str], Hashes | None]:
    """The fingerprints to list, and the unlisted tables, after appending the table whose fingerprint is `new`."""
    first, *rest = *before.fingerprints, new
    latest, older = rest[1 - LISTED_TABLES :], hash_texts(rest[: 1 - LISTED_TABLES])
    if len(older):
        unlisted = older if unlisted is None else np.concatenate([unlisted, older])
    return [first, *latest], unlisted
