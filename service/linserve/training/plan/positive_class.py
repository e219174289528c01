"""A classifier's positive class and threshold."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.errors import Invalid, listed, quoted
from linserve.tables.table import Block, Table
from linserve.terms.levels import LevelMatcher, Recoding, spelled
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.target import Target
from linserve.training.mapping import Mapper
from linserve.training.plan.counts import labelled_reader
from linserve.training.plan.plan import Plan

# The first of two classes is the positive one if it has under this share of the rows. Nearer to a half, chance would
# move the choice from one table to the next.
RARE_SHARE = 0.4


def with_positive_class(plan: Plan, table: Table, mapper: Mapper) -> Plan:
    """The plan with the options `positive` and `threshold` in its family. By default the rare class is positive."""
    target, options = plan.target, plan.options
    if not target.family.has_classes and options.positive is None and options.threshold is None:
        return plan
    if target.count == 2 and options.positive is None and _first_share(plan, table, mapper) < RARE_SHARE:
        target = replace(target, family=replace(target.family, positive=0))
    # A stored threshold refers to the positive class, however that was chosen.
    positive = options.positive or (positive_label(target) if options.threshold is not None else None)
    target = with_decision(target, positive, options.threshold)
    # A copy of the plan would have to build its encoding again.
    return plan if target == plan.target else replace(plan, target=target)


def with_decision(target: Target, positive: str | None, threshold: float | None) -> Target:
    """The target with another positive class or threshold. A threshold refers to `positive` if that is given."""
    if threshold is not None and target.count != 2:
        kind = f"has {target.count}" if target.count else "is a regression"
        raise Invalid(
            f"threshold needs a model with two classes, and this one {kind}.", "inapplicable_option", option="threshold"
        )
    family = target.family if positive is None else target.family.with_positive(_index_of(positive, target))
    return replace(target, family=family if threshold is None else replace(family, threshold=threshold))


def positive_label(target: Target) -> str | None:
    """The class that precision and recall describe, as the option `positive` names it."""
    index = target.family.positive_class
    return None if index is None or target.classes is None else spelled(target.classes[index])


def _index_of(positive: str, target: Target) -> int:
    if target.classes is None:
        raise Invalid(
            "positive needs a classifier, and this model is a regression.", "inapplicable_option", option="positive"
        )
    index = LevelMatcher([spelled(label) for label in target.classes]).code(positive)
    if index is None:
        classes = f"The classes of {quoted(target.name)} are {listed(target.classes, 20)}."
        raise Invalid(f"positive cannot be {quoted(positive)}. {classes}", "invalid_option", option="positive")
    return index


def _first_share(plan: Plan, table: Table, mapper: Mapper) -> float:
    target = plan.target
    reader = labelled_reader(table, [], Target(target.name), plan.options.weights)
    levels = table.columns[target.name].levels if target.input.levels else ()
    sums = sum(mapper.map(partial(_weight_and_second, reader, target, levels), table.blocks), np.zeros(2))
    return float(1 - sums[1] / sums[0])


def _weight_and_second(reader: LabelledRowReader, target: Target, levels: tuple[str, ...], block: Block) -> Vector:
    rows = reader(block)
    y, is_known = target.codes(Recoding(levels, target.input.levels)(rows.y) if levels else rows.y)
    weights = rows.weights_or_ones
    weights = weights if is_known is None else weights * is_known
    return np.array([weights.sum(), weights @ y])
