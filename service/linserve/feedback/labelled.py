"""Labelled traffic as an ordinary table, to train or compare on."""

from collections.abc import Sequence

import polars as pl

from linserve.errors import Invalid, listed, quoted
from linserve.feedback.records import inputs_of
from linserve.feedback.traffic import Traffic
from linserve.model.hashing import Hashes, hash_texts
from linserve.store.traffic import DAY, now
from linserve.terms.levels import UNSEEN_LEVEL
from linserve.terms.names import Names


def labelled_table(
    traffic: Traffic,
    inputs: Sequence[str],
    target: str,
    days: float | None,
    time_column: str | None = None,
    sort_by: str | None = None,
) -> tuple[pl.DataFrame, Hashes]:
    """The inputs and the target of each id, oldest first or by the input `sort_by`, and the ids' hashes.

    The records of a version that lacked one of the inputs are left out, since its absence there is no gap.
    """
    since, frames = 0 if days is None else now() - int(days * DAY), []
    lacking: list[str] = []
    for block in traffic.labelled_blocks():
        block = block.filter(pl.col("time").to_physical() >= since)
        values = inputs_of(block)
        names = Names(values.columns)
        if absent := [name for name in inputs if not names.get(name)]:
            lacking = absent
        elif block.height:
            columns = [values[names.require(name, "an input")] for name in inputs]
            # Numbered, so that no name of the user's can clash with `id` or `time`.
            numbered = (series.alias(str(at)) for at, series in enumerate([*columns, block["actual"]]))
            frames.append(block.select("id", "time").with_columns(numbered))
    if not frames:
        raise _nothing_labelled(traffic.name, days, lacking)
    first = [] if sort_by is None else [str(inputs.index(sort_by))]
    rows = pl.concat(frames, how="vertical_relaxed").sort(*first, "time", "id")
    table = rows.drop("id", "time").with_columns(pl.col(pl.String).replace(UNSEEN_LEVEL, None))
    table.columns = [*inputs, target]
    if time_column:
        table = table.with_columns(rows["time"].dt.replace_time_zone(None).alias(time_column))
    return table, hash_texts(rows["id"].to_list())


def _nothing_labelled(name: str, days: float | None, lacking: Sequence[str]) -> Invalid:
    if lacking:
        message = f"The labelled traffic of {quoted(name)} lacks {listed(lacking)}, which its versions did not take."
        return Invalid(f"{message} Use a table that has them.", "missing_column", column=lacking[0])
    period = "" if days is None else f" from the last {days:g} days"
    way_out = "Record its predictions and send their outcomes, or use a table."
    return Invalid(f"{quoted(name)} has no labelled traffic{period}. {way_out}", "no_labelled_traffic")
