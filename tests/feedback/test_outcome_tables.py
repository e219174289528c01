"""Outcomes as people export them: with units, with ids of many types, and with ids in the rows or repeated."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import polars as pl
import pytest

import linserve
from linserve.errors import Invalid
from tests.feedback.support import sales, serve


def codes(receipt):
    return [note.code for note in receipt.notes]


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ("{}%", {}, 25),
        ("{}%", {"percent": "fraction"}, 0.25),
        ("0:01:{:02}", {}, 85),
        ("01:{:02}", {"time_format": "mm:ss"}, 85),
        ("${}", {}, 25),
        ("{} kg", {}, 25),
    ],
)
def test_an_outcome_may_be_written_as_the_target_was(tmp_path, written, options, expected):
    table = pl.DataFrame({"x": np.arange(50) % 7, "y": list(map(written.format, range(1, 51)))})
    linserve.train(table, target="y", algorithm="linear", name="m", store=tmp_path, **options)
    traffic = linserve.Traffic("m", tmp_path)

    receipt = traffic.feedback(instances=[[1.5]], actuals=[written.format(25)])

    assert codes(receipt) == []
    assert traffic.labelled()["actual"].to_list() == [expected]


def test_a_percentage_is_refused_if_training_saw_none(traffic):
    with pytest.raises(Invalid, match="set percent to points"):
        traffic.feedback(ids=["a"], actuals=["25%"])


def test_an_inputs_percentages_do_not_decide_the_scale_of_an_outcome(tmp_path):
    table = pl.DataFrame({"x": [f"{row % 7}%" for row in range(50)], "y": np.linspace(0.1, 0.6, 50)})
    linserve.train(table, target="y", name="m", store=tmp_path)
    traffic = linserve.Traffic("m", tmp_path)
    with pytest.raises(Invalid, match="set percent to points"):
        traffic.feedback(instances=[["3%"]], actuals=["25%"])
    traffic.feedback(instances=[["3%"]], actuals=["25%"], percent="fraction")
    assert traffic.labelled().select("input_x", "actual").rows() == [(3, 0.25)]


@pytest.mark.parametrize(("column", "options"), [("id", {}), ("ID", {}), ("order", {"id_column": "order"})])
def test_instances_that_hold_their_ids_label_their_records_once(traffic, model, column, options):
    table = sales(5, seed=1).with_row_index(column)
    serve(traffic, model, table, range(5))
    rows = table.select(column, "area", "city")

    traffic.feedback(instances=rows, actuals=table["price"] + 100, **options)
    traffic.feedback(instances=rows.to_dicts(), actuals=table["price"], **options)

    labelled = traffic.labelled()
    assert labelled["source"].to_list() == ["predict"] * 5
    assert labelled["actual"].to_list() == table["price"].to_list()


def test_instances_may_hold_their_time(traffic):
    rows = [{"area": 80, "city": "Nice", "sold_on": "2024-03-01"}]
    traffic.feedback(instances=rows, actuals=[300], time_column="sold_on")
    assert [period.day for period in traffic.performance().periods] == ["2024-03-01"]


def test_rows_that_a_later_one_replaces_are_counted_in_a_note(traffic, tmp_path):
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    files[0].write_text("id,price\n1.23457E+14,300\n1.23457E+14,310\na,320\n")
    files[1].write_text("id,price\na,330\nb,340\n")

    (note,) = traffic.feedback(files).notes

    assert note.code == "repeated_ids"
    assert note.message.startswith("2 of 5 rows do not count, because a later row has the same id, such as '1.23457E")
    assert codes(traffic.feedback(files[1])) == []


def test_a_database_s_decimals_and_uuids_are_ids(traffic, model, tmp_path):
    long, uuid = 10**30 + 1, UUID(int=7)
    serve(traffic, model, sales(3, seed=1), [long, 2.5, uuid])
    ids = pl.Series([Decimal(long), Decimal("2.50")], dtype=pl.Decimal(38, 2))
    pl.DataFrame({"id": ids, "price": [300, 310]}).write_parquet(tmp_path / "outcomes.parquet")

    traffic.feedback(tmp_path / "outcomes.parquet")
    traffic.feedback(ids=[uuid], actuals=[320])

    assert traffic.labelled().height == 3


def test_a_date_that_is_refused_as_an_id_is_called_a_date(traffic):
    with pytest.raises(Invalid, match="'id' is the date 2024-01-05"):
        traffic.feedback(pl.DataFrame({"id": [date(2024, 1, 5)], "price": [300]}))
