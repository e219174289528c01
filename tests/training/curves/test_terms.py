"""Curves that users write or constrain themselves."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import linserve
from linserve.terms.inputs import Input
from linserve.terms.transforms.calendar import Hour, Month, Season, Weekday, Year
from tests.support.problems import by_term
from tests.training.curves.test_fitting import pairs, rmse, shapes, table, train


def test_beside_a_written_curve_other_terms_keep_ordinary_coefficients():
    frame = table(0)[0].assign(y=lambda f: f.y - np.tanh(3 * f.c) - f.d * f.e / 2)
    model = linserve.train(frame, target="y", features="curve(a),b,city")
    known = linserve.train(frame.assign(y=frame.y - np.sin(2 * frame.a)), target="y", features="b,city")
    for field in ("estimate", "std_error"):
        found, expected = (list(by_term(each, field).items())[1:] for each in (model, known))
        assert dict(found) == approx(dict(expected), rel=0.03, abs=0.005 * (field == "estimate"))
    assert 5 < next(effect for effect in model.card.effects if effect.term == "curve(a)").degrees_of_freedom < 20


def test_a_written_curve_of_a_straight_effect_is_straight():
    frame = table(0)[0].assign(y=lambda f: f.b + f.f)
    (effect,) = linserve.train(frame, target="y", features="curve(b)").card.effects
    assert (effect.shape, effect.degrees_of_freedom) == ("straight", approx(1, abs=0.01))


@pytest.mark.parametrize("curves", [False, True])
@pytest.mark.parametrize(
    ("features", "truth"),
    [
        ("curve(a):city", lambda f: np.sin(2 * f.a) * (f.city == "Nice") + f.a**2 + (f.city == "Lille")),
        ("curve(a)*city", lambda f: np.sin(2 * f.a) * (f.city == "Nice") + f.a**2 + (f.city == "Lille")),
        ("curve(a):curve(b)", lambda f: np.sin(f.a + f.b) + f.b),
        ("curve(a):b", lambda f: np.sin(2 * f.a) * f.b + f.b),
        ("curve(a),b:city,c^2", lambda f: np.abs(f.a) + f.b * (f.city == "Nice") + f.c**2),
    ],
)
def test_a_product_takes_any_shape_of_its_parts(features, truth, curves):
    frame, rows = table(0)[0], table(1)[0]
    frame["y"] = truth(frame) + np.random.default_rng(2).normal(0, 0.2, len(frame))
    assert rmse(train(frame, features=features, curves=curves, test_size=0).predict(rows), truth(rows)) < 0.07


def test_a_written_season_ends_where_it_starts():
    at = pd.Series(pd.date_range("2020-01-01", periods=900))
    frame = pd.DataFrame({"at": at, "y": at.dt.day_of_year / 100 + np.random.default_rng(0).normal(size=900)})
    weights = linserve.train(frame, target="y", features="season(at)").parameters.weights
    assert weights[0] == approx(weights[-1])
    assert np.ptp(weights) > 2


@given(st.datetimes(pd.Timestamp("1700-01-01"), pd.Timestamp("2250-01-01")))
def test_the_parts_of_a_date_are_the_calendars(moment):
    moment = moment.replace(microsecond=0)
    cell, column = (moment - moment.fromisoformat("1970-01-01")).total_seconds() / 86_400, Input("at", "date")
    for kind, expected in [(Month, moment.month - 1), (Weekday, moment.weekday()), (Hour, moment.hour)]:
        assert kind("at").position(np.array([cell]), column) == kind("at").position_of_one(cell) == expected
    assert Year("at").base(np.array([cell])) == Year("at").base_of_one(cell) == moment.year
    distance = abs(Season("at").position_of_one(cell) * 365.2425 - moment.timetuple().tm_yday)
    assert min(distance, 365.2425 - distance) < 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["y", "won"])
def test_a_constraint_holds_for_every_row_in_its_pairs_too(seed, target):
    frame = table(seed, 900)[0].assign(y=lambda f: f.y + f.d * (f.city == "Nice") + f.d / 2)
    frame["won"] = frame.y + np.random.default_rng(seed).normal(0, 0.5, len(frame)) > 0
    model = train(frame, target=target, features="a,b,c,d,e,city", increasing="c,d", decreasing="a", test_size=0)
    assert ["d", "e"] in pairs(model)
    rows, grid = table(9, 40)[0].assign(e=lambda f: 2 * f.e), np.linspace(-5, 5, 120)
    for name, sign in [("c", 1), ("d", 1), ("a", -1)]:
        swept = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        predicted = model.predict_proba(swept)[:, 1] if target == "won" else model.predict(swept)
        assert (sign * np.diff(predicted.reshape(len(rows), -1)) > -1e-12).all()


def test_a_true_constraint_costs_nothing_and_a_false_one_flattens_the_effect():
    (frame, _), (rows, truth) = table(0), table(1)
    free, kept = train(frame), train(frame, increasing="b,c")
    assert rmse(kept.predict(rows), truth) < 1.02 * rmse(free.predict(rows), truth)
    assert shapes(train(frame, decreasing="b"))["curve(b)"] == "flat"


def test_a_written_curve_can_be_constrained_and_like_keeps_that(tmp_path):
    linserve.train(table(0)[0], target="y", features="curve(a),b", decreasing="A", store=tmp_path)
    again = linserve.train(table(1)[0], like="default", store=tmp_path)
    assert (np.diff(again.predict([[a, 0] for a in np.linspace(-3, 3, 99)])) < 1e-12).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"curves": False, "pairs": 3}, "only with curves"),
        ({"curves": False, "increasing": "a"}, "only with curves"),
        ({"curves": False, "features": "curve(a),b", "increasing": "b"}, "cannot be constrained"),
        ({"curves": False, "features": "curve(a),b", "std_errors": "hc1"}, "Bayesian"),
        ({"algorithm": "lasso"}, "does not apply to algorithm lasso"),
        ({"intercept": 0}, "always fits its intercept"),
        ({"solver": "gradient"}, "cannot fit curves"),
        ({"increasing": "city"}, "no order"),
        ({"increasing": "a", "decreasing": "a"}, "so does increasing"),
        ({"increasing": "a", "exclude": "a"}, "not an input"),
        ({"increasing": "a", "features": "a,a^2"}, "cannot be constrained"),
        ({"increasing": "a", "features": "curve(a):city"}, "only in products"),
        ({"increasing": "a", "target": "city"}, "more than two classes"),
        ({"features": "log(a),b"}, "above 0"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_reason(options, reason):
    with pytest.raises(linserve.LinserveError, match=reason):
        train(table(0, 80)[0], **options)


def test_too_many_inputs_are_refused():
    with pytest.raises(linserve.LinserveError, match="at most 1,000 inputs"):
        train(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1002))).rename(columns={0: "y"}))
