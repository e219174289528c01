"""Which rows of a table a version was trained on, and its honest scores for some of those.

Equal values do not prove that two rows are one: where inputs are few and discrete, fresh rows equal training rows by
chance. Dropping those would leave only the unusual ones, so matches count only when chance cannot explain them.
"""

import math
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Mask, Matrix
from linserve.model import Model
from linserve.model.hashing import Hashes
from linserve.training.comparison.row_hashes import NO_LIMIT, RowHasher, known_rows

SIGMAS = 4
# Where only some training rows are known, it takes this many matches to cast doubt on the rows that cannot be checked,
# and more in a table that is large enough to repeat some by a chance too small to estimate.
FEWEST_MATCHES, UNSEEN_REPEATS = 3, 4
# Under the first chance of a match, equal values mean one row. Past the second, a part of the training table may pass
# for fresh rows.
DISTINCT, INDISTINCT = 0.01, 0.5
LAST_BITS = 2**22 - 1


class Overlap(NamedTuple):
    """`trained` marks the rows that the version has seen, or may have. `held_out` numbers those among them that its
    test fit did not see, and `scores` are what that fit gave them. `is_certain` is false if some may have been missed.
    """

    trained: Mask
    held_out: Indices
    scores: Matrix
    is_certain: bool


def overlap(model: Model, hashes: Hashes, ids: Hashes | None) -> Overlap:
    """`hashes` are those of the table's rows, and `ids` those of their ids if the table is labelled traffic."""
    sample, nothing = model.sample, (np.zeros(0, np.intp), np.zeros((0, len(model.parameters.intercept))))
    if sample is None:
        return Overlap(np.zeros(len(hashes), bool), *nothing, is_certain=False)
    sampled = RowHasher.of(model).of_sample(sample)
    is_held_out = sample.held_out & (not model.card.options.get("test_data"))
    if known := known_rows(model):
        can_tell = hashes <= known.limit
        trained, chance = _matches(hashes, np.sort(known.hashes), can_tell)
        checked = can_tell.sum() / max(len(known.hashes), 1)
        is_complete, is_certain = known.limit == NO_LIMIT, chance < INDISTINCT
        if ids is not None and known.ids is not None:
            by_id = np.isin(ids, known.ids)
            # Ids are exact. Values still catch a row that came again under a new id, if they tell rows apart.
            trained, is_complete, is_certain = by_id | trained if chance < DISTINCT else by_id, True, True
    else:
        can_tell, is_complete, checked = np.zeros(len(hashes), bool), False, len(hashes) / len(sampled)
        trained, chance = _matches(hashes, np.sort(sampled[is_held_out | ~sample.held_out]), ~can_tell)
        is_certain = chance < INDISTINCT
    if not is_complete and trained.sum() >= FEWEST_MATCHES + int(UNSEEN_REPEATS * checked):
        trained |= ~can_tell
    order = np.flatnonzero(is_held_out)[sampled[is_held_out].argsort(kind="stable")]
    rows = np.flatnonzero(trained)
    places = _paired_off(hashes[rows], sampled[order])
    return Overlap(trained, rows[places >= 0], sample.scores[order[places[places >= 0]]], is_certain)


def _matches(hashes: Hashes, known: Hashes, can_tell: Mask) -> tuple[Mask, float]:
    """The rows that are among the sorted `known` ones, and the chance that a fresh row equals one of those.

    That chance is the share of the known rows that equal another (Good and Turing's estimate).
    """
    if not len(known):
        return np.zeros(len(hashes), bool), 0.0
    counts = np.unique(known, return_counts=True)[1]
    chance = 1 - np.count_nonzero(counts == 1) / len(known)
    # A look-up of the last bits rules out most fresh rows, so that only the rest are sorted.
    near = np.isin(hashes & LAST_BITS, known & LAST_BITS, kind="table")
    is_paired, is_equal, rows = near.copy(), near.copy(), int(can_tell.sum())
    is_paired[near], is_equal[near] = _paired_off(hashes[near], known) >= 0, np.isin(hashes[near], known)
    # Equal rows repeat in pairs or more, which doubles the variance of the estimate.
    noise = math.sqrt(rows * chance * (1 - chance) * (1 + 2 * rows / len(known)))
    is_beyond_chance = is_equal.sum() > rows * chance + SIGMAS * noise
    if is_beyond_chance or is_paired.sum() == len(known):
        return is_equal if chance < DISTINCT else is_paired, chance
    return np.zeros(len(hashes), bool), chance


def _paired_off(hashes: Hashes, known: Hashes) -> Indices:
    """Each row's place among the sorted `known` hashes, or -1. The kth row with a hash takes the kth known one."""
    order = hashes.argsort(kind="stable")
    ranked = hashes[order]
    places = known.searchsorted(ranked) + np.arange(len(ranked)) - ranked.searchsorted(ranked)
    found = np.empty(len(hashes), np.intp)
    found[order] = np.where(places < known.searchsorted(ranked, "right"), places, -1)
    return found
