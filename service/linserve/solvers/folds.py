"""The folds of a cross-validation, as sets of the segments into which rows are divided."""

from typing import NamedTuple

import numpy as np

from linserve.arrays import Mask


class Fold(NamedTuple):
    """One fold of a cross-validation.

    Each mask has an entry for every segment. A fit to the `training` ones is scored on the `validation` ones.
    """

    training: Mask
    validation: Mask


def k_fold(segments: int) -> list[Fold]:
    """Each segment is scored by a fit to all the others."""
    return [Fold(~own, own) for own in np.eye(segments, dtype=bool)]
