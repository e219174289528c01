"""Appending rows gives the model that training on all of them would."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.errors import Invalid
from linserve.options import Options, fields_of
from tests.support.problems import by_term, figures, mixed_table, with_gaps


@pytest.mark.parametrize(
    "options",
    [
        {"features": "a,b,city"},
        {"features": "a*city,log(b)", "weights": "w", "missing": "impute"},
        {"features": "a*b,kind", "intercept": 0, "missing": "impute"},
        {"features": "a,b,c,city", "algorithm": "ridge", "alpha": 0.1, "scale": "minmax"},
        {"features": "a,b,c,city", "algorithm": "lasso", "missing": "impute"},
        {"features": "a,b,c,city", "algorithm": "elastic_net", "folds": 3},
    ],
    ids=str,
)
def test_three_appends_equal_one_training(options, tmp_path):
    parts = [mixed_table(seed, rows) for seed, rows in enumerate([200, 77, 1, 120])]
    parts[1].loc[:9, "city"] = "Arles"
    parts[3]["a"] += 30
    if options.get("missing"):
        parts[0], parts[3] = with_gaps(parts[0], ["b"], 0.2), with_gaps(parts[3], ["a", "b", "city"], 0.2)
    linserve.train(parts[0], target="y", store=tmp_path, **options)
    for part in parts[1:]:
        model = linserve.train(part[part.columns[::-1]], append=True, promote="always", store=tmp_path)
    everything = pd.concat(parts)
    whole = linserve.train(everything, target="y", **options)
    assert (model.card.version, model.card.live, model.card.rows.used) == (4, True, len(everything))
    assert model.card.inputs == whole.card.inputs
    assert by_term(model) == approx(by_term(whole), rel=1e-8)
    assert figures(model, "std_error") == approx(figures(whole, "std_error"), rel=1e-8, nan_ok=True)
    assert model.card.metrics.train == approx(whole.card.metrics.train)
    assert model.sample.columns["a"] == approx(everything.a.to_numpy(), nan_ok=True)


def test_the_same_rows_are_not_counted_twice(tmp_path):
    first, second = mixed_table(0), mixed_table(1)
    linserve.train(first, target="y", features="a,city", store=tmp_path)
    linserve.train(second, append=True, store=tmp_path)
    for frame in (first, second):
        with pytest.raises(linserve.LinserveError) as raised:
            linserve.train(frame, append=True, store=tmp_path)
        assert raised.value.code == "already_appended"


def test_the_first_table_is_known_even_when_some_of_its_columns_were_left_out(tmp_path):
    frame = mixed_table(0)[["a", "city", "y"]].assign(fee=19.99, id=range(300))
    linserve.train(frame, target="y", store=tmp_path)
    with pytest.raises(linserve.LinserveError, match="already"):
        linserve.train(frame, append=True, store=tmp_path)


def test_an_append_is_measured_on_its_own_test_table(tmp_path):
    linserve.train(mixed_table(0), target="y", features="a,city", store=tmp_path)
    model = linserve.train(mixed_table(1), test_data=mixed_table(2, 70), append=True, store=tmp_path)
    assert model.card.metrics.test == approx(linserve.evaluate(model, mixed_table(2, 70)))


def test_a_missing_marker_carries_to_appended_rows(tmp_path):
    linserve.train(mixed_table(0), target="y", features="a", missing_values=[-200], store=tmp_path)
    more = mixed_table(1)
    more.loc[:4, "a"] = -200
    assert linserve.train(more, append=True, store=tmp_path).card.rows.used == 595


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ({"target": "won"}, {}, "only exact linear"),
        ({"target": "y", "solver": "gradient"}, {}, "only exact linear"),
        ({"target": "y"}, {"algorithm": "ridge"}, "Leave algorithm out"),
        ({"target": "y"}, {"target": "b"}, "Leave target out"),
        ({"target": "y", "intercept": 0}, {"intercept": "fit"}, "Leave intercept out"),
        ({"target": "y", "scale": "none"}, {"scale": "standard"}, "Leave scale out"),
        ({"target": "y", "seed": 3}, {"seed": 0}, "Leave seed out"),
        ({"target": "y", "algorithm": "ridge"}, {"algorithm": "auto"}, "Leave algorithm out"),
    ],
)
def test_what_cannot_be_appended_is_refused(first, then, message, tmp_path):
    linserve.train(mixed_table(0), features="a", store=tmp_path, **first)
    with pytest.raises(linserve.LinserveError, match=message):
        linserve.train(mixed_table(1), append=True, store=tmp_path, **then)
    assert len(linserve.Store(tmp_path).versions("default")) == 1


def test_the_options_that_trained_a_model_can_be_given_again(tmp_path):
    defaults = {name: field.default for name, field in fields_of(Options).items() if name != "append"}
    options = defaults | {"target": "y", "exclude": ["won"], "store": tmp_path}
    linserve.train(mixed_table(0), **options)
    assert linserve.train(mixed_table(1), append=True, **options).card.rows.used == 600


@pytest.mark.parametrize("kind", ["date", "boolean"])
def test_a_regression_on_dates_or_booleans_is_measured_and_extended_as_on_numbers(kind, tmp_path):
    numbers = mixed_table(0, 40)[["a", "won"]]
    typed = numbers.assign(won=numbers.won.map({0: "1970-01-01", 1: "1970-01-02"} if kind == "date" else bool))
    options = {"target": "won", "algorithm": "linear"}
    first = linserve.train(typed[:30], test_data=typed[30:], store=tmp_path, **options)
    expected = linserve.train(numbers[:30], test_data=numbers[30:], **options).card.metrics.test
    assert first.card.metrics.test == approx(expected)
    assert linserve.evaluate(first, typed[30:]) == approx(expected)
    model = linserve.train(typed[30:], append=True, store=tmp_path)
    assert figures(model) == approx(figures(linserve.train(numbers, **options)))
    assert linserve.evaluate(model, typed)["r2"] == approx(model.card.metrics.train["r2"])


def test_rows_far_from_a_large_table_lose_no_digits(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(240, 3)), rng.normal(size=240)
    X[200:220, :2] += 1e5
    expected = linserve.train(X=X, y=y)
    monkeypatch.setattr("linserve.training.fitting.SMALL", 0)
    linserve.train(X=X[:200], y=y[:200], store=tmp_path)
    for part in (slice(200, 220), slice(220, None)):
        model = linserve.train(X=X[part], y=y[part], append=True, promote="always", store=tmp_path)
    assert figures(model) == approx(figures(expected), rel=1e-8)


@pytest.mark.parametrize("algorithm", ["linear", "ridge"])
@pytest.mark.parametrize(("x", "y"), [(1e308, 1), (1e200, 1), (1, 1e308), (1, 1e160)])
def test_a_row_too_far_from_the_old_ones_to_square_is_refused(tmp_path, algorithm, x, y):
    linserve.train(X=np.arange(8.0) ** 2, y=[1, 3, 2, 5, 7, 6, 9, 9.5], algorithm=algorithm, store=tmp_path)
    with pytest.raises(Invalid, match="too large to square"):
        linserve.train(X=[x], y=[y], append=True, store=tmp_path)


def test_a_huge_target_is_refused_however_little_it_varies():
    with pytest.raises(Invalid, match="the target are too large to square"):
        linserve.train(X=np.arange(8.0) ** 2, y=1e155 + 1e141 * np.arange(8))
