import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linserve.errors import Invalid
from tests.support.handmade import AGE, AREA, CITY, FLOOR, ROOMS, SOLD, make_model, numeric_inputs

MODEL = make_model([AREA, CITY, SOLD, AGE])
COLUMNS = {"area": [1.5, 2], "city": ["Nice", "Lyon"], "sold": [date(1970, 1, 3), date(1970, 2, 1)], "age": [None, 7]}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
EXPECTED = MODEL.predictor.scores(np.array([[1.5, 1, 2, np.nan], [2, 0, 31, 7]]))[:, 0]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        tuple(map(tuple, ROWS)),
        np.array(ROWS, object),
        [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
        COLUMNS | {"extra": 1},
        {name.upper(): pd.Series(values) for name, values in COLUMNS.items()},
        COLUMNS | {"sold": np.array(COLUMNS["sold"], "M8[ns]"), "area": [Decimal("1.5"), np.int32(2)]},
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pl.DataFrame(COLUMNS, strict=False),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_every_form_of_rows_gives_one_answer(rows):
    predictions = MODEL.predict(rows)
    assert isinstance(predictions, np.ndarray)
    assert_allclose(predictions, EXPECTED)


def test_a_file_is_predicted_by_its_path(tmp_path):
    path = tmp_path / "rows.csv"
    pd.DataFrame(COLUMNS).to_csv(path, index=False)
    assert_allclose(MODEL.predict(path), EXPECTED)
    assert_allclose(MODEL.predict(str(path)), EXPECTED)


def test_one_dict_is_one_row():
    assert_allclose(MODEL.predict(dict(zip(COLUMNS, ROWS[1], strict=True))), EXPECTED[1:])


def test_a_numeric_array_matches_levels_by_value():
    model = make_model([AREA, FLOOR])
    assert_array_equal(model.predict(np.array([[1, 10], [2, np.nan]])), model.predict([[1, "10"], [2, None]]))


@pytest.mark.parametrize("values", [[1, 2], np.array([1, 2]), range(1, 3), pd.Series([1.0, 2.0])], ids=type)
def test_a_single_input_takes_a_flat_sequence(values):
    model = make_model([AREA])
    assert_array_equal(model.predict(values), model.predict([[1], [2]]))


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (np.ones(2), "wrong_length"),
        (np.ones((2, 3)), "wrong_length"),
        (np.ones((2, 2, 2)), "not_a_number"),
        (np.ones((2, 2), bool), "not_a_number"),
        (np.ones((2, 2), complex), "not_a_number"),
        (np.array([["1", "two"]]), "not_a_number"),
        (np.array([[1, np.nan]]), "missing_value"),
        (np.ma.array([[1.0, 2.0]], mask=[[0, 1]]), "missing_value"),
        ({"area": [1, 2], "Rooms": [1]}, "wrong_length"),
        ({"area": 1}, "missing_column"),
        ([], "no_rows"),
        (None, "invalid_rows"),
        (np.float64(3), "invalid_rows"),
    ],
)
def test_bad_rows_are_refused(rows, code):
    with pytest.raises(Invalid) as caught:
        make_model([AREA, ROOMS]).predict(rows)
    assert caught.value.code == code


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_an_unseen_level_is_refused_or_averaged_with_a_warning(form):
    rows = form(COLUMNS | {"city": ["Nice", "Metz"]})
    with pytest.raises(Invalid, match="Metz"):
        MODEL.predict(rows)
    with pytest.warns(UserWarning, match="Metz"):
        assert_allclose(MODEL.predict(rows, unknown="average")[0], EXPECTED[0])
    with pytest.raises(Invalid, match="Did you mean 'average'"):
        MODEL.predict(rows, unknown="averag")


def test_intervals_and_explanations():
    assert_allclose(MODEL.interval(ROWS, 0.8).mean(axis=1), EXPECTED)
    baseline, contributions = MODEL.explain(ROWS)
    assert list(contributions) == list(COLUMNS)
    assert_allclose(baseline + sum(contributions.values()), EXPECTED)
    with pytest.raises(Invalid, match="regression"):
        MODEL.predict_proba(ROWS)


def test_a_classifier_gives_labels_and_probabilities():
    model = make_model([AREA], classes=["no", "yes"])
    assert model.predict([3], threshold=0).tolist() == ["yes"]
    assert model.predict([3], threshold=1).tolist() == ["no"]
    assert_allclose(model.predict_proba([1, 2, 3]).sum(axis=1), np.ones(3))


def test_a_model_that_has_predicted_can_go_to_another_process():
    before = MODEL.interval(ROWS)
    assert_array_equal(pickle.loads(pickle.dumps(MODEL)).interval(ROWS), before)


def test_a_pickle_from_a_release_with_other_insides_still_answers():
    model = make_model([AREA, CITY, SOLD, AGE])
    del model.predictor.encoding.compound
    assert_array_equal(pickle.loads(pickle.dumps(model)).interval(ROWS), MODEL.interval(ROWS))


def test_repr_is_short():
    assert (
        repr(make_model(numeric_inputs(200))) == "<Model houses@3: linear, price from x1, x2, x3, x4, x5 and 195 more>"
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_numbers_is_bound_by_name_and_checked_like_any_other(library):
    model, area, rooms = make_model([AREA, ROOMS]), np.array([1.5, 2], np.float32), np.array([3, 2**24 + 1])
    expected = model.predict([[1.5, 3], [2, 2**24 + 1]])
    for columns in ({"area": area, "Rooms": rooms}, {"Rooms": rooms, "note": ["a", "b"], "area": area}):
        assert_allclose(model.predict(library.DataFrame(columns)), expected, rtol=1e-15)
    faults = {
        "missing_value": {"area": [1.0, None]},
        "not_finite": {"area": [1.0, np.inf]},
        "not_a_number": {"area": [True, False]},
        "duplicate_column": {"area": area, "AREA": area + 1},
    }
    for code, columns in faults.items():
        with pytest.raises(Invalid) as caught:
            model.predict(library.DataFrame(columns | {"Rooms": rooms}))
        assert caught.value.code == code
