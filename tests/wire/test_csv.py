import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from linserve.terms.inputs import Input
from tests.support.calls import INFER, INVOCATIONS, PREDICT, answer, refusal, send
from tests.support.handmade import AGE, AREA, CITY, FLOOR, ROOMS, make_model

CSV = {"content-type": "text/csv"}
NUMBERS = make_model([AREA, ROOMS])
MIXED = make_model([AREA, CITY])


def table(reply):
    return list(csv.DictReader(io.StringIO(reply.body.decode(), newline="")))


@pytest.mark.parametrize("rule", [PREDICT, INVOCATIONS])
@pytest.mark.parametrize("headers", [CSV, {}, {"content-type": "application/x-www-form-urlencoded"}])
@pytest.mark.parametrize(
    "body",
    [
        b"area,Rooms\n1.5,2\n3,4\n",
        b'"Rooms","id","area"\r\n2,7,1.5\r\n4,8,3',
        b"\xef\xbb\xbfAREA, rooms\n1.5,2\n\n3,4\n",
        b"area;Rooms;note\n1,5;2;a\n3;4;b\n",
    ],
)
def test_a_csv_body_is_bound_by_its_header(rule, headers, body):
    assert send(rule, NUMBERS, body, headers).cells.tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("header", [b"kind", b"KIND"])
def test_another_separator_in_a_cell_is_text(header):
    model = make_model([Input("kind", "category", ("a;b", "c|d"))])
    assert send(PREDICT, model, header + b"\na;b\nc|d\n", CSV).cells.tolist() == [[0], [1]]


def test_options_for_a_csv_body_come_from_the_query():
    reply = answer(PREDICT, MIXED, b"area,city\n1,Nice\n2,Metz\n", CSV, unknown="average", interval="0.9")
    expected = answer(PREDICT, MIXED, {"instances": [[1, "Nice"], [2, "Metz"]], "unknown": "average", "interval": 0.9})
    assert reply["intervals"] == expected["intervals"]
    assert [warning["column"] for warning in reply["warnings"]] == ["city"]
    assert refusal(PREDICT, NUMBERS, b"area,Rooms\n1,2\n-200,3\n", CSV, missing_values="-200")["column"] == "area"


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (NUMBERS, b"area,Rooms\n1,2\n3,4,5\n6\n"),
        (NUMBERS, b"area,Rooms\n1,2\n3,4],[5,6\n" + b"7,8\n" * 5),
        (NUMBERS, b"area,Rooms\n1,2\n3,many\n"),
        (NUMBERS, b"area,Rooms\n1,2\n3,\n"),
        (MIXED, b"area,city\n1,Nice\n2,Metz\n"),
        (MIXED, b"area,city\n1,Nice\nnan,Lyon\n"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(model, body):
    error = refusal(PREDICT, model, body, CSV)
    assert error["status"] in (400, 422)
    assert error["line"] == 3


@pytest.mark.parametrize("body", [b"area,Rooms,area\n1,2,3\n", b"area,Rooms,AREA\n1,2,3\n", b"area,Rooms\n", b"a\n1\n"])
def test_a_bad_header_is_refused(body):
    assert refusal(PREDICT, NUMBERS, body, CSV)["status"] in (400, 422)


def test_the_answer_is_csv_when_that_is_preferred():
    body = {"instances": [[1, 2], [3, 4]], "interval": 0.9, "explain": True}
    reply = send(PREDICT, NUMBERS, body, {"accept": "text/csv"})
    rows, expected = table(reply), answer(PREDICT, NUMBERS, body, {"accept": "application/json, text/csv;q=0.5"})
    assert reply.content_type.startswith("text/csv")
    assert dict(reply.headers) == {"linserve-model": "houses@3"}
    assert list(rows[0]) == ["prediction", "low", "high", "baseline", "contribution_area", "contribution_Rooms"]
    assert_array_equal([float(row["prediction"]) for row in rows], expected["predictions"])
    assert_array_equal([[float(row["low"]), float(row["high"])] for row in rows], expected["intervals"])


@pytest.mark.parametrize(("classes", "written"), [(["a,\n", "=1+1"], ["a,\n", "'=1+1"]), ([-1, 1], ["-1", "1"])])
def test_labels_in_csv_stay_text(classes, written):
    model = make_model([Input("x", "number")], classes=classes)
    rows = table(send(PREDICT, model, {"instances": [-1e3, 1e3]}, {"accept": "text/csv"}))
    assert sorted(row["prediction"] for row in rows) == sorted(written)
    assert list(rows[0]) == ["prediction", *(f"probability_{label}" for label in classes)]


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("inputs", "row"), [([AREA, AGE], [1.5, -200]), ([AREA, FLOOR], [1.5, "n/k"]), ([AREA, FLOOR], [1.5, -200])]
)
def test_the_training_markers_mean_missing_in_json_as_they_do_in_csv(rows, inputs, row):
    model = make_model(inputs).with_card(options={"missing_values": ["-200", "N/K"]})
    text = "\n".join(",".join(map(str, line)) for line in [model.reader.names, *[row] * rows])
    tensor = {"name": "x", "shape": [rows, 2], "datatype": "FP64", "data": row * rows}
    for reply in (
        send(PREDICT, model, text.encode(), CSV),
        send(PREDICT, model, {"instances": [row] * rows}),
        send(INFER, model, {"inputs": [tensor]}),
    ):
        assert_array_equal(reply.cells, [[1.5, np.nan]] * rows)
    assert refusal(PREDICT, model, {"instances": [[-200, row[1]]] * rows})["code"] == "missing_value"


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
def test_a_large_table_comes_in_pieces_that_join_into_the_same_text(classes, monkeypatch):
    model = make_model([AREA, ROOMS], classes=classes)
    request = (PREDICT, model, {"instances": [[row, 2] for row in range(50)], "explain": True}, {"accept": "text/csv"})
    whole = send(*request)
    monkeypatch.setattr("linserve.server.codecs.replies.LARGE_REPLY", 0)
    monkeypatch.setattr("linserve.server.codecs.replies.PIECE_BYTES", 500)
    streamed = send(*request)
    assert (streamed.body, len(streamed.pieces) > 5) == (whole.body, True)
