"""The models that are served, and the same rows as a request in each server's own words."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

import linserve
from benchmarks.harness.problems import Problem
from benchmarks.harness.run import OURS, Run

MODELS = {
    "linear": Problem(10),
    "categories": Problem(7, levels=(5, 20, 50)),
    "logistic": Problem(10, two_classes=True),
    "intervals": Problem(10),
    "wide": Problem(200),
}
TRAINING_ROWS = 5000
JSON = {"Content-Type": "application/json"}
CSV = {"Content-Type": "text/csv"}


class Request(NamedTuple):
    path: str
    body: bytes | None = None
    headers: dict[str, str] = JSON


class Traffic(NamedTuple):
    """`form` is arrays, objects, csv, tensor (the Open Inference Protocol's JSON) or binary (its raw bytes)."""

    model: str
    rows: int
    form: str

    def request(self, server: str) -> Request | None:
        """None if that server does not take this form."""
        return WORDING[server](self, MODELS[self.model].table(self.rows, seed=2).drop("y"))


def training_files(run: Run) -> Path:
    folder = run.new_folder()
    for name, problem in MODELS.items():
        problem.write_csv(folder / f"{name}.csv", TRAINING_ROWS)
    return folder


def store(run: Run, *names: str) -> Path:
    folder = run.new_folder()
    for name in names:
        linserve.train(run.once(training_files) / f"{name}.csv", target="y", name=name, store=folder)
    return folder


def figures(reply: bytes) -> np.ndarray:
    """Any server's answer as a row of figures per row: the prediction, with its interval, or the probabilities."""
    answer = orjson.loads(reply)
    if "outputs" in answer:
        return np.array(answer["outputs"][0]["data"])
    if "intervals" in answer:
        return np.column_stack([answer["predictions"], answer["intervals"]])
    return np.array(answer.get("probabilities", answer["predictions"]))


def _ours(traffic: Traffic, table: pl.DataFrame) -> Request:
    if traffic.form in ("tensor", "binary"):
        return _inference(traffic, table)
    if traffic.form == "csv":
        return Request(f"/predict?model={traffic.model}", table.write_csv().encode(), CSV)
    options = {"model": traffic.model} | ({"interval": 0.95} if traffic.model == "intervals" else {})
    return _json("/predict", options | {"instances": _rows(traffic, table)})


def _mlserver(traffic: Traffic, table: pl.DataFrame) -> Request | None:
    """It speaks only in tensors. They stand for arrays, and for objects too where those cost little to read."""
    if traffic.model == "categories":
        inputs = [_tensor(column.name, column.to_frame()) for column in table]
        return _json(f"/v2/models/{traffic.model}/infer", {"inputs": inputs, "parameters": {"content_type": "pd"}})
    takes = traffic.form in ("arrays", "tensor") or (traffic.form, traffic.rows) == ("objects", 1)
    return _inference(traffic, table) if takes else None


def _kserve(traffic: Traffic, table: pl.DataFrame) -> Request | None:
    if traffic.form in ("tensor", "binary"):
        return _inference(traffic, table)
    return _instances(f"/v1/models/{traffic.model}:predict", traffic, table)


def _bentoml(traffic: Traffic, table: pl.DataFrame) -> Request | None:
    request = _instances("/predict", traffic, table)
    return request and _json("/predict", orjson.loads(request.body) | {"model": traffic.model})


def _mlflow(traffic: Traffic, table: pl.DataFrame) -> Request | None:
    path = f"/invocations?{traffic.model}"
    if traffic.form == "csv":
        return Request(path, table.write_csv().encode(), CSV)
    return _instances(path, traffic, table, "dataframe_records" if traffic.form == "objects" else "instances")


def _flask(traffic: Traffic, table: pl.DataFrame) -> Request | None:
    path = f"/predict/{traffic.model}"
    return Request(path, table.write_csv().encode(), CSV) if traffic.form == "csv" else _instances(path, traffic, table)


def _instances(path: str, traffic: Traffic, table: pl.DataFrame, key: str = "instances") -> Request | None:
    return _json(path, {key: _rows(traffic, table)}) if traffic.form in ("arrays", "objects") else None


def _rows(traffic: Traffic, table: pl.DataFrame) -> list[Any]:
    return table.rows(named=traffic.form == "objects")


def _inference(traffic: Traffic, table: pl.DataFrame) -> Request:
    path, tensor = f"/v2/models/{traffic.model}/infer", _tensor("input-0", table)
    if traffic.form != "binary":
        return _json(path, {"inputs": [tensor]})
    content = np.array(tensor.pop("data"), "<f8").tobytes()
    head = orjson.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(content)}}]})
    headers = {"Content-Type": "application/octet-stream", "Inference-Header-Content-Length": str(len(head))}
    return Request(path, head + content, headers)


def _tensor(name: str, table: pl.DataFrame) -> dict[str, Any]:
    kind = {"datatype": "FP64"}
    if table.dtypes[0] == pl.String:
        kind = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    return {"name": name, "shape": table.shape, "data": table.to_numpy().ravel().tolist()} | kind


def _json(path: str, value: Any) -> Request:
    return Request(path, orjson.dumps(value))


WORDING = {
    OURS: _ours,
    "MLServer": _mlserver,
    "KServe": _kserve,
    "BentoML": _bentoml,
    "MLflow": _mlflow,
    "Flask": _flask,
}
