import json
import pickle
import subprocess
import sys
import sysconfig
from datetime import date
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression

import linserve
from linserve import to_sklearn
from linserve.terms.inputs import Input
from linserve.terms.transforms import IsMissing, Log
from tests.interop.samples import houses, prices
from tests.support.handmade import (
    AREA,
    CITY,
    ROOMS,
    SOLD,
    as_objects,
    as_values,
    every_kind,
    make_model,
    numeric_inputs,
    random_cells,
    term,
)

MAYBE_SOLD = Input("sold", "date", imputed=True)
MODELS = {
    "numbers": make_model([AREA, ROOMS], [term(ROOMS), term(AREA)]),
    "a date": make_model([SOLD]),
    "a date with gaps": make_model([MAYBE_SOLD], [term(MAYBE_SOLD), term(IsMissing("sold"))]),
    "a product alone": make_model([CITY, AREA], [term(CITY, Log("area", 3))]),
    "odd names": make_model([Input("a__b", "category", ("01", "1", "NA")), Input("remainder", "number", imputed=True)]),
    "every kind": every_kind(),
    "two classes": every_kind(classes=[False, True]),
    "three classes": every_kind(classes=["a", "b", "c"]),
}


def assert_same(model, exported, given, rows):
    if model.card.classes:
        assert_array_equal(exported.predict(given), model.predict(rows))
        assert_allclose(exported.predict_proba(given), model.predict_proba(rows), atol=1e-10)
    else:
        assert_allclose(exported.predict(given), model.predict(rows), rtol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_an_export_predicts_the_same_from_either_kind_of_frame(name):
    model = MODELS[name]
    rows = as_objects(model.card.inputs, random_cells(model.card.inputs, 40, seed=5))
    exported = pickle.loads(pickle.dumps(to_sklearn(model)))
    assert_same(model, exported, pd.DataFrame(rows), rows)
    assert_same(model, exported, pl.DataFrame(rows), rows)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_may_hold_real_dates_booleans_and_numeric_levels_in_any_order(library):
    model = every_kind()
    columns = {
        "floor": [10, None],
        "garden": [True, False],
        "city": ["Nice", "Lyon"],
        "age": [None, 3],
        "other": [0, 0],
    }
    columns |= {"sold": [date(1970, 1, 3), date(2024, 3, 31)], "Rooms": [1, 2], "area": [3.5, 2.0]}
    assert_same(model, to_sklearn(model), library.DataFrame(columns), columns)


def test_an_export_ignores_the_loaders_choice_of_output():
    model = MODELS["a product alone"]
    rows, exported = pd.DataFrame({"city": [" NICE"], "area": [3]}), to_sklearn(model)
    with config_context(transform_output="pandas"):
        assert_same(model, exported, rows, rows)


def test_timestamps_keep_their_time_of_day():
    model = MODELS["a date with gaps"]
    frame = pd.DataFrame({"sold": pd.to_datetime(["2024-03-31 18:00", None]).as_unit("ns")})
    assert_same(model, to_sklearn(model), frame, frame)


def test_plain_numbers_become_one_plain_estimator():
    model = make_model(numeric_inputs(3))
    exported = to_sklearn(model)
    assert type(exported) is LinearRegression
    assert_same(model, exported, np.eye(3), np.eye(3))


@pytest.mark.parametrize(("column", "value"), [("city", "Brest"), ("area", None), ("sold", None), ("garden", None)])
def test_an_export_refuses_what_the_model_refuses(column, value):
    model = every_kind()
    (row,) = as_objects(model.card.inputs, random_cells(model.card.inputs, 1))
    with pytest.raises(ValueError, match=r"unknown categories|NaN"):
        to_sklearn(model).predict(pd.DataFrame([row | {column: value}]))


def test_an_export_holds_nothing_that_grows_with_the_training_rows():
    def dumped(table):
        model = linserve.train(table.assign(price=prices(table)), target="price", features=[".", "area:city"])
        assert_same(model, to_sklearn(model), table, table)
        return pickle.dumps(to_sklearn(model))

    few, many = houses(100), houses(1000)
    content = dumped(many)
    assert len(content) == len(dumped(few))
    assert not any(value.tobytes() in content or value.byteswap().tobytes() in content for value in many.area.values)


LOAD_AND_PREDICT = """
import importlib.util, json, sys
sys.path.append(sys.argv[1])
assert importlib.util.find_spec("linserve") is None
import joblib
print(json.dumps([joblib.load(path).predict(rows).tolist() for path, rows in json.load(sys.stdin)]))
"""


@pytest.mark.slow
def test_exports_load_and_predict_where_linserve_is_not_installed(tmp_path):
    (packages := tmp_path / "packages").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("linserve", "pandas", "polars")):
            (packages / entry.name).symlink_to(entry)
    jobs = []
    for name, model in MODELS.items():
        joblib.dump(to_sklearn(model), tmp_path / name)
        jobs.append((name, as_values(model.card.inputs, random_cells(model.card.inputs, 20))))
    command = [sys.executable, "-I", "-S", "-c", LOAD_AND_PREDICT, packages]
    done = subprocess.run(command, input=json.dumps(jobs), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (name, rows), answer in zip(jobs, json.loads(done.stdout), strict=True):
        expected = MODELS[name].predict(rows).tolist()
        assert answer == (expected if MODELS[name].card.classes else pytest.approx(expected, rel=1e-10))


def test_each_number_keeps_its_own_fill():
    X = np.random.default_rng(0).normal([1, 50, -7], size=(40, 3))
    y = X.sum(axis=1)
    X[::3, 0] = X[::4, 2] = np.nan
    model = linserve.train(X=X, y=y)
    assert_same(model, to_sklearn(model), X, X)
