"""Whether the target of a logistic regression holds proportions, and not classes."""

from linserve.tables.table import Column
from linserve.training.plan.counts import MAX_CLASSES, Count


def holds_proportions(target: Column, labelled: Count, is_weighted: bool) -> bool:
    """A few fractions that repeat, such as 0, 0.5 and 1, are classes unless there are weights.

    Where values are too many for classes, a stray one outside 0 to 1 does not count against proportions, so that it is
    refused with its line.
    """
    lowest, rows = labelled.targets, labelled.rows
    if target.type != "number" or target.whole or not len(lowest):
        return False
    inside = (lowest >= 0) & (lowest <= 1)
    if len(lowest) > min(MAX_CLASSES, rows / 2):
        return bool(inside.mean() > 0.5)
    return is_weighted and bool(inside.all())
