"""`like`: a new table is trained as an earlier version was."""

import json
import shutil
from contextlib import suppress
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import linserve
from linserve.cli import main
from linserve.errors import Invalid, LinserveError, NotFound
from linserve.options import AlgorithmName, Options, fields_of, parse_fields
from linserve.training.like.options import inherited_options
from tests.store.make_fixture import MODELS, table
from tests.store.test_old_stores import FIXTURES


def month(seed, rows=120):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": rng.uniform(30, 200, rows), "age": rng.uniform(0, 90, rows)}).round(2)
    frame = frame.assign(floor=rng.integers(1, 4, rows), city=rng.choice(["Lyon", "Nice"], rows))
    return frame.assign(price=(2 * frame.area - frame.age + 9 * frame.floor + rng.normal(0, 30, rows)).round(2))


def estimates(model):
    return {(c.term, c.label): c.estimate for c in model.card.coefficients}


def inputs(model):
    return {column.name: column.type for column in model.card.inputs}


def assert_same(model, expected):
    assert estimates(model) == approx(estimates(expected))
    assert list(inputs(model).items()) == list(inputs(expected).items())


# The test below tries these until one trains, so a new option needs nothing here unless it takes a new kind of value.
VALUES = (True, False, 3, 1950, 0.3, 1.2, 1, "floor", "area", ",", "cp1252", "%d/%m/%Y", "mm:ss", [1, 1, 1, 1, 1])
CONTEXTS = [
    {},
    {"solver": "gradient"},
    {"curves": True},
    {"algorithm": "logistic", "target": "floor", "features": "area"},
    {"target": "city"},
    {"algorithm": "poisson", "target": "floor", "features": "age"},
    {"algorithm": "tweedie", "target": "floor"},
    *({"algorithm": algorithm, "features": "area"} for algorithm in get_args(AlgorithmName)),
]


@pytest.mark.parametrize("field", [f for f in fields_of(Options).values() if f.is_inherited], ids=lambda f: f.name)
def test_every_declared_option_carries_over_through_a_chain(field, train, tmp_path):
    for number in range(3):
        month(number, 60).to_csv(tmp_path / f"{number}.csv", index=False)
    for context, value in product(CONTEXTS, (*field.words, *VALUES)):
        options = {"target": "price"} | context | {field.name: value}
        with suppress(LinserveError):
            if (parsed := getattr(parse_fields(Options, {field.name: value}), field.name)) != field.default:
                name = train(tmp_path / "0.csv", **options).card.name
                break
    else:
        pytest.fail(f"No value of {field.name} trains. Add one to VALUES.")
    train(tmp_path / "1.csv", like=name)
    last, expected = train(tmp_path / "2.csv", like=f"{name}@2"), linserve.train(tmp_path / "2.csv", **options)
    assert getattr(parse_fields(Options, inherited_options(last)), field.name) == parsed
    assert last.card.options | {"like": None} == expected.card.options
    assert_same(last, expected)


def test_options_for_one_run_are_not_inherited(train):
    train(month(0), target="price", name="houses", promote="always", test_data=month(1))
    card = train(month(2).assign(price=lambda frame: frame.price.to_numpy()[::-1]), like="houses").card
    assert (card.name, card.live, card.options["like"]) == ("houses", False, "houses@1")
    assert (card.options["test_data"], card.options["test_size"]) == (None, 0.2)


def test_what_the_data_decided_is_decided_again(train, tmp_path):
    gappy = month(0).assign(age=lambda frame: frame.age.mask(frame.index % 3 == 0))
    gappy.to_csv(tmp_path / "a.csv", sep=";", index=False)
    first = train(tmp_path / "a.csv", target="price", algorithm="lasso")
    month(1).assign(age=lambda frame: frame.age.mask(frame.index == 0)).to_csv(tmp_path / "b.csv", index=False)
    second = train(tmp_path / "b.csv", like="default")
    expected = linserve.train(tmp_path / "b.csv", target="price", algorithm="lasso")
    for name in ("alpha", "separator", "missing"):
        assert first.card.options[name] != second.card.options[name] == expected.card.options[name]


def test_the_usual_mark_and_date_order_settle_an_ambiguous_file_but_not_a_clear_one(train, tmp_path):
    def saved(sizes, days):
        rows = "".join(f"{sizes[i % 3]};{days[i % 4]};{i}\n" for i in range(12))
        (tmp_path / "t.csv").write_text(f"size;sold;price\n{rows}")
        return tmp_path / "t.csv"

    def first_row(model):
        size, sold = (model.sample.columns[name][0] for name in ("size", "sold"))
        return size, str(np.datetime64(int(sold), "D"))

    train(saved(["1,5", "2,25", "4,0"], ["01/02/2024", "25/02/2024", "13/03/2024", "02/04/2024"]), target="price")
    days = ["01/05/2024", "02/06/2024", "03/05/2024", "04/07/2024"]
    with pytest.raises(Invalid, match=r"decimal|date_format"):
        train(saved(["1,500", "2,250", "4,000"], days), target="price")
    for like in ("default@1", "default@2"):
        assert first_row(train(tmp_path / "t.csv", like=like)) == (1.5, "2024-05-01")
    clear = saved(["1.5", "2.25", "4.0"], [*days[:3], "07/30/2024"])
    assert first_row(train(clear, like="default@1")) == (1.5, "2024-01-05")


def test_the_inputs_stay_whatever_the_new_table_holds(train):
    def wing(frame, *labels):
        return frame.assign(wing=np.resize(labels, len(frame)))

    gappy = month(0).assign(age=lambda frame: frame.age.mask(frame.index % 3 == 0), agent="x")
    first = train(wing(gappy, "1", "north", "south"), target="price", exclude="agent")
    later = wing(month(1), 1, 1, 2).assign(floor=2, rooms=np.arange(120) % 5).iloc[:, ::-1]
    second = train(later, like="default", name="copy")
    assert list(inputs(second).items()) == list(inputs(first).items())
    assert np.isfinite(second.predict({"area": 90, "age": None, "floor": 1, "city": "Nice", "wing": 2}))
    with pytest.raises(Invalid, match="no column 'age'"):
        train(later.drop(columns="age"), like="default")


RIDGE = {"algorithm": "ridge", "alpha": 0.5}
DESCENT = {"solver": "gradient", "epochs": 7, "batch_size": 50}
OVERRIDES = {
    "a default value": ({"intercept": 0, "seed": 3}, {"intercept": "fit"}, {"seed": 3}),
    "an algorithm without alpha": (RIDGE | {"folds": 3}, {"algorithm": "linear"}, {}),
    "auto": (RIDGE, {"algorithm": "auto"}, {}),
    "an algorithm with alpha": (RIDGE, {"algorithm": "lasso"}, {"algorithm": "lasso", "alpha": 0.5}),
    "the exact solver": (DESCENT, {"solver": "exact"}, {}),
    "an option that needs an inherited one": (DESCENT, {"epochs": 9}, DESCENT | {"epochs": 9}),
    "deming": (
        DESCENT | {"features": "area", "intercept": 0, "missing": "impute"},
        {"algorithm": "deming"},
        {"features": "area", "algorithm": "deming"},
    ),
    "test data": ({"test_size": 0.5}, {"test_data": month(5)}, {"test_data": month(5)}),
    "reset": (RIDGE | {"weights": "floor"}, {"reset": "alpha,weights"}, {"algorithm": "ridge", "exclude": "floor"}),
    "one more excluded": ({"exclude": "age"}, {"exclude": "city"}, {"exclude": "age,city"}),
    "nothing excluded": ({"exclude": "age"}, {"exclude": []}, {}),
    "a named column excluded": ({"features": "area*age,city"}, {"exclude": "age"}, {"features": "area,city"}),
    "an excluded column named": ({"exclude": "age"}, {"features": "area,age"}, {"features": "area,age"}),
    "a further term": ({"exclude": "age"}, {"features": ".,area^2"}, {"features": ".,area^2", "exclude": "age"}),
    "no longer a category": ({"categorical": "floor"}, {"reset": "categorical"}, {}),
    "now a category": ({}, {"categorical": "floor"}, {"categorical": "floor"}),
    "an input as the target": ({"features": "area,age"}, {"target": "age"}, {"target": "age", "features": "area"}),
    "other markers": ({"missing_values": "1"}, {"missing_values": "2"}, {"missing_values": "2"}),
}


@pytest.mark.parametrize(("first", "now", "same_as"), OVERRIDES.values(), ids=OVERRIDES)
def test_options_given_now_override_and_drop_what_they_rule_out(first, now, same_as, train):
    train(month(0), target="price", **first)
    expected = linserve.train(month(1), **{"target": "price"} | same_as)
    assert_same(train(month(1), like="default", **now), expected)
    assert_same(train(month(1), like="default@2"), expected)


def test_an_input_that_has_left_the_table_can_be_excluded(train):
    train(month(0), target="price", features=".,area:age")
    later = month(1).drop(columns="age")
    assert_same(train(later, like="default", exclude="age"), linserve.train(later, target="price"))


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"like": "defualt"}, NotFound, "Did you mean 'default'"),
        ({"like": "default@7"}, NotFound, "7"),
        ({"like": "../x"}, Invalid, "not a model name"),
        ({"like": "default", "l1_ratio": 0.5}, Invalid, "l1_ratio does not apply to algorithm ridge"),
        ({"like": "default", "epochs": 5}, Invalid, "only to gradient descent"),
        ({"like": "default", "exclude": "aeg"}, Invalid, "no column 'aeg'"),
        ({"like": "default", "features": "age", "exclude": "age"}, Invalid, "both a feature and excluded"),
        ({"like": "default", "features": "area", "target": "area"}, Invalid, "both the target and a feature"),
        ({"like": "default", "reset": "alpah"}, Invalid, "Did you mean 'alpha'"),
        ({"like": "default", "append": True, "name": "other"}, Invalid, "like must name that version"),
        ({"target": "price", "reset": "alpha"}, Invalid, "only with like"),
    ],
)
def test_what_cannot_work_is_refused(options, kind, words, train, tmp_path):
    train(month(0), target="price", **RIDGE)
    with pytest.raises(kind, match=words):
        train(month(1), **options)
    assert len(linserve.Store(tmp_path / "store").versions("default")) == 1


def test_an_append_passes_on_the_first_options_and_its_own(train):
    options = {"target": "price", "algorithm": "ridge", "features": ".,area^2", "exclude": "city"}
    train(month(0), missing_values="-1", **options)
    train(month(1), append=True, missing_values="-2", test_size=0.4)
    assert train(month(2), append=True, like="default").card.rows.used == 360
    model = train(month(3), like="default")
    expected = linserve.train(month(3), missing_values="-1,-2", test_size=0.4, **options)
    assert model.card.given_options == expected.card.given_options
    assert_same(model, expected)


def test_python_takes_a_model_and_arrays():
    first = linserve.train(month(0), target="price", features="area,age", **RIDGE)
    X, y = month(1)[["area", "age"]].to_numpy(), month(1).price.to_numpy()
    model = linserve.train(X=X, y=y, like=first, test_data=(X[:9], y[:9]))
    assert_same(model, linserve.train(month(1), target="price", features="area,age", **RIDGE))
    with pytest.raises(Invalid, match="Give store"):
        linserve.train(month(1), like="houses")


def test_a_flag_and_a_recipe_give_the_same_model(train, tmp_path):
    train(month(0), target="price", name="houses", categorical="floor", **RIDGE)
    month(1).to_csv(tmp_path / "march.csv", index=False)
    (tmp_path / "march.toml").write_text('data = "march.csv"\nlike = "houses@1"\n')
    expected = linserve.train(month(1), target="price", categorical="floor", **RIDGE).card
    for words in ([tmp_path / "march.csv", "--like=houses"], [tmp_path / "march.toml"]):
        result = CliRunner().invoke(main, ["train", *map(str, words), f"--store={tmp_path}/store", "--json"])
        card = json.loads(result.stdout)
        assert (result.exit_code, card["name"]) == (0, "houses")
        assert [c["estimate"] for c in card["coefficients"]] == approx([c.estimate for c in expected.coefficients])


@pytest.mark.parametrize("name", MODELS)
def test_a_version_that_an_earlier_release_stored_is_followed(name, train, tmp_path):
    shutil.copytree(FIXTURES / "format-1" / "store", tmp_path / "store")
    assert_same(train(table(200, 7), like=name), linserve.train(table(200, 7), **MODELS[name]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "elastic_net", "l1_ratio": 0.9, "folds": 3, "test_size": 0, "missing": "impute"},
        {"solver": "gradient"},
        {"algorithm": "logistic", "alpha": "auto", "target": "city"},
        {"solver": "gradient", "epochs": 2, "learning_rate": 0.01, "shuffle": False},
        {"features": [".", "area^2"], "exclude": ["age"], "weights": "floor", "confidence": 0.9},
    ],
)
def test_given_options_are_recovered_from_a_card_that_does_not_record_them(options):
    model = linserve.train(month(0), **{"target": "price", "algorithm": "linear"} | options)
    assert inherited_options(model.with_card(given_options=None)) == inherited_options(model)


def test_an_imported_model_passes_on_its_algorithm_and_terms(train, tmp_path):
    original = make_pipeline(PolynomialFeatures(2), Ridge()).fit(month(0)[["area", "age"]], month(0).price)
    linserve.Store(tmp_path / "store").save(linserve.from_sklearn(original, "price"), "houses")
    model = train(month(1), like="houses")
    features = "area,age,area^2,area:age,age^2"
    assert_same(model, linserve.train(month(1), target="price", algorithm="ridge", features=features))
    assert model.card.live
