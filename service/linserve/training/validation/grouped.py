"""Test rows and folds that take whole groups, in an order shuffled by a hash of each group's id."""

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.model.hashing import uniform_hash
from linserve.training.validation.quantiles import Quantiles
from linserve.training.validation.split import Numbered, Numbers, Split

FOR_TEST, FOR_FOLDS = 0, 1


class GroupedSplit(Split, frozen=True, kw_only=True):
    """The two shuffles are independent, so that the rows that are not held out still fill every fold."""

    test_order: Quantiles
    fold_order: Quantiles

    scheme = "grouped"

    @staticmethod
    def of(base: Split, groups: Vector) -> "GroupedSplit":
        """`groups` are those of a sample of the rows."""
        test, folds = (Quantiles.of(_shuffled(groups, base.seed, stream)) for stream in (FOR_TEST, FOR_FOLDS))
        return GroupedSplit(base.seed, base.test_size, base.folds, test_order=test, fold_order=folds)

    def held_out(self, rows: Numbered) -> Mask:
        return _shuffled(rows.group, self.seed, FOR_TEST) >= self.test_order.top(self.test_size)

    @property
    def fold_cuts(self) -> Vector:
        return self.fold_order.cuts([fold / self.folds for fold in range(1, self.folds)])

    def segment(self, rows: Numbered) -> Numbers:
        return np.searchsorted(self.fold_cuts, _shuffled(rows.group, self.seed, FOR_FOLDS), "right")


def _shuffled(groups: Vector | None, seed: int, stream: int) -> Vector:
    assert groups is not None
    return uniform_hash(groups, 2 * seed + stream)
