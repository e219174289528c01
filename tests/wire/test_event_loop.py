"""Which requests are answered on an event loop, and which are left for a thread or a side process."""

import json
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from linserve.server.budget import Reservation
from linserve.server.codecs.call import LARGE, Call
from linserve.server.context import Service
from linserve.server.http.endpoint import answer_prediction
from linserve.server.models.cache import WouldBlock
from linserve.server.protocols import native
from linserve.server.settings import Settings
from linserve.store import Store
from linserve.terms.inputs import Input
from tests.support.calls import INFER, INVOCATIONS, PREDICT, V1, send
from tests.support.handmade import AREA, CITY, ROOMS, make_model

CSV = {"content-type": "text/csv"}
NUMBERS, MIXED = make_model([AREA, ROOMS]), make_model([AREA, CITY])
ROW = [1.2345678901234567, 7.654321098765432]
MANY = LARGE // 30


def on_the_loop(rule, model, body, headers=None):
    return send(rule, model, body, headers, may_block=False)


def tensor(shape, data, name="x"):
    return {"name": name, "shape": shape, "datatype": "FP64", "data": data}


def test_csv_that_needs_no_guessing_is_read():
    assert on_the_loop(PREDICT, NUMBERS, b"area,Rooms,note\n1,2,a b\n", CSV).cells.tolist() == [[1, 2]]
    assert on_the_loop(PREDICT, MIXED, b'city,area\n"Nice",1\nLyon,2', CSV).cells.tolist() == [[1, 1], [2, 0]]


@pytest.mark.parametrize("body", [b"area;city\n1;Nice\n", b"area,city\n1,NICE\n", b'area,city\n"1,5",Nice\n'])
def test_other_csv_is_left(body):
    with pytest.raises(WouldBlock):
        on_the_loop(PREDICT, MIXED, body, CSV)


@pytest.mark.parametrize("rule", [PREDICT, V1, INVOCATIONS, INFER])
def test_a_large_matrix_of_numbers_is_read(rule):
    body = {"inputs": [tensor([MANY, 2], ROW * MANY)]} if rule == INFER else {"instances": [ROW] * MANY}
    assert len(json.dumps(body)) > LARGE
    assert_array_equal(on_the_loop(rule, NUMBERS, body).cells, np.tile(ROW, (MANY, 1)))


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (PREDICT, {"instances": [{"area": ROW[0], "Rooms": 2, "note": "a"}] * MANY}),
        (PREDICT, {"instances": [ROW] * MANY + [[1]]}),
        (INVOCATIONS, {"dataframe_split": {"data": [ROW] * MANY}}),
        (PREDICT, b"area,Rooms\n" + b"1,2\n" * (LARGE // 4)),
        (INFER, {"inputs": [tensor([MANY], ROW[:1] * MANY, name) for name in ("area", "Rooms")]}),
        (INFER, {"inputs": [tensor([2 * MANY, 1], ROW * MANY)]}),
        (INFER, {"inputs": [tensor([1, 2], ROW)], "parameters": {"other": ROW * MANY}}),
    ],
    ids=["objects", "ragged", "split", "csv", "columns", "shape", "envelope"],
)
def test_any_other_large_body_is_left(rule, body):
    with pytest.raises(WouldBlock):
        on_the_loop(rule, NUMBERS, body)


@pytest.mark.parametrize("wish", [{"interval": 0.9}, {"explain": True}])
def test_a_small_body_that_asks_for_much_work_is_left(wish):
    model = make_model([Input(f"c{index}", "category", tuple("12345")) for index in range(40)])
    few, many = ({"instances": [[1] * 40] * rows} for rows in (10, 5000))
    assert len(on_the_loop(PREDICT, model, many).cells) == 5000
    assert len(on_the_loop(PREDICT, model, few | wish).cells) == 10
    with pytest.raises(WouldBlock):
        on_the_loop(PREDICT, model, many | wish)
    assert len(send(PREDICT, model, many | wish).cells) == 5000


def test_a_bug_in_watching_drift_is_answered_and_not_raised_into_the_connection(tmp_path, monkeypatch):
    Store(tmp_path / "store").save(NUMBERS)
    service = Service(Settings(store=str(tmp_path / "store")), tmp_path)

    def answered(may_block):
        call, memory = Call(b"", {}, (("model", "houses"),), {}, may_block), Reservation(service.predictions.budget)
        return answer_prediction(service, native.PROTOCOL, call, lambda _: b'{"instances": [[1, 2]]}', memory)

    with closing(service):
        assert answered(may_block=True).status == 200
        monkeypatch.setattr(service.drift, "observe", lambda *_: 1 / 0)
        answer = answered(may_block=False)
    assert (answer.status, answer.fault["code"]) == (500, "internal_error")
