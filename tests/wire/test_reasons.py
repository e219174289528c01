import csv
import io

import msgspec
import numpy as np
import pytest

import linserve
from linserve.errors import Invalid
from tests.support.calls import INFER, PREDICT, answer, refusal, send
from tests.support.handmade import AREA, ROOMS, as_objects, every_kind, make_model, random_cells

MIXED = every_kind()
ROW = {"area": 2, "Rooms": 3, "age": 4, "sold": "2024-03-31", "city": "Nice", "garden": True, "floor": 2}


@pytest.mark.parametrize("classes", [None, ["a", "b"]])
@pytest.mark.parametrize("rows", [1, 40])
def test_reasons_are_the_largest_contributions_in_order(classes, rows):
    model = every_kind(classes=classes)
    instances = as_objects(model.card.inputs, random_cells(model.card.inputs, rows))
    reply = answer(PREDICT, model, {"instances": instances, "reasons": 3, "explain": True})
    for reasons, contributions in zip(reply["reasons"], reply["contributions"], strict=True):
        largest = sorted(contributions.items(), key=lambda item: -abs(item[1]))[:3]
        assert [(reason["input"], reason["contribution"]) for reason in reasons] == largest
    assert msgspec.to_builtins(model.reasons(instances)) == reply["reasons"]


def test_values_are_written_as_they_are_sent():
    (reasons,) = answer(PREDICT, MIXED, {"instances": [ROW]}, reasons="99")["reasons"]
    assert {reason["input"]: reason["value"] for reason in reasons} == ROW | {"garden": "true", "floor": "2"}
    (reasons,) = answer(PREDICT, MIXED, {"instances": [ROW | {"city": "Oz"}]}, reasons="9", unknown="average")[
        "reasons"
    ]
    assert "(unseen)" in [reason["value"] for reason in reasons]


def test_the_reference_class_has_reasons_too():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 300))
    y = np.array(["a", "b", "c"])[np.digitize(x + random.normal(size=300), [-1, 1])]
    model = linserve.train({"z": z, "x": x, "y": y}, target="y")
    ((first, _),) = model.reasons({"x": -3, "z": 1})
    assert model.predict({"x": -3, "z": 1}) == ["a"]
    assert (first.input, first.value) == ("x", -3)
    assert first.contribution > 1


@pytest.mark.parametrize("rows", [2, 20_000])
def test_csv_and_json_agree_also_in_pieces(rows):
    model = make_model([AREA, ROOMS], classes=["no", "yes"])
    body = {"instances": random_cells(model.card.inputs, rows).tolist(), "reasons": 2}
    sent = send(PREDICT, model, body, {"accept": "text/csv"})
    assert (len(sent.pieces) > 1) == (rows > 2)
    written = [
        {"input": x["reason_2"], "value": float(x["reason_2_value"]), "contribution": float(x["reason_2_contribution"])}
        for x in csv.DictReader(io.StringIO(sent.body.decode()))
    ]
    assert written == [second for _, second in answer(PREDICT, model, body)["reasons"]]


def test_the_open_inference_protocol_gives_reasons_as_tensors():
    model = make_model([AREA, ROOMS])
    tensor = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [1, 900]}
    outputs = answer(INFER, model, {"inputs": [tensor], "parameters": {"reasons": 1}})["outputs"]
    ((reason,),) = model.reasons([[1, 900]], 1)
    assert [output["data"] for output in outputs[1:]] == [[reason.input], [reason.contribution]]


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "all"])
def test_the_count_is_a_whole_number_from_1(count):
    assert refusal(PREDICT, MIXED, {"instances": [ROW], "reasons": count})["code"] == "invalid_option"
    with pytest.raises(Invalid, match="reasons cannot be"):
        MIXED.reasons(ROW, count)
