"""Tables that would be fitted wrongly without a closer look: each gives the clean table's model, or a refusal."""

import numpy as np
import pandas as pd
import pytest

import linserve
from tests.support.tables import read, refusal

RANDOM = np.random.default_rng(0)
X, Z = RANDOM.uniform(1, 9, (2, 40)).round(2)
Y = (2 * X + Z + RANDOM.normal(size=40)).round(2)


@pytest.fixture
def file(tmp_path):
    def write(names, *columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text("\n".join([names, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]))
        return path

    return write


def estimates(data, **options):
    model = linserve.train(data, target="y", test_size=0, **options)
    return [coefficient.estimate for coefficient in model.card.coefficients]


@pytest.mark.parametrize("code", [-999, -200, -1])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_code_for_a_gap_is_refused_until_it_is_listed(code, as_arrays):
    coded, holed = (np.where(np.arange(40) % 10, X, gap) for gap in (code, np.nan))

    def fit(x, **options):
        return (
            linserve.train(X=x[:, None], y=Y, **options)
            if as_arrays
            else linserve.train({"x1": x, "y": Y}, target="y", **options)
        )

    assert f"'x1' is {code} in 4 rows" in refusal(fit, coded).message
    assert fit(coded, missing_values=[str(code)]).card.coefficients == fit(holed).card.coefficients
    assert fit(coded, missing_values=["x1=none"]).card.rows.used == 40


@pytest.mark.parametrize(
    "values",
    [np.arange(40) % 20 - 1, np.arange(40) % 3 * 50 - 50, np.where(np.arange(40) % 10, 100 * X - 250, -200)],
)
def test_a_round_negative_value_among_others_like_it_is_fitted(values):
    assert len(estimates({"x": values, "y": Y})) == 2


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_column_given_twice_counts_once(file, as_frame):
    twice = pd.DataFrame(np.array([X, Y, X, Y]).T, None, list("xyXy")) if as_frame else file("x,y,X,y", X, Y, X, Y)
    assert estimates(twice) == pytest.approx(estimates(file("x,y", X, Y)))
    assert len(linserve.train(twice, target="y").predict(twice)) == 40


def test_different_columns_of_one_name_are_refused_until_the_options_choose(file):
    both = file("x,x,y", X, Z, Y)
    for options in ({}, {"features": ["x"]}, {"exclude": ["x"]}):
        error = refusal(estimates, both, **options)
        assert error.code == "duplicate_column"
        assert "'x_2'" in error.message
    assert estimates(both, exclude=["x_2"]) == estimates(file("x,y", X, Y))
    assert estimates(both, features=[".", "x_2"]) == estimates(file("x,z,y", X, Z, Y))
    assert len(linserve.train(both, target="y", exclude=["x_2"]).predict(both)) == 40
    assert refusal(linserve.train(file("x,y", X, Y), target="y").predict, both).code == "duplicate_column"


def test_a_repeated_name_that_is_not_used_is_no_matter(file):
    assert estimates(file("id,x,id,y", range(40), X, range(100, 140), Y)) == estimates(file("x,y", X, Y))


SECONDS = RANDOM.integers(190, 330, 40)
LAPS = [f"{each // 60:02}:{each % 60:02}" for each in SECONDS]


def test_minutes_and_seconds_are_refused_until_time_format_is_set(file):
    laps = file("time,y", LAPS, Y)
    assert "Set time_format" in refusal(estimates, laps).message
    assert refusal(estimates, laps, time_format=["minutes"]).code == "invalid_option"
    assert estimates(laps, time_format=["mm:ss"]) == estimates(file("time,y", SECONDS, Y))
    assert estimates(laps, time_format=["mm:ss", "Time=hh:mm"]) == estimates(file("time,y", 60 * SECONDS, Y))
    model = linserve.train(laps, target="y", time_format=["time=mm:ss"])
    answers = [
        model.predict(rows)[0]
        for each in ("03:45", "0:03:45", 225)
        for rows in ([{"time": each}], file("time", [each]))
    ]
    assert answers == pytest.approx([answers[-1]] * 6)


def test_a_target_in_minutes_and_seconds_is_evaluated_as_it_was_learned(file):
    laps = file("x,y", X, LAPS)
    model = linserve.train(laps, target="y", time_format=["mm:ss"], test_size=0)
    assert linserve.evaluate(model, laps)["rmse"] == pytest.approx(model.card.metrics.train["rmse"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("time", ["08:12", "17:43"]), ("time", ["7:30", "37:45"]), ("start time", ["06:07", "09:31"])],
)
def test_hours_and_minutes_need_no_option_where_they_show(file, name, cells):
    assert read(file(f"{name},y", cells, Y[:2])).values[name][0] > 6 * 3600


def test_race_times_past_an_hour_are_settled_by_time_format(file):
    content = file("time,y", ["59:30", "1:02:10"], Y[:2])
    assert read(content, time_format=("mm:ss",)).values["time"] == [3570, 3730]


DAYS = np.datetime64("2023-12-01") + RANDOM.integers(0, 90, 40)
DIGITS = [str(day).replace("-", "") for day in DAYS]


@pytest.mark.parametrize("data", [None, {"d": DIGITS, "y": Y}, {"d": np.array(DIGITS, int), "y": Y}])
def test_dates_in_eight_digits_are_dates(file, data):
    assert estimates(data or file("d,y", DIGITS, Y)) == estimates(file("d,y", DAYS, Y))


def test_a_code_among_such_dates_is_refused_until_it_is_listed(file):
    coded = file("d,y", ["99991231"] * 2 + DIGITS[2:], Y)
    assert "set missing_values to 9999-12-31" in refusal(read, coded).message
    assert read(coded, missing_values=("9999-12-31",)).columns["d"].missing == 2


def test_amounts_of_eight_digits_are_numbers():
    amounts = np.random.default_rng(0).integers(19_000_000, 21_000_000, 40)
    assert read({"x": amounts, "y": Y}).columns["x"].type == "number"
