"""Keeping each group on one side of the split, and in one fold, however many appended tables it recurs in.

A group's place follows from a hash of its id and from the cuts that the first table chose. So a version keeps those
cuts, and keeps the summaries of its held-out groups apart.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.errors import quoted
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.plan.plan import Plan
from linserve.training.validation.grouped import GroupedSplit
from linserve.training.validation.quantiles import Quantiles
from linserve.training.validation.split import Split


class GroupCuts(Struct, frozen=True):
    """The hash from which groups are held out, if any are, and those between the folds. This is stored."""

    test_size: float
    folds: int
    test_cut: list[float]
    fold_cuts: list[float]

    @staticmethod
    def of(plan: Plan, split: Split) -> "GroupCuts | None":
        """None unless every row so far was split by these cuts. An input's level codes change between tables."""
        if not isinstance(split, GroupedSplit) or (split.first_row and not isinstance(split, ContinuedSplit)):
            return None
        if Names(column.name for column in plan.inputs).get(plan.options.group_by or ""):
            return None
        cuts = GroupCuts.made_by(split)
        # A table with too few groups to fill every part must not decide for later ones.
        return cuts if len(cuts.test_cut) == bool(cuts.test_size) and len(cuts.fold_cuts) == cuts.folds - 1 else None

    @staticmethod
    def made_by(split: GroupedSplit) -> "GroupCuts":
        test_cut = split.test_order.cuts([1 - split.test_size] if split.test_size else [])
        return GroupCuts(split.test_size, split.folds, test_cut.tolist(), split.fold_cuts.tolist())

    def split(self, seed: int) -> "ContinuedSplit":
        test, folds = _evenly(self.test_cut), _evenly(self.fold_cuts)
        return ContinuedSplit(seed, self.test_size, self.folds, test_order=test, fold_order=folds)


class ContinuedSplit(GroupedSplit, frozen=True, kw_only=True):
    """The live version's split, whose summaries are numbered by bucket."""

    def recalled(self, rows: Mapping[int, int]) -> dict[int, int]:
        return {number: number for number in rows}


def with_earlier_groups(plan: Plan, cuts: GroupCuts | None) -> Plan:
    """The plan of an append, with the live version's split if it can be continued, and otherwise with a note."""
    options, split = plan.options, plan.split()
    # A table that is too small to test by default must still keep its groups on their sides.
    keeps_size = cuts and (split.test_size == cuts.test_size or (options.test_size is None and cuts.test_size))
    if cuts and keeps_size and options.test_data is None and cuts.folds == split.folds:
        return replace(plan, options=replace(options, test_size=cuts.test_size), chosen_split=cuts.split(split.seed))
    if not options.group_by or len(split.buckets()) == 1:
        return plan
    message = (
        f"The earlier rows were split differently, so a group of {quoted(options.group_by)} that was in an earlier "
        "table too flatters the test metrics and cross-validation. Train on all the rows to rule that out."
    )
    return replace(plan, notes=[*plan.notes, Note("groups_across_appends", message, options.group_by)])


def _evenly(cuts: list[float]) -> Quantiles:
    return Quantiles(np.array(cuts), np.arange(1, len(cuts) + 1) / (len(cuts) + 1))
