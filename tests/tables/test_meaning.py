"""A cell means the same in every format, and a model from 0.2.0 reads it as it did then."""

import io
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import linserve
from linserve.store.format.oldest import oldest_format
from linserve.tables import Upload
from linserve.tables.formats.excel.cell_formats import shown_by
from tests.support.tables import read, refusal

FRACTIONS = [0.07, 0.125, 0.25, 0.29, 0.58, 1.5]
SECONDS = [0, 1800, 34200, 34215, 50000, 86399]


def sheet(cells, number_format=None, y=None, corner=(1, 1)):
    book = openpyxl.Workbook()
    top, left = corner
    book.active.cell(top, left, "x"), book.active.cell(top, left + 1, "y")
    for index, cell in enumerate(cells):
        own = book.active.cell(top + 1 + index, left, cell)
        own.number_format = (
            number_format[index] if isinstance(number_format, list) else number_format
        ) or own.number_format
        book.active.cell(top + 1 + index, left + 1, index if y is None else y[index])
    book.save(content := io.BytesIO())
    return Upload(content.getvalue(), "t.xlsx")


def csv(cells, y=None):
    lines = (f'"{cell}",{index if y is None else y[index]}\n' for index, cell in enumerate(cells))
    return Upload(("x,y\n" + "".join(lines)).encode(), "t.csv")


def parquet(cells, y):
    pl.DataFrame({"x": cells, "y": y}).write_parquet(content := io.BytesIO())
    return Upload(content.getvalue(), "t.parquet")


def predict(model, table, folder):
    if isinstance(table, Upload):
        (path := folder / "table").write_bytes(table.content)
        return model.predict(path)
    return model.predict(table)


def as_legacy(model):
    options = {name: value for name, value in model.card.options.items() if name not in ("percent", "century_start")}
    return model.with_card(options=options)


def percents(y):
    texts = [f"{100 * fraction:g}%" for fraction in FRACTIONS]
    return [sheet(FRACTIONS, "0.0%", y, (3, 2)), csv(texts, y), parquet(texts, y), {"x": texts, "y": y}]


def times(y):
    clocks = [(datetime.min + timedelta(seconds=s)).time() for s in SECONDS]
    texts = list(map(time.isoformat, clocks))
    frame = pd.DataFrame({"x": clocks, "y": y})
    return [sheet(clocks, y=y), csv(texts, y), parquet(clocks, y), frame, {"x": clocks, "y": y}, {"x": texts, "y": y}]


def durations(y):
    spans = [timedelta(seconds=3 * s) for s in SECONDS]
    texts = [f"{3 * s // 3600}:{3 * s // 60 % 60:02}:{3 * s % 60:02}" for s in SECONDS]
    frame = pd.DataFrame({"x": spans, "y": y})
    printed = csv(list(frame["x"]), y)
    return [sheet(spans, y=y), csv(texts, y), printed, parquet(spans, y), frame, {"x": spans, "y": y}]


@pytest.mark.parametrize(
    ("tables", "numbers", "unit"),
    [
        (percents, [7, 12.5, 25, 29, 58, 150], "%"),
        (times, SECONDS, "seconds"),
        (durations, [3 * s for s in SECONDS], "seconds"),
    ],
)
def test_a_model_trained_on_any_format_scores_every_other(tables, numbers, unit, tmp_path):
    y = [2.0 * number + 1 for number in numbers]
    for trained in (every := tables(y)):
        assert read(trained).values["x"] == numbers
        model = linserve.train(trained, target="y")
        assert model.card.inputs[0].unit == unit
        for scored in [*every, {"x": numbers}]:
            np.testing.assert_allclose(predict(model, scored, tmp_path), y, atol=1e-6)


def test_minutes_and_seconds_are_not_scored_as_hours_and_minutes(tmp_path):
    y = [225, 250, 301, 179, 600, 1234]
    laps, exported = [timedelta(seconds=s) for s in y], [f"{s // 60:02}:{s % 60:02}" for s in y]
    in_full = [f"0:{text}" for text in exported]
    clear = [sheet(laps, "mm:ss", y), parquet(laps, y), csv(in_full, y), {"x": laps, "y": y}]
    unclear = [csv(exported, y), {"x": exported, "y": y}]
    for trained in clear:
        model = linserve.train(trained, target="y")
        for scored in clear:
            np.testing.assert_allclose(predict(model, scored, tmp_path), y)
        for scored in unclear:
            error = refusal(predict, model, scored, tmp_path)
            assert (error.code, "h:mm:ss" in error.message) == ("ambiguous_number", True)
    for trained in unclear:
        assert refusal(linserve.train, trained, target="y").code == "ambiguous_number"
        model = linserve.train(trained, target="y", time_format="mm:ss")
        for scored in (*clear, *unclear):
            np.testing.assert_allclose(predict(model, scored, tmp_path), y)


def test_a_model_that_guessed_hours_and_minutes_refuses_a_lap_time(tmp_path):
    model = linserve.train(csv(["03:45", "04:10", "05:05"], [1, 2, 4]), target="y")
    for scored in csv(["0:03:45"], [1]), {"x": [timedelta(seconds=225)]}, [{"x": "0:03:45"}]:
        assert "set time_format to mm:ss" in refusal(predict, model, scored, tmp_path).message


def test_times_of_day_may_gain_or_lose_their_seconds():
    short, y = ["00:30", "09:30", "14:00", "21:15"], [1800, 34200, 50400, 76500]
    full = [f"{text}:00" for text in short]
    for trained, scored in (short, full), (full, short):
        np.testing.assert_allclose(linserve.train(csv(trained, y), target="y").predict({"x": scored}), y)


@pytest.mark.parametrize(
    "code", [datetime(9999, 12, 31), datetime.max, datetime(9999, 12, 31, 23, 59, 59), datetime(1970, 1, 1)]
)
def test_a_recurring_date_code_is_refused_until_it_is_listed(code, tmp_path):
    dates, y = [*(datetime(2024, 3, day) for day in (1, 5, 14, 20, 29)), code, code], [1, 5, 14, 20, 29, 3, 7]
    tables = [csv(dates, y), parquet(dates, y), {"x": dates, "y": y}]
    tables += [sheet(dates, y=y)] if code != datetime.max else []
    for table in tables:
        error = refusal(linserve.train, table, target="y")
        marker = code.isoformat(timespec="seconds").removesuffix("T00:00:00")
        assert (error.code, f"set missing_values to {marker}," in error.message) == ("ambiguous_date", True)
        assert None not in read(table, missing_values=("x=none",)).values["x"]
        model = linserve.train(table, target="y", missing_values=marker, missing="impute")
        assert oldest_format(model) == 2
        expected = model.predict({"x": [*dates[:5], None, None]})
        for scored in [*tables, [{"x": str(each)} for each in dates]]:
            np.testing.assert_allclose(predict(model, scored, tmp_path), expected)
        np.testing.assert_allclose(model.reader.rows([[code]])[0], [[np.nan]])
        assert np.isfinite(as_legacy(model).reader.rows([[code]])[0]).all()


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-01", "2024-03-01", "9999-12-31"],
        ["1970-01-01", "1970-01-01", "1971-01-01", "1971-02-01"],
        ["1900-01-01", "1900-01-01", "1950-01-01", "2000-01-01"],
    ],
)
def test_a_date_code_that_is_alone_or_near_the_others_is_a_date(cells):
    assert None not in read(csv(cells)).values["x"]


def test_a_legacy_model_reads_a_sheet_as_it_learned(tmp_path):
    y = [100 * fraction for fraction in FRACTIONS]
    from_sheet = as_legacy(linserve.train(sheet(FRACTIONS, y=y), target="y"))
    from_text = as_legacy(linserve.train(csv([f"{each:g}%" for each in y], y), target="y"))
    for model in (from_sheet, from_text):
        np.testing.assert_allclose(predict(model, sheet(FRACTIONS, "0%"), tmp_path), y)
        assert linserve.evaluate(model, sheet(FRACTIONS, "0%", y))["rmse"] < 1e-9
    assert refusal(from_sheet.predict, {"x": "25%"}).code == "not_a_number"

    moments = [datetime(1899, 12, 31) + timedelta(seconds=s) for s in SECONDS]
    of_times = as_legacy(linserve.train({"x": moments, "y": SECONDS}, target="y"))
    scored = predict(of_times, sheet([moment.time() for moment in moments]), tmp_path)
    np.testing.assert_allclose(scored, SECONDS, atol=1e-3)


def test_a_percentage_for_a_model_of_plain_numbers_needs_the_option(tmp_path):
    model = linserve.train({"x": FRACTIONS, "y": FRACTIONS}, target="y")
    for table in percents(FRACTIONS):
        assert "set percent" in refusal(predict, model, table, tmp_path).message
    assert linserve.evaluate(model, percents(FRACTIONS)[0], percent="fraction")["rmse"] < 1e-12
    assert refusal(model.predict, {"x": "09:30"}).code == "not_a_number"


def test_percent_fraction_holds_for_the_model(tmp_path):
    model = linserve.train(percents(FRACTIONS)[0], target="y", percent="fraction")
    for table in [*percents(FRACTIONS), {"x": FRACTIONS}]:
        np.testing.assert_allclose(predict(model, table, tmp_path), FRACTIONS)


def test_a_sheets_other_cells_stay_beside_percentages():
    formats = ["0%", "0%", "0%", None, None, None]
    assert read(sheet([0.1, 0.01234, "?", 0.3, 0, None], formats)).values["x"] == [10, 1.234, None, 30, 0, None]
    assert refusal(read, sheet([0.1, 0.2, 30], formats[1:])).line == 4
    assert read(sheet([12, 13], '0"%"')).values["x"] == [12, 13]


@pytest.mark.parametrize(
    ("shown", "codes"),
    [
        ("percent", ["0%", "#,##0.0%;[Red]-0.0%"]),
        ("time", ["h:mm", "[$-F400]h:mm:ss\\ AM/PM", "[h]:mm", "mm:ss.0", "[mm]"]),
        (None, ["General", '0"%"', "0\\%", "yyyy-mm-dd h:mm", "mmm", '0 "hours"', "0.00E+00", "[$CHF] 0", "@"]),
    ],
)
def test_number_formats(shown, codes):
    assert [shown_by(code) for code in codes] == [shown] * len(codes)


def test_two_digit_years_keep_the_century_that_was_learned():
    cells, y = [f"01/15/{year}" for year in (52, 60, 69, 70, 85, 97)], [52, 60, 69, 70, 85, 97]
    model = linserve.train(csv(cells, y), target="y")
    for rows in ({"x": cells}, pd.DataFrame({"x": cells}), {"x": [f"19{year}-01-15" for year in y]}):
        np.testing.assert_allclose(model.predict(rows), y, atol=0.01)
    assert linserve.evaluate(model, csv(cells[:1], y))["rmse"] < 0.01
    learned_2052 = as_legacy(linserve.train(csv(cells[:3], y), target="y", century_start=1970))
    np.testing.assert_allclose(learned_2052.predict(pd.DataFrame({"x": cells[:3]})), y[:3], atol=0.01)


def test_a_model_that_learned_zero_groups_reads_them_again():
    cells, y = ["40,000 km", "0,750 km", "66,000 km"], [40000, 750, 66000]
    model = linserve.train(csv(cells, y), target="y", decimal=".")
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": cells})), y)
    np.testing.assert_allclose(model.predict({"x": cells[1]}), y[1])


@pytest.mark.parametrize("marker", [-999.9, 1e20])
def test_a_marker_is_found_in_32_bits(marker, tmp_path):
    x, y = np.array([1, 2, marker, 4, 5], np.float32), [1.0, 2, 3, 4, 5]
    for table in (parquet(x, y), pd.DataFrame({"x": x, "y": y})):
        model = linserve.train(table, target="y", missing_values=[str(marker)], missing="impute")
        for rows in (table, x[:, None], {"x": x}, x.tolist()):
            np.testing.assert_allclose(predict(model, rows, tmp_path), y)
    arrays = linserve.train(X=x[:, None], y=y, missing_values=[str(marker)], missing="drop")
    assert arrays.card.rows.used == 4


def test_a_marker_may_hold_in_one_column_alone():
    wind, altitude = [3, 8, 999, 5, 999, 4, 6, 7], [20, 999, 1500, 700, 40, 2100, 999, 5]
    table = {
        "wind": wind,
        "altitude": altitude,
        "y": [a + (0 if w == 999 else w) for w, a in zip(wind, altitude, strict=True)],
    }
    model = linserve.train(table, target="y", missing="impute", missing_values="Wind=999")
    for rows in (table, pd.DataFrame(table), np.array([wind, altitude]).T):
        np.testing.assert_allclose(model.predict(rows), table["y"])
    assert model.predict({"wind": None, "altitude": 999}) == model.predict({"wind": "999", "altitude": 999})


@pytest.mark.parametrize(
    ("cells", "options", "number"),
    [
        (["1", "5", "3"], {"missing_values": ["-200"]}, 1),
        (["$1", "$5", "$3"], {}, 1),
        (["13/01/24", "14/01/24", "16/01/24"], {}, 1),
        (["09:00", "10:30", "12:00"], {}, 1),
        (["1%", "5%", "3%"], {}, 2),
        (["13/01/52", "14/01/72", "16/01/92"], {}, 2),
        (["1,000", "0,750", "3,000"], {"decimal": "."}, 2),
        (["1", "5", "3"], {"missing_values": ["x=-200"]}, 2),
        (["1", "5", "3"], {"missing_values": ["-999.9"]}, 2),
    ],
)
def test_a_model_that_the_first_format_would_misread_is_stored_in_the_second(cells, options, number):
    assert oldest_format(linserve.train(csv(cells), target="y", **options)) == number


def test_two_dashes_among_numbers_are_a_gap(tmp_path):
    dashed, blank = (
        linserve.train(csv(["1", "2", gap, "4", "7"], [2, 4, 5, 9, 13]), target="y") for gap in ("--", "NA")
    )
    assert dashed.card.coefficients == blank.card.coefficients


def test_a_year_among_dates_is_its_first_day():
    dates = ["1986, October", "1992", "1940, December", "1961, May", "2003, March"]
    model = linserve.train(csv(dates, [2, 4, 5, 9, 13]), target="y")
    assert model.card.inputs[0].type == "date"
    assert model.predict([["1992"]]) == model.predict([["1992-01-01"]])


@pytest.mark.parametrize("table", [csv, lambda cells, y: sheet(cells, y=y)], ids=["csv", "sheet"])
def test_a_currency_may_be_left_off_some_amounts(table):
    y = [2, 4, 5, 9, 13, 14]
    mixed = linserve.train(table([500, "$1,000.00", 750, 20, "$35.50", 90], y), target="y")
    assert (
        mixed.card.coefficients
        == linserve.train(table([500, 1000, 750, 20, 35.5, 90], y), target="y").card.coefficients
    )
    for cells in [500, "$1,000.00", 750, 20, 35.5, 90], [500, "$1,000.00", 750, "$20", "€35.50", 90]:
        with pytest.raises(linserve.LinserveError, match="holds numbers"):
            linserve.train(table(cells, y), target="y")
