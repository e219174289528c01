"""Which new versions replace the live one."""

from dataclasses import replace

import numpy as np
import pytest

import linserve
from linserve.model.card import RowCounts
from linserve.options import parse_options
from linserve.publishing import publish
from linserve.store.format.version_file import version_key
from tests.store.helpers import codes, note, rewrite
from tests.store.promotion.simulation import FAULTY, SOUND, on_synthetic


def houses(rows=300, seed=0, **changes):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(30, 200, rows), rng.uniform(0, 90, rows)
    city = rng.choice(["Lyon", "Nice", "Paris"], rows)
    price = 2 * area - age + 40 * (city == "Paris") + rng.normal(0, 10, rows)
    columns = {"area": area.tolist(), "age": age.tolist(), "city": city.tolist(), "price": price.tolist()}
    for name, change in changes.items():
        columns[name] = change(columns)
    return columns


def train(store, data, **options):
    return publish(store, data, parse_options({"name": "houses", "target": "price"} | options))


def shuffled(name):
    return lambda columns: np.random.default_rng(1).permutation(columns[name]).tolist()


def scaled(name, factor, offset=0):
    return lambda columns: [factor * value + offset for value in columns[name]]


def above(cut):
    return lambda columns: (columns["price"] + np.random.default_rng(1).normal(0, 80, 300) > cut).tolist()


def dear(yes, no):
    return lambda columns: [yes if price > 190 else no for price in shuffled("price")(columns)]


HELD = {
    "another input": ({}, {"rooms": shuffled("age")}, {}, "it also needs 'rooms'"),
    "an input fewer": ({}, {}, {"exclude": "age"}, "does not take 'age', so rows sent as arrays"),
    "another target": ({}, {}, {"target": "area"}, "predicts 'area', not 'price'"),
    "classes for a number": ({}, {"price": dear("y", "n")}, {}, "the classes 'n', 'y', not a number"),
    "other classes": ({"price": dear(1, 0)}, {"price": dear(True, False)}, {}, "'False', 'True', not the classes '0'"),
    "another type": ({}, {"age": lambda c: ["old", "new"] * 150}, {}, "'age' is a category, not a number"),
    "another unit": (
        {"area": lambda c: [f"{area:.1f} kg" for area in c["area"]]},
        {"area": lambda c: [f"{area:.1f} lb" for area in c["area"]]},
        {},
        "'area' is in 'lb', not 'kg'",
    ),
    "a level gone": ({}, {"city": lambda c: [x.replace("Nice", "Lyon") for x in c["city"]]}, {}, "accepts 'Nice'"),
    "no longer imputed": ({"age": lambda c: [None] * 60 + c["age"][60:]}, {}, {}, "no longer accepts a missing value"),
    "unconverged": ({}, {}, {"solver": "gradient", "epochs": 1, "learning_rate": 0.01}, "did not converge"),
    "a truncated export": ({}, {"rows": 149}, {}, "149 rows, under half of the 300"),
    "too strong a penalty": ({}, {}, {"algorithm": "ridge", "alpha": 1}, "clearly worse than version 1: on the same"),
    "a shuffled target": ({}, {"price": shuffled("price")}, {}, "clearly worse"),
    "a shuffled key input": ({}, {"area": shuffled("area")}, {}, "clearly worse"),
    "prices in thousands": ({}, {"seed": 5, "price": scaled("price", 0.001)}, {}, "rows stored with that version"),
    "prices doubled": ({}, {"price": scaled("price", 2)}, {}, "rows stored with that version"),
    "a logged target": ({}, {"price": lambda c: np.log(np.add(c["price"], 99)).tolist()}, {}, "rows stored with"),
    "the key input in square feet": ({}, {"seed": 5, "area": scaled("area", 10.76)}, {}, "take 'area' in other units"),
    "a lesser input in months": ({}, {"seed": 5, "age": scaled("age", 12)}, {}, "take 'age' in other units"),
    "an input in Fahrenheit": ({}, {"seed": 5, "age": scaled("age", 1.8, 32)}, {}, "take 'age' in other units"),
    "flipped labels": ({"price": above(190)}, {"price": lambda c: [not x for x in above(190)(c)]}, {}, "rows stored"),
}


@pytest.mark.parametrize(("old", "new", "options", "reason"), HELD.values(), ids=HELD)
def test_an_unsafe_version_is_held_back_with_the_reason_unless_forced(folder, old, new, options, reason):
    assert train(folder, houses(**old)).live
    card = train(folder, houses(**new), **options)
    assert (card.live, folder.state("houses").live) == (False, 1)
    assert reason in note(card, "held_back")
    assert "`linserve promote houses@2`" in note(card, "held_back")
    assert folder.save(folder.load("houses@2"), promote="always").live


LIVE = {
    "the same": ({}, {}),
    "half the rows": ({"rows": 150}, {}),
    "other rows": ({"seed": 5}, {}),
    "a new level": ({"city": lambda c: ["Arles"] * 5 + c["city"][5:]}, {}),
    "levels in capitals": ({"city": lambda c: [city.upper() for city in c["city"]]}, {}),
    "newly imputed": ({"age": lambda c: [None] * 3 + c["age"][3:]}, {"missing": "impute"}),
    "prices up by a tenth": ({"seed": 5, "price": scaled("price", 1.1)}, {}),
    "larger houses": (
        {"area": scaled("area", 3), "price": lambda c: np.add(c["price"], np.divide(c["area"], 0.75))},
        {},
    ),
    "a further term": ({}, {"features": [".", "area^2"]}),
    "another algorithm": ({}, {"algorithm": "lasso"}),
    "nothing held out": ({}, {"test_size": 0}),
}


@pytest.mark.parametrize(("new", "options"), LIVE.values(), ids=LIVE)
def test_an_ordinary_retrain_goes_live(folder, new, options):
    train(folder, houses())
    card = train(folder, houses(**new), **options)
    assert (card.live, folder.state("houses").live) == (True, 2), card.notes


@pytest.mark.parametrize("rows", [12, 60, 3000])
@pytest.mark.parametrize("noise", [0, 1, 300])
def test_prices_up_by_a_tenth_go_live_however_little_they_vary(folder, rows, noise):
    def prices(level):
        return lambda c: level * (50_000 + np.multiply(c["area"], 2) + np.random.default_rng(0).normal(0, noise, rows))

    train(folder, houses(rows, price=prices(1)), features="area")
    assert train(folder, houses(rows, seed=5, price=prices(1.1)), features="area").live
    assert not train(folder, houses(rows, seed=6, price=prices(0.001)), features="area").live


def test_a_trend_is_not_extrapolated_to_the_live_rows(folder):
    def month(start, slope):
        days, columns = np.arange(300) % 30, houses(seed=start)
        price = np.add(columns["price"], slope * (days - 15))
        return columns | {"price": price, "sold": (np.datetime64("2024-01-01") + start + days).astype(str).tolist()}

    train(folder, month(0, 0))
    assert train(folder, month(150, 2)).live


def test_a_live_version_whose_sample_is_damaged_is_still_compared(folder):
    train(folder, houses(), solver="gradient")
    rewrite(folder, version_key("houses", 1), lambda data: data[:-8])
    assert "on the same" in note(train(folder, houses(), algorithm="ridge", alpha=1), "held_back")


def test_a_first_version_goes_live_whatever_its_faults(folder):
    assert train(folder, houses(), solver="gradient", epochs=1, learning_rate=0.01).live


def test_exact_fits_are_not_compared_by_their_rounding_errors(folder):
    for rows in range(60, 70):
        assert train(folder, houses(rows, price=lambda c: [3.3 * area + 0.1 for area in c["area"]])).live


def test_an_overfitted_model_is_held_back_though_it_fits_its_own_rows_better(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 50))
    y = 3 * X[:, 0] + rng.normal(size=70)
    assert folder.save(linserve.train(X=X, y=y, algorithm="lasso", alpha=0.3)).live
    assert "clearly worse" in note(folder.save(linserve.train(X=X, y=y)), "held_back")


def test_one_wild_row_is_not_taken_for_a_lost_signal(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = X[:, 0] + rng.normal(size=1000)
    before = folder.save(linserve.train(X=X, y=y))
    after = folder.save(linserve.train(X=[*X.tolist(), [0]], y=[*y, 60]))
    assert after.metrics.train["r2"] < before.metrics.train["r2"] / 2
    assert after.live


def test_losing_a_rare_level_is_noted_but_goes_live(folder):
    train(folder, houses(city=lambda c: ["Arles"] * 2 + c["city"][2:]))
    card = train(folder, houses())
    assert card.live
    assert "'city' no longer accepts 'Arles', found in 0.67%" in note(card, "rare_values_refused")


def test_gaps_that_no_fitted_row_had_count_as_rare_unless_impute_was_asked_for(folder):
    train(folder, houses(age=lambda c: [None] * 60 + c["age"][60:]))
    assert train(folder, houses(seed=1), like="houses").live
    assert "'age' no longer accepts a missing value" in note(train(folder, houses(seed=2)), "rare_values_refused")
    assert train(folder, houses(), missing="impute").live
    assert "no longer accepts a missing value" in note(train(folder, houses(seed=3)), "held_back")


def test_no_level_counts_as_rare_when_the_live_version_does_not_know_its_rows(folder):
    known = linserve.train(houses(city=lambda c: ["Arles"] * 2 + c["city"][2:]), target="price")
    folder.save(known.with_card(rows=RowCounts(0, 0, 0)), "houses")
    assert "no longer accepts 'Arles'" in note(train(folder, houses()), "held_back")


def test_reordered_columns_keep_the_live_order(folder):
    train(folder, houses())
    card = train(folder, dict(reversed(houses().items())))
    assert (card.live, [column.name for column in card.inputs]) == (True, ["area", "age", "city"])
    row = [[100, 20, "Nice"]]
    np.testing.assert_allclose(folder.load("houses@2").predict(row), folder.load("houses@1").predict(row))


@pytest.mark.parametrize("keep_sample", [True, False])
@pytest.mark.parametrize("test_size", [0, 0.2])
def test_a_model_trained_apart_is_judged_on_its_own_rows_or_on_the_live_ones(folder, keep_sample, test_size):
    def save(data, **options):
        model = linserve.train(data, target="price", test_size=test_size, **options)
        return folder.save(model if keep_sample else replace(model, sample=None), "houses")

    train(folder, houses(), test_size=test_size)
    later = houses(330, seed=1, city=lambda c: ["Arles"] * 3 + c["city"][3:])
    worse = save(later, algorithm="ridge", alpha=1)
    assert ("on the same" if keep_sample else "rows stored with that version") in note(worse, "held_back")
    assert save(later).live


@pytest.mark.parametrize("cuts", [[190], [130, 250]], ids=["two classes", "three classes"])
def test_classifiers_are_compared_on_the_same_rows_though_their_levels_differ(folder, cuts):
    def banded(columns):
        return np.digitize(np.add(columns["price"], np.random.default_rng(1).normal(0, 30, 600)), cuts).tolist()

    def save(alpha, **changes):
        return train(folder, houses(600, price=banded, **changes), algorithm="logistic", alpha=alpha)

    save(0.001)
    worse = save(1, city=lambda c: ["Arles"] * 20 + c["city"][20:])
    assert "on the same" in note(worse, "held_back")
    assert save(0.001, city=lambda c: ["Arles"] * 20 + c["city"][20:]).live


def test_a_model_is_compared_with_the_version_that_is_live_when_it_is_saved(folder):
    poor = {"algorithm": "ridge", "alpha": 1}
    train(folder, houses(), **poor)
    options = parse_options({"name": "houses", "target": "price"} | poor)
    slow = linserve.training.train_model(houses(), options)
    assert train(folder, houses()).live
    assert codes(folder.save(slow)) == ["held_back"]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["linear", "logistic"])
def test_simulated_retrains_go_live_and_simulated_faults_do_not(algorithm):
    noisy, clear = on_synthetic(30, 0.1, 10, [algorithm]), on_synthetic(1000, 0.5, 5, [algorithm])
    assert noisy["Same rows, new order"] == noisy["A tenth more rows"] == (0, 10)
    assert {clear[kind] for kind in SOUND if kind in clear} == {(0, 5)}
    assert {clear[kind] for kind in FAULTY if kind in clear} == {(5, 5)}
