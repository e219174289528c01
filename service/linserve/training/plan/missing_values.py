"""Whether incomplete rows are dropped or imputed, and what the inputs are as a result."""

from collections.abc import Sequence
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from linserve.errors import Invalid, listed, quoted
from linserve.options import Options
from linserve.tables.table import Table
from linserve.terms.inputs import Input, Vector
from linserve.terms.notes import Note
from linserve.training.mapping import Mapper
from linserve.training.plan.counts import Census, take_census

MOST_DROPPED = 0.1


class Coverage(Struct, frozen=True):
    """`inputs` hold only the levels that occur in the `used` rows. `gapped` ones have imputed cells there."""

    inputs: tuple[Input, ...]
    gapped: frozenset[str]
    imputes: bool
    used: int
    targets: Vector
    notes: list[Note]


def cover(table: Table, names: Sequence[str], target: str, options: Options, mapper: Mapper) -> Coverage:
    inputs = [Input(c.name, c.type, c.levels, False, c.unit) for c in map(table.columns.__getitem__, names)]
    census = take_census(table, inputs, target, options.weights, options.algorithm == "logistic", mapper)
    labelled = census.labelled
    gaps = {names[index]: int(labelled.gaps[index]) for index in labelled.gaps.nonzero()[0].tolist()}
    too_many = labelled.rows - census.complete.rows > MOST_DROPPED * labelled.rows
    imputes = options.missing == "impute" or (options.missing == "auto" and too_many)
    used = labelled if imputes else census.complete
    if not used.rows:
        raise _no_rows(census, gaps, target, options.weights)
    for index, occurs in used.occurs.items():
        inputs[index] = replace(inputs[index], levels=tuple(compress(inputs[index].levels, occurs)))
    if imputes:
        inputs = [replace(c, imputed=c.name in gaps or options.missing == "impute") for c in inputs]
    return Coverage(
        inputs=tuple(inputs),
        gapped=frozenset(gaps if imputes else ()),
        imputes=imputes,
        used=used.rows,
        targets=used.targets,
        notes=_notes(table, census, gaps, imputes, target, options.weights),
    )


def _no_rows(census: Census, gaps: dict[str, int], target: str, weights: str | None) -> Invalid:
    if census.labelled.rows:
        worst = sorted(gaps, key=gaps.__getitem__, reverse=True)
        message = f"No row is complete: there are gaps in {listed(worst)}. Exclude those, or set missing to impute."
        return Invalid(message, "no_rows")
    weighed = f" and a positive weight in {quoted(weights)}" if weights else ""
    return Invalid(f"No row has a value for the target {quoted(target)}{weighed}.", "no_rows", column=target)


def _notes(
    table: Table, census: Census, gaps: dict[str, int], imputes: bool, target: str, weights: str | None
) -> list[Note]:
    notes = []
    if unlabelled := table.rows - census.labelled.rows:
        weighed = f", or no positive weight in {quoted(weights)}" if weights else ""
        message = f"Dropped {unlabelled:,} of {table.rows:,} rows with no value for {quoted(target)}{weighed}."
        notes.append(Note("rows_without_target", message, target))
    if gaps:
        share = f"{census.labelled.rows - census.complete.rows:,} of {census.labelled.rows:,} rows"
        where = ", ".join(f"{quoted(name)} ({count:,})" for name, count in list(gaps.items())[:40])
        where += f" and {len(gaps) - 40} more columns" if len(gaps) > 40 else ""
        column = next(iter(gaps)) if len(gaps) == 1 else None
        if imputes:
            method = "A missing number counts as the mean plus an indicator term, a missing category as its own level."
            notes.append(Note("missing_imputed", f"Imputed the missing cells of {share}, in {where}. {method}", column))
        else:
            notes.append(Note("rows_dropped", f"Dropped {share} with missing cells, in {where}.", column))
    return notes
