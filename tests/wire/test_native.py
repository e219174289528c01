import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linserve.server.codecs.declaration import PredictReply
from linserve.terms.inputs import Input
from tests.support.calls import PREDICT, answer, refusal, send
from tests.support.handmade import (
    AREA,
    CITY,
    ROOMS,
    as_objects,
    as_values,
    every_kind,
    make_model,
    random_cells,
)

NUMBERS = make_model([AREA, ROOMS])
MIXED = every_kind()
ROW = {"area": 2, "Rooms": 3, "age": 4, "sold": "2024-03-31", "city": "Nice", "garden": True, "floor": 2}


@pytest.mark.parametrize("model", [NUMBERS, MIXED, make_model([AREA])], ids=["numbers", "mixed", "one"])
@pytest.mark.parametrize("form", [as_values, as_objects])
@pytest.mark.parametrize("rows", [1, 3, 400])
def test_rows_are_scored_in_order(model, form, rows):
    cells = random_cells(model.card.inputs, rows)
    reply = send(PREDICT, model, {"model": "houses", "instances": form(model.card.inputs, cells)})
    assert_array_equal(reply.cells, cells)
    expected = model.predictor.scores(cells)[:, 0].tolist()
    assert json.loads(reply.body) == {"model": "houses", "version": 3, "predictions": expected}


@pytest.mark.parametrize(("column", "values"), [(AREA, [1, 2.5]), (AREA, [1.5] * 500), (CITY, ["Nice", "Lyon"])])
def test_a_single_input_takes_bare_values(column, values):
    model = make_model([column])
    nested = answer(PREDICT, model, {"instances": [[value] for value in values]})
    assert answer(PREDICT, model, {"instances": values}) == nested


@pytest.mark.parametrize(
    "row",
    [
        ROW | {"note": {"any": ["thing"]}},
        {f" {name.upper()}": value for name, value in ROW.items()},
        ROW | {"AREA": 99},
        ROW | {"city": " NICE ", "garden": "True", "floor": "2.0"},
        ROW | {"garden": 1, "floor": 2.0, "sold": "2024-03-31T02:00:00+02:00"},
        list(ROW.values()),
    ],
)
def test_other_spellings_of_a_row_give_the_same_answer(row):
    first, second = answer(PREDICT, MIXED, {"instances": [row, ROW]})["predictions"]
    assert [first] == [second] == answer(PREDICT, MIXED, {"instances": [row]})["predictions"]


def test_names_and_levels_may_hold_any_character():
    model = make_model([Input('size "m²"\\', "number"), Input("市[", "category", ("]", "北京"))])
    rows = as_objects(model.card.inputs, cells := np.array([[2.0, 0], [3.0, 1]]))
    assert_array_equal(send(PREDICT, model, {"instances": rows}).cells, cells)


@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize(
    ("row", "code", "column"),
    [
        ("[1]", "wrong_length", None),
        ("[1, 2, 3], [4]", "wrong_length", None),
        ("[]", "wrong_length", None),
        ("1, 2", "wrong_length", None),
        ('"ab"', "wrong_length", None),
        ("null", "wrong_length", None),
        ("[[1], [2]]", "not_a_number", "area"),
        ("[[1, 2], []]", "not_a_number", "area"),
        ('[1, "two"]', "not_a_number", "Rooms"),
        ("[true, 2]", "not_a_number", "area"),
        ("[1, {}]", "not_a_number", "Rooms"),
        ("[1, null]", "missing_value", "Rooms"),
        ("[1, NaN]", "not_finite", "Rooms"),
        ("[-Infinity, 1]", "not_finite", "area"),
        ("[1e999, 1]", "not_finite", "area"),
        (f"[1, {10**400}]", "not_finite", "Rooms"),
        ('{"area": 1}', "missing_column", "Rooms"),
        ('{"area": 1, "rooms": 2, "ROOMS": 3}', "duplicate_column", "Rooms"),
    ],
)
def test_a_bad_row_is_named_in_small_and_large_bodies(before, row, code, column):
    error = refusal(PREDICT, NUMBERS, f'{{"instances": [{"[1.5, 2], " * before}{row}]}}'.encode())
    assert (error["status"], error["code"], error["row"], error.get("column")) == (422, code, before, column)


@pytest.mark.parametrize(
    ("column", "value", "code", "words"),
    [
        ("city", "Nicee", "unknown_category", "Did you mean 'Nice'?"),
        ("city", 0, "unknown_category", "average"),
        ("city", ["Nice"], "not_a_level", "an array"),
        ("city", " ", "missing_value", "impute"),
        ("floor", True, "unknown_category", "floor"),
        ("sold", 19813, "not_a_date", "ISO"),
        ("sold", "31/02/2024", "not_a_date", "holds dates"),
        ("age", float("nan"), "not_finite", "finite"),
        ("Rooms", 0, "out_of_domain", "above 0"),
        ("area", 1e300, "overflow", "too large"),
    ],
)
def test_a_bad_value_is_named(column, value, code, words):
    error = refusal(PREDICT, MIXED, {"instances": [ROW, ROW | {column: value}]})
    assert (error["status"], error["code"], error["row"], error["column"]) == (422, code, 1, column)
    assert words in error["error"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "empty"),
        (b'{"instances": [[1, 2]', 400, "not valid JSON"),
        (b'{"instances": [[1, 2]]} x', 400, "not valid JSON"),
        (b'{"instances": [[1, 2]], [[3, 4]]}', 400, "not valid JSON"),
        (b'{"instances": [["\xff", 2]]}', 400, "not valid JSON"),
        (b"area,Rooms1,23,4", 400, "--data-binary"),
        (b'{"instances": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400, "nested too deeply"),
        (b'{"instances": [{"area": 1, "Rooms": 2, "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]}", 400, "deeply"),
        ([[1, 2]], 400, "instances"),
        ({}, 400, "instances"),
        ({"instances": []}, 422, "no rows"),
        ({"instances": {"area": 1, "Rooms": 2}}, 422, "inside [ ]"),
        ({"instance": [[1, 2]]}, 422, "Did you mean 'instances'?"),
        ({"instances": [[1, 2]], "intervall": 0.9}, 422, "Did you mean 'interval'?"),
        ({"instances": [[1, 2]], "interval": 95}, 422, "below 1"),
        ({"instances": [[1, 2]], "interval": True}, 422, "interval cannot be"),
        ({"instances": [[1, 2]], "interval": [0.9]}, 422, "single value"),
        ({"instances": [[1, 2]], "unknown": "avg"}, 422, "average"),
        ({"instances": [[1, 2]], "threshold": 0.5}, 422, "two classes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_its_cause(body, status, words):
    error = refusal(PREDICT, NUMBERS, body)
    assert error["status"] == status
    assert words in error["error"]


def test_options_come_from_the_query_too_but_may_not_disagree():
    body = {"instances": [[1, 2]]}
    assert answer(PREDICT, NUMBERS, body, interval="0.9") == answer(PREDICT, NUMBERS, body | {"interval": 0.9})
    assert "twice" in refusal(PREDICT, NUMBERS, body | {"interval": 0.8}, interval="0.9")["error"]
    assert "Did you mean 'explain'?" in refusal(PREDICT, NUMBERS, body, explian="true")["error"]


@pytest.mark.parametrize(
    ("body", "query", "expected"),
    [
        (b'{"instances": [[1, 2]]}', {}, None),
        (b'{"instances": [[1, 2]], "model": "a@2"}', {}, "a@2"),
        (b'{"model": "[b]", "instances": [[1, 2]]}', {}, "[b]"),
        (b'\xef\xbb\xbf{"instances": [[1, 2]]}', {"model": "c"}, "c"),
    ],
)
def test_the_named_model_is_the_one_looked_up(body, query, expected):
    assert send(PREDICT, NUMBERS, body, **query).reference == expected


def test_an_unseen_level_may_score_at_the_average_with_a_warning():
    rows = [ROW, ROW | {"city": "Metz"}, ROW | {"city": "Metz"}]
    (warning,) = answer(PREDICT, MIXED, {"instances": rows, "unknown": "average"})["warnings"]
    assert (warning["code"], warning["column"]) == ("unknown_category", "city")
    assert "'Metz'" in warning["message"]
    assert "2 of 3 rows" in warning["message"]
    assert "warnings" not in answer(PREDICT, MIXED, {"instances": [ROW], "unknown": "average"})


@pytest.mark.parametrize("classes", [[False, True], [0, 1], [0.5, 2.0], ["0", "1"], ["a", "b", "c"], [1, 2.5]])
@pytest.mark.parametrize("rows", [1, 40])
def test_labels_come_back_as_they_went_in(classes, rows):
    model = make_model([AREA, ROOMS], classes=classes)
    reply = answer(PREDICT, model, {"instances": random_cells(model.card.inputs, rows).tolist()})
    assert repr(reply["classes"]) == repr(classes)
    assert repr(reply["predictions"]) == repr([classes[k] for k in np.argmax(reply["probabilities"], axis=1)])


@pytest.mark.parametrize("classes", [None, ["a", "b"], ["a", "b", "c"]])
def test_the_full_reply_adds_up_and_fits_its_declaration(classes):
    model = every_kind(classes=classes)
    body = {"instances": [ROW] * 20, "explain": True, "interval": None if classes else 0.9}
    sent = send(PREDICT, model, body)
    reply = msgspec.json.decode(sent.body, type=PredictReply)
    assert list(reply.contributions[0]) == list(ROW)
    assert_allclose(reply.baseline + np.sum(list(reply.contributions[0].values()), axis=0), sent.scores[0])
    if not classes:
        assert reply.intervals[0][0] < reply.predictions[0] < reply.intervals[0][1]


def test_a_reply_too_large_to_build_is_refused(monkeypatch):
    monkeypatch.setattr("linserve.server.predict.MAX_EXTRA_FIGURES", 10)
    error = refusal(PREDICT, NUMBERS, {"instances": [[1, 2]] * 6, "explain": True})
    assert error["status"] == 413
    assert "at most 5 rows" in error["error"]


def test_threads_do_not_mix_up_their_rows():
    model = make_model([AREA, ROOMS])
    batches = [random_cells(model.card.inputs, 200 + seed, seed) for seed in range(64)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda cells: send(PREDICT, model, {"instances": cells.tolist()}), batches))
    for cells, reply in zip(batches, replies, strict=True):
        assert_array_equal(reply.cells, cells)
