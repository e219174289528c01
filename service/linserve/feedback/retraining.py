"""`from_feedback`: train a version on the labelled traffic of an earlier one."""

import dataclasses
from collections.abc import Callable

import polars as pl
from msgspec.structs import replace

from linserve.errors import Invalid, quoted
from linserve.feedback.labelled import labelled_table
from linserve.feedback.traffic import Traffic
from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.options import Options
from linserve.options.declaration import NO_ORDER
from linserve.store import Store
from linserve.tables.read_options import USUAL
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note

# Rows of one time are never parted, so a larger batch leaves too few rows to fit or to test.
LARGEST_BATCH = 2 / 3

Trainer = Callable[[pl.DataFrame, Options], Model]


def train_on_traffic(store: Store, like: Card, options: Options, train: Trainer) -> Model:
    """The new model, which knows its rows by their ids too."""
    time_column = _time_column(like, options)
    table, ids = _training_table(store, like, options, time_column)
    if time_column and table[time_column].unique_counts().to_numpy().max() > LARGEST_BATCH * table.height:
        model = _trained_without_order(table, time_column, options, train)
    else:
        model = train(table, options)
    hashes = model.row_hashes and dataclasses.replace(model.row_hashes, ids=ids)
    return dataclasses.replace(_with_spelling_of(like, model), row_hashes=hashes)


def _time_column(like: Card, options: Options) -> str | None:
    """An `order_by` that traffic does not hold stands for the rows' time."""
    order_by, recorded = options.order_by, Names([*(column.name for column in like.inputs), like.target])
    return order_by if order_by and fold(order_by) != NO_ORDER and not recorded.get(order_by) else None


def _trained_without_order(table: pl.DataFrame, order_by: str, options: Options, train: Trainer) -> Model:
    """The card still passes `order_by` on, since later traffic or a table may have an order."""
    model = train(table.drop(order_by), replace(options, order_by=NO_ORDER))
    message = (
        f"The rows were not ordered by {quoted(order_by)}, because traffic does not hold that column and most of it "
        "came in one batch. To date labelled rows, send them with time_column."
    )
    return model.with_card(
        given_options=(model.card.given_options or {}) | {"order_by": order_by},
        notes=[*model.card.notes, Note("traffic_not_ordered", message, order_by)],
    )


def _training_table(store: Store, like: Card, options: Options, time_column: str | None) -> tuple[pl.DataFrame, Hashes]:
    """The table to train on, and the hashes of its ids."""
    inputs = [column.name for column in like.inputs]
    recorded = Names([*inputs, like.target])
    for option in ("weights", "group_by"):
        if (column := getattr(options, option)) and not recorded.get(column):
            message = f"{option} is {quoted(column)}, but traffic holds only a model's inputs. Set reset to {option}."
            raise Invalid(message, "missing_column", column=column)
    # Only a table that is sorted by a date is tested on its latest rows by default, and traffic comes in any order.
    sort_by = None if options.order_by else Names(inputs).get(like.options.get("order_by") or "")
    return labelled_table(Traffic(like.name, store), inputs, like.target, options.feedback_days, time_column, sort_by)


def _with_spelling_of(like: Card, model: Model) -> Model:
    """Records hold values as they were read, so they show neither callers' units nor the layout of their tables."""
    card, earlier = model.card, {(column.name, column.type): column for column in like.inputs}
    inputs = tuple(
        replace(earlier.get((column.name, column.type), column), levels=column.levels, imputed=column.imputed)
        for column in card.inputs
    )
    usual = {name: card.options.get(name) or like.options.get(name) for name in USUAL}
    return model.with_card(inputs=inputs, options=card.options | usual)
