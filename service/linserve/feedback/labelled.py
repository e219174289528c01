"""Labelled traffic as an ordinary table, to train or compare on."""

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from linserve.errors import Invalid, listed, quoted
from linserve.feedback.records import inputs_of
from linserve.feedback.traffic import Traffic
from linserve.model import Card, Model
from linserve.model.hashing import Hashes, hash_texts
from linserve.options import Options
from linserve.options.declaration import NO_ORDER
from linserve.store import Store
from linserve.store.traffic import DAY, now
from linserve.tables.read_options import USUAL
from linserve.terms.levels import UNSEEN_LEVEL
from linserve.terms.names import Names, fold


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


def training_table(store: Store, like: Card, options: Options) -> tuple[pl.DataFrame, Hashes]:
    """The table for `from_feedback`, and the hashes of its ids. An `order_by` that is no input is the rows' time."""
    inputs = [column.name for column in like.inputs]
    recorded = Names([*inputs, like.target])
    for option in ("weights", "group_by"):
        if (column := getattr(options, option)) and not recorded.get(column):
            message = f"{option} is {quoted(column)}, but traffic holds only a model's inputs. Set reset to {option}."
            raise Invalid(message, "missing_column", column=column)
    order_by = options.order_by
    is_unrecorded = order_by and fold(order_by) != NO_ORDER and not recorded.get(order_by)
    time_column = order_by if is_unrecorded else None
    # Only a table that is sorted by a date is tested on its latest rows by default, and traffic comes in any order.
    sort_by = None if order_by else Names(inputs).get(like.options.get("order_by") or "")
    return labelled_table(Traffic(like.name, store), inputs, like.target, options.feedback_days, time_column, sort_by)


def with_spelling_of(like: Card, model: Model) -> Model:
    """Records hold values as they were read, so they show neither callers' units nor the layout of their tables."""
    card, earlier = model.card, {(column.name, column.type): column for column in like.inputs}
    inputs = tuple(
        replace(earlier.get((column.name, column.type), column), levels=column.levels, imputed=column.imputed)
        for column in card.inputs
    )
    usual = {name: card.options.get(name) or like.options.get(name) for name in USUAL}
    return model.with_card(inputs=inputs, options=card.options | usual)


def _nothing_labelled(name: str, days: float | None, lacking: Sequence[str]) -> Invalid:
    if lacking:
        message = f"The labelled traffic of {quoted(name)} lacks {listed(lacking)}, which its versions did not take."
        return Invalid(f"{message} Use a table that has them.", "missing_column", column=lacking[0])
    period = "" if days is None else f" from the last {days:g} days"
    way_out = "Record its predictions and send their outcomes, or use a table."
    return Invalid(f"{quoted(name)} has no labelled traffic{period}. {way_out}", "no_labelled_traffic")
