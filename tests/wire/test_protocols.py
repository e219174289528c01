import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.calls import INFER, INVOCATIONS, PREDICT, V1, answer, refusal, send
from tests.support.handmade import AREA, CITY, ROOMS, make_model, random_cells

NUMBERS = make_model([AREA, ROOMS])
MIXED = make_model([AREA, CITY])
CLASSIFIER = make_model([AREA, ROOMS], classes=["é", "b", "c"])
ROWS = [[1.5, 2.0], [3.0, 4.0], [5.0, 6.0]]
EXPECTED = NUMBERS.predict(ROWS).tolist()


def tensor(data, shape, name="x", datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def binary(content, shape, name="x", datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "parameters": {"binary_data_size": len(content)}}


def framed(request, content):
    head = json.dumps(request).encode()
    return head + content, {"inference-header-content-length": str(len(head))}


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor(ROWS, [3, 2])],
        [tensor(ROWS, [-1, 2])],
        [tensor([1.5, 2, 3, 4, 5, 6], [3, 2], datatype="FP32")],
        [
            tensor([2, 4, 6], [3], "rooms", "INT64"),
            tensor([[1.5], [3], [5]], [3, 1], "area"),
            tensor([0], [1], "extra"),
        ],
    ],
)
def test_v2_takes_one_tensor_or_one_per_column(inputs):
    reply = answer(INFER, NUMBERS, {"id": "42", "inputs": inputs, "parameters": {"content_type": "pd"}})
    output = {"name": "predict", "shape": [3, 1], "datatype": "FP64", "parameters": {"content_type": "np"}}
    assert reply == {"model_name": "houses", "model_version": "3", "id": "42", "outputs": [output | {"data": EXPECTED}]}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("data_first", [False, True])
def test_v2_reads_a_large_tensor(nested, data_first):
    cells = random_cells(NUMBERS.card.inputs, 500)
    given = tensor((cells if nested else cells.ravel()).tolist(), [500, 2])
    assert_array_equal(
        send(INFER, NUMBERS, {"inputs": [dict(reversed(given.items())) if data_first else given]}).cells, cells
    )


@pytest.mark.parametrize(("datatype", "dtype"), [("FP64", "<f8"), ("FP32", "<f4"), ("FP16", "<f2"), ("UINT8", "u1")])
def test_v2_binary_tensors_go_in_and_come_out(datatype, dtype):
    content = np.array([[1, 2], [3, 4]], dtype).tobytes()
    request = {"inputs": [binary(content, [2, 2], datatype=datatype)], "parameters": {"binary_data_output": True}}
    reply = send(INFER, NUMBERS, *framed(request, content))
    length = int(dict(reply.headers)["inference-header-content-length"])
    assert json.loads(reply.body[:length])["outputs"][0]["parameters"]["binary_data_size"] == 16
    assert_array_equal(np.frombuffer(reply.body[length:]), NUMBERS.predict([[1, 2], [3, 4]]))


def test_v2_mixes_binary_text_with_json_numbers():
    content = b"\x04\0\0\0Nice\x05\0\0\0Paris"
    request = {"inputs": [tensor([1, 2], [2], "area"), binary(content, [2], "city", "BYTES")]}
    assert send(INFER, MIXED, *framed(request, content)).cells.tolist() == [[1, 1], [2, 2]]


def test_v2_gives_the_outputs_asked_for():
    request = {"inputs": [tensor(ROWS, [3, 2])], "outputs": [{"name": "predict_proba"}, {"name": "output-0"}]}
    probabilities, labels = answer(INFER, CLASSIFIER, request)["outputs"]
    assert (probabilities["shape"], labels["shape"], labels["datatype"]) == ([3, 3], [3], "BYTES")
    assert_allclose(probabilities["data"], CLASSIFIER.predict_proba(ROWS).ravel())
    assert labels["data"] == CLASSIFIER.predict(ROWS).tolist()
    assert refusal(INFER, NUMBERS, request)["code"] == "unknown_output"


def test_v2_parameters_carry_the_prediction_options():
    options = {"interval": 0.9, "explain": True, "unknown": "average"}
    reply = answer(INFER, MIXED, {"inputs": [tensor([2, "Metz"], [1, 2], datatype="BYTES")], "parameters": options})
    native = answer(PREDICT, MIXED, {"instances": [[2, "Metz"]]} | options)
    assert {output["name"]: output["data"] for output in reply["outputs"]} == {
        "predict": native["predictions"],
        "intervals": native["intervals"][0],
        "contributions": list(native["contributions"][0].values()),
        "baseline": [native["baseline"]],
    }
    assert "Metz" in reply["parameters"]["warnings"]


@pytest.mark.parametrize(
    ("inputs", "status", "code"),
    [
        ([tensor([1, 2, 3], [2, 2])], 422, "wrong_length"),
        ([tensor([1] * 999, [500, 2])], 422, "wrong_length"),
        ([tensor([[1, 2, 3], [4]], [2, 2])], 422, "wrong_length"),
        ([tensor([[1, 2]] * 498 + [[1, 2, 3], [4]], [500, 2])], 422, "wrong_length"),
        ([tensor([[1] * 500] * 2, [500, 2])], 422, "wrong_length"),
        ([tensor([1, 2, 3], [1, 3])], 422, "wrong_length"),
        ([tensor([1] * 998 + [[1, 2], []], [500, 2])], 422, "not_a_number"),
        ([tensor([1, True], [1, 2])], 422, "not_a_number"),
        ([tensor([1, float("nan")], [1, 2])], 422, "missing_value"),
        ([tensor([1, 2], [2], "area")], 422, "missing_column"),
        ([tensor([1], [1], "area"), tensor([1], [1], "area"), tensor([1], [1], "Rooms")], 422, "duplicate_column"),
        ([tensor([1, 2], [2], "area"), tensor([1], [1], "Rooms")], 422, "wrong_length"),
        ([tensor([1, 2], [1, 1, 2])], 422, "invalid_tensor"),
        ([tensor([1, 2], [1, 2], datatype="FLOAT")], 422, "invalid_tensor"),
        ([tensor([], [2**31, 0])], 422, "no_rows"),
        ([tensor([1, 2, 3], [-1, 2])], 422, "wrong_length"),
        ([tensor([1, 2], [-1, -1])], 422, "wrong_length"),
        ([], 422, "missing_column"),
        ([tensor([1, 2], [-2, 2])], 400, "invalid_request"),
        ([tensor(None, [1, 2])], 400, "invalid_request"),
        ([[1, 2]], 400, "invalid_request"),
    ],
)
def test_v2_refuses_bad_tensors(inputs, status, code):
    error = refusal(INFER, NUMBERS, {"inputs": inputs})
    assert (error["status"], error["code"]) == (status, code)


@pytest.mark.parametrize(
    ("declared", "sent", "datatype"),
    [
        (bytes(16), bytes(15), "FP64"),
        (bytes(16), bytes(17), "FP64"),
        (bytes(15), bytes(15), "FP64"),
        (bytes(6), b"\x09\0\0\0ab", "BYTES"),
        (bytes(5), b"\x01\0\0\0\xff", "BYTES"),
        (bytes(2), bytes(2), "BYTES"),
    ],
)
def test_v2_refuses_bytes_that_do_not_fit_their_header(declared, sent, datatype):
    request = {"inputs": [binary(declared, [1, 2], datatype=datatype)]}
    assert refusal(INFER, NUMBERS, *framed(request, sent))["status"] == 400


@pytest.mark.parametrize("length", ["-1", "x", "²", "999", "9" * 5000, "3"], ids=lambda text: text[:4])
def test_v2_refuses_a_wrong_header_length(length):
    assert refusal(INFER, NUMBERS, {"inputs": []}, {"inference-header-content-length": length})["status"] == 400


@pytest.mark.parametrize("rule", [V1, INVOCATIONS])
@pytest.mark.parametrize(
    "body",
    [
        {"instances": ROWS},
        {"instances": [{"area": area, "rooms": rooms} for area, rooms in ROWS]},
        {"instances": [{"area": [1.5], "Rooms": [2]}, {"area": [3, 5], "Rooms": [4, 6]}]},
        {"instances": [[{"area": area, "Rooms": rooms} for area, rooms in ROWS]]},
        {"instances": {"area": [1.5, 3, 5], "Rooms": [2, 4, 6]}},
        {"instances": ROWS, "request_id": "r1", "tags": ["a"]},
        {"trace": {"hops": [1]}, "instances": ROWS, "params": {"temperature": 1}, "parameters": {"content_type": "pd"}},
        {"inputs": ROWS},
        {"inputs": {"features": ROWS}},
        {"inputs": {"Rooms": [2, 4, 6], "area": [[1.5], [3], [5]]}},
    ],
)
def test_instances_and_inputs(rule, body):
    reply = answer(rule, NUMBERS, body)
    assert reply["predictions"] == EXPECTED
    assert reply.get("outputs") == (EXPECTED if rule == V1 and "inputs" in body else None)


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_split": {"columns": ["area", "Rooms"], "index": [0, 1, 2], "data": ROWS}},
        {"dataframe_split": {"columns": ["id", "rooms", "area"], "data": [["a", *row[::-1]] for row in ROWS]}},
        {"dataframe_split": {"columns": [0, 1], "data": ROWS}},
        {"dataframe_split": {"data": ROWS}, "params": None},
        {"dataframe_records": [{"area": area, "Rooms": rooms} for area, rooms in ROWS]},
    ],
)
def test_mlflow_frames(body):
    assert answer(INVOCATIONS, NUMBERS, body)["predictions"] == EXPECTED


def test_options_after_the_rows_count_though_another_array_follows_them():
    assert send(INVOCATIONS, NUMBERS, {"inputs": ROWS, "model": "other", "tags": [1]}).reference == "other"


def test_mlflow_params_carry_the_prediction_options():
    reply = answer(INVOCATIONS, NUMBERS, {"inputs": ROWS, "params": {"interval": 0.8}})
    assert reply["intervals"] == NUMBERS.interval(ROWS, 0.8).tolist()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"inputs": ROWS, "instances": ROWS}, "invalid_request"),
        ({"inputs": ROWS, "params": {"interval": 90}}, "invalid_option"),
        ({"dataframe_split": {"columns": ["area", "Rooms"], "data": [[1, 2], [3]]}}, "wrong_length"),
        ({"dataframe_split": {"columns": ["area", "area", "Rooms"], "data": [[1, 2, 3]]}}, "duplicate_column"),
        ({"dataframe_split": {"columns": ["area", "beds"], "data": [[1, 2]]}}, "missing_column"),
        ({"dataframe_split": {"columns": ["area", "Rooms"]}}, "invalid_request"),
        ({"instances": [{"area": [1, 2], "Rooms": [3]}]}, "wrong_length"),
        ({"inputs": {"area": [1, 2], "Rooms": 3}}, "invalid_rows"),
    ],
)
def test_mlflow_refusals(body, code):
    assert refusal(INVOCATIONS, NUMBERS, body)["code"] == code


def test_v2_json_and_binary_outputs_are_the_same_in_pieces(monkeypatch):
    outputs = [{"name": "contributions"}, {"name": "predict", "parameters": {"binary_data": True}}]
    request = {"inputs": [tensor(ROWS, [3, 2])], "outputs": outputs, "parameters": {"explain": True}}
    whole = send(INFER, NUMBERS, request)
    monkeypatch.setattr("linserve.server.codecs.replies.LARGE_REPLY", 0)
    streamed = send(INFER, NUMBERS, request)
    assert (streamed.body, streamed.headers, len(streamed.pieces) > 1) == (whole.body, whole.headers, True)


@pytest.mark.parametrize(
    ("rule", "body", "options_key"),
    [
        (V1, {"instances": ROWS}, "parameters"),
        (INVOCATIONS, {"inputs": ROWS}, "params"),
        (INFER, {"inputs": [tensor(ROWS, [3, 2])]}, "parameters"),
    ],
)
def test_a_misspelt_option_is_refused_and_other_servers_keys_are_not(rule, body, options_key):
    for typed, meant, value in (("treshold", "threshold", 0.9), ("Explain", "explain", True), ("reason", "reasons", 2)):
        in_body = refusal(rule, NUMBERS, body | {options_key: {typed: value}})
        in_query = refusal(rule, NUMBERS, body, **{typed: json.dumps(value)})
        assert in_body == in_query
        assert (in_body["code"], f"Did you mean '{meant}'?" in in_body["error"]) == ("unknown_option", True)
    foreign = dict.fromkeys(("signature_name", "content_type", "mode", "model_name", "reason", "explainer"), "x")
    foreign |= {"intervals": [1, 2], "thresholds": {"a": 1}}
    assert answer(rule, NUMBERS, body | {options_key: foreign}) == answer(rule, NUMBERS, body)
