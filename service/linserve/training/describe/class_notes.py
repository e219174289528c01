"""The notes on a classifier's threshold, and on a class that it fails to find."""

from collections.abc import Iterator

from linserve.errors import quoted
from linserve.terms.notes import Note
from linserve.training.design.target import Target

LOW_RECALL = 0.1
MISSED_CLASS_NOTES = NEVER_PREDICTED, SELDOM_FOUND = "class_never_predicted", "class_seldom_found"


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
