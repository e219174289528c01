"""Whether incomplete rows are dropped or imputed, and what the inputs are as a result."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.errors import Invalid, listed, quoted
from linserve.families import family_of
from linserve.options import Options
from linserve.tables.table import Table
from linserve.terms.inputs import Input
from linserve.terms.notes import Note
from linserve.training.design.target import Target
from linserve.training.mapping import Mapper
from linserve.training.plan.counts import RowTotals, count_rows, labelled_reader
from linserve.training.plan.informative_gaps import gaps_are_informative
from linserve.training.plan.proportions import holds_proportions

MOST_DROPPED = 0.1


class MissingHandling(Struct, frozen=True):
    """`inputs` accept every level and gap that the table has, even in rows that are not `used`.

    `gapped` names those that have missing cells in the used rows, and `targets` are the target's values there.
    """

    inputs: tuple[Input, ...]
    gapped: frozenset[str]
    imputes: bool
    labelled: int
    used: int
    targets: Vector
    notes: list[Note]
    has_proportions: bool


def handle_missing(
    table: Table, names: Sequence[str], target: str, options: Options, mapper: Mapper
) -> MissingHandling:
    # A row without its exposure is dropped like one without its target, and a prediction needs it.
    inputs = [
        replace(column.input(), imputed=True)
        if (column.missing or options.missing == "impute") and column.name != options.exposure
        else column.input()
        for column in map(table.columns.__getitem__, names)
    ]
    gapped = [column for column in inputs if column.imputed and table.columns[column.name].missing]
    response = Target(target, exposure=options.exposure)
    classify = family_of(options.algorithm).has_classes
    totals = count_rows(table, gapped, response, options.weights, classify, mapper)
    gaps = {column.name: count for column, count in zip(gapped, totals.gaps.tolist(), strict=True) if count}
    labelled, is_auto = totals.labelled, options.missing == "auto"
    imputes = options.missing == "impute" or (
        is_auto and labelled.rows - totals.complete.rows > MOST_DROPPED * labelled.rows
    )
    has_proportions = classify and holds_proportions(table.columns[target], labelled, options.weights is not None)
    are_informative = False
    if is_auto and gaps and not imputes:
        reader = labelled_reader(table, gapped, response, options.weights)
        classes = labelled.targets if classify and not has_proportions else None
        imputes = are_informative = gaps_are_informative(table, reader, classes, mapper)
    used = labelled if imputes else totals.complete
    if not used.rows:
        raise _no_rows(totals, gaps, response, options.weights)
    notes = _unlabelled_notes(table, totals, response, options.weights)
    if gaps:
        notes.append(_gaps_note(totals, gaps, imputes, target if are_informative else None))
    filled = frozenset(gaps if imputes else ())
    return MissingHandling(
        tuple(inputs), filled, imputes, labelled.rows, used.rows, used.targets, notes, has_proportions
    )


def _no_rows(totals: RowTotals, gaps: dict[str, int], target: Target, weights: str | None) -> Invalid:
    if totals.labelled.rows:
        worst = sorted(gaps, key=gaps.__getitem__, reverse=True)
        message = f"No row is complete: there are gaps in {listed(worst)}. Exclude those, or set missing to impute."
        return Invalid(message, "no_rows")
    weighed = f" and a positive weight in {quoted(weights)}" if weights else ""
    exposed = f" and the exposure {quoted(target.exposure)}" if target.exposure else ""
    message = f"No row has a value for the target {quoted(target.name)}{exposed}{weighed}."
    return Invalid(message, "no_rows", column=target.name)


def _unlabelled_notes(table: Table, totals: RowTotals, target: Target, weights: str | None) -> list[Note]:
    if not (unlabelled := table.rows - totals.labelled.rows):
        return []
    weighed = f", or no positive weight in {quoted(weights)}" if weights else ""
    exposed = f", or no exposure in {quoted(target.exposure)}" if target.exposure else ""
    message = (
        f"Dropped {unlabelled:,} of {table.rows:,} rows with no value for {quoted(target.name)}{exposed}{weighed}."
    )
    return [Note("rows_without_target", message, target.name)]


def _gaps_note(totals: RowTotals, gaps: dict[str, int], imputes: bool, differing_target: str | None) -> Note:
    share = f"{totals.labelled.rows - totals.complete.rows:,} of {totals.labelled.rows:,} rows"
    where = ", ".join(f"{quoted(name)} ({count:,})" for name, count in list(gaps.items())[:40])
    where += f" and {len(gaps) - 40} more columns" if len(gaps) > 40 else ""
    column = next(iter(gaps)) if len(gaps) == 1 else None
    if not imputes:
        later = "In a prediction, such a gap counts as the mean, or as a category's average effect."
        return Note("rows_dropped", f"Dropped {share} with missing cells, in {where}. {later}", column)
    why = f", because {quoted(differing_target)} differs in those rows" if differing_target else ""
    method = "A missing number counts as the mean plus an indicator term, a missing category as its own level."
    return Note("missing_imputed", f"Imputed the missing cells of {share}, in {where}{why}. {method}", column)
