"""A classifier's positive class and threshold, and the notes on a class that it fails to find."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.errors import Invalid, listed, quoted
from linserve.tables.table import Block, Table
from linserve.terms.levels import LevelMatcher, Recoding, spelled
from linserve.terms.notes import Note
from linserve.training.design.rows import LabelledRowReader, Target
from linserve.training.mapping import Mapper
from linserve.training.plan.counts import labelled_reader
from linserve.training.plan.plan import Plan

# The first of two classes is the positive one if it has under this share of the rows. Nearer to a half, chance would
# move the choice from one table to the next.
RARE_SHARE = 0.4
LOW_RECALL = 0.1
MISSED_CLASS_NOTES = NEVER_PREDICTED, SELDOM_FOUND = "class_never_predicted", "class_seldom_found"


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


def threshold_notes(target: Target) -> Iterator[Note]:
    """Without `positive`, a request's threshold refers to the second class even when the first is the rare one."""
    cut, classes = target.family.cut, target.classes or ()
    if cut and cut.threshold is not None and cut.position != target.family.positive_class:
        own, other = quoted(classes[cut.position]), quoted(classes[1 - cut.position])
        message = f"threshold is a probability of {own}, as in a prediction. For one of {other}, give that as positive."
        yield Note("threshold_class", message, target.name)


def missed_class_notes(target: Target, counts: list[list[float]] | None, rows: str) -> Iterator[Note]:
    """One for each class that occurs but is never predicted or, of two, seldom found. `rows` names those counted."""
    confusion = counts or []
    for k, label in enumerate(target.classes or ()):
        actual, predicted, found = sum(confusion[k]), sum([row[k] for row in confusion]), confusion[k][k]
        count = f"{actual:,.0f}" if actual >= 1 else f"{actual:.2g}"
        way_out = " Give it as positive, with a lower threshold, to catch more." * (target.count == 2)
        if actual and not predicted:
            message = f"The class {quoted(label)} is never predicted in the {rows} rows, though it has {count} of them."
            yield Note(NEVER_PREDICTED, message + way_out, target.name)
        elif target.count == 2 and found < LOW_RECALL * actual:
            message = f"The class {quoted(label)} has {count} of the {rows} rows, and the model finds {found:,.0f}."
            yield Note(SELDOM_FOUND, message + way_out, target.name)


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
