"""A version that learned from traffic reads tables, and is tested, as the version that served the traffic was."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import linserve


def short_date(value):
    return f"{date(1940, 1, 1) + timedelta(200 * value):%d/%m/%y}"


@pytest.mark.filterwarnings("ignore:.x. can be read two ways")
@pytest.mark.parametrize(
    ("written", "options", "cell"),
    [
        ("{}%".format, {}, "25%"),
        ("{} kg".format, {}, "25 kg"),
        ("03:{:02}".format, {"time_format": "mm:ss"}, "03:25"),
        (short_date, {"century_start": 1930}, "03/04/55"),
    ],
)
def test_callers_write_their_values_as_before(tmp_path, written, options, cell):
    values = np.random.default_rng(0).integers(1, 60, 200)
    table = pl.DataFrame({"x": list(map(written, values.tolist())), "y": values + np.sin(np.arange(200))})
    first = linserve.train(table, target="y", name="m", store=tmp_path, **options)
    linserve.Traffic("m", tmp_path).feedback(table)

    second = linserve.train(like="m", from_feedback=True, store=tmp_path)

    request = pl.DataFrame({"x": [cell]})
    assert second.card.inputs == first.card.inputs
    assert second.predict(request) == pytest.approx(first.predict(request))


@pytest.mark.parametrize("ids", [None, np.random.default_rng(0).permutation(200)])
def test_a_series_is_still_tested_on_its_latest_days(tmp_path, ids):
    days = np.arange(400)
    table = pl.DataFrame({"day": np.datetime64("2023-01-01") + days, "y": days + 30 * np.sin(days / 9)})
    linserve.train(table[:200], target="y", name="m", store=tmp_path)
    later = table[200:]
    linserve.Traffic("m", tmp_path).feedback(later if ids is None else later.with_columns(id=ids))

    from_traffic = linserve.train(like="m@1", from_feedback=True, store=tmp_path)

    from_table = linserve.train(later, like="m@1", store=tmp_path)
    assert from_traffic.card.options["order_by"] == "day"
    assert from_traffic.card.metrics.test["rmse"] == pytest.approx(from_table.card.metrics.test["rmse"])


def test_a_table_without_a_header_is_still_read(tmp_path):
    (file := tmp_path / "rows.csv").write_text("".join(f"{x},{2 * x + x % 3}\n" for x in range(60)))
    first = linserve.train(file, header="none", target="column_2", name="m", store=tmp_path / "store")
    traffic = linserve.Traffic("m", tmp_path / "store")
    traffic.feedback(file)

    second = linserve.train(like="m", from_feedback=True, store=traffic.store)

    assert second.predict(file) == pytest.approx(first.predict(file))
